"""Studies: the five papers' experiments with and without their leaks, and comparisons of methods.

A study is declared in `catalogue` or `methods`, split in `protocols`, run in `trials`, and summed
up in `findings`. Its models live in memory, and never reach a bundle or the registry.
"""
