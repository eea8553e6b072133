"""Bundles, and what turns records into verdicts and incidents."""
