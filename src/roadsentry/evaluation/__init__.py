"""Splits, thresholds and scores, after the rules in docs/evaluation.md."""
