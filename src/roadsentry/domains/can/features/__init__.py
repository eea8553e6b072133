"""Causal features of a frame in its context, from which a model tells injected frames.

They decide verdicts. Alerts are the business of `checks`.
"""
