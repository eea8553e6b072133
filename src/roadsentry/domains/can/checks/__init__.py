"""The named checks, which raise incidents and notices whatever a model has learned.

`table` defines them. `walk` runs those on ids, timing and payloads in one compiled pass over a
bus. Frames of diagnostics and of J1939's own services are few, and go through plain Python.
"""
