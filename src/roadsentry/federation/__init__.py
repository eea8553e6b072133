"""Training across sites that keep their records, with differential privacy.

The guarantee rests on `gradients`, `privacy`, `ledger` and `site`, which all run at the site.
"""
