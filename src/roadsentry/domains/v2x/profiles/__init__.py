"""A beacon's features: how plausible it is, given those before it."""
