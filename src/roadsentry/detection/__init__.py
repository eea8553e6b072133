"""Bundles, and what turns records into verdicts and incidents."""

from roadsentry.detection.compiled import find_cache

find_cache()
