"""Hashes for units, which must outlast an upgrade. Those of Python and Polars may change."""

from hashlib import blake2b

import numpy as np


def digest(text: str) -> int:
    """A hash of the text that fits an int64."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def mix(bits: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64 (Steele, Lea and Flood, 2014), on uint64s and in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def split_mix(values: np.ndarray, step: int = 1) -> np.ndarray:
    """What SplitMix64 gives at `step`, with each value as its seed."""
    return mix(values.astype(np.uint64) + np.uint64(step * 0x9E3779B97F4A7C15 % 2**64))
