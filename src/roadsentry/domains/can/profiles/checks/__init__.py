"""The named checks, which raise incidents and notices whatever a model has learned.

`table` defines them, and `applying` holds what was observed against that table.
"""
