"""The named checks, which raise incidents and notices whatever a model has learned.

`table` lists them, and `policy` adds a detector's own limits and rules. `checker` turns
observations into findings: `buckets` decides which checks fire, and `measurements` and `wording`
give the reason.
"""
