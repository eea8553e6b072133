"""Fitted preparation and models as arrays, run by NumPy and Numba alone.

Importing the package makes every kind of component known to the bundle loader.
"""

from roadsentry.scoring import layers, network, novelty, sequence, stored, transforms, trees

__all__ = ["layers", "network", "novelty", "sequence", "stored", "transforms", "trees"]
