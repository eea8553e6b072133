"""A flow's features: its own columns, and what its source did before it."""
