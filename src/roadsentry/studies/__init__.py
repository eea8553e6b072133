"""Studies: the five papers' experiments with and without their leaks, and comparisons of methods.

A study is a table of recipes, splits and leaks, declared in `papers` or `comparison`. `protocols`
makes each round's rows, `trials` fits and scores them as the pipeline does, and `results` sums the
rounds up. Its models never reach a bundle or the registry.
"""
