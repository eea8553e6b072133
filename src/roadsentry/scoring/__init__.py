"""Fitted preparation and models as arrays, run by NumPy and Numba alone.

Importing the package makes every kind of component known to the bundle loader.
"""

from roadsentry.scoring import composites, network, novelty, sequence, stored, transforms, trees

__all__ = ["composites", "network", "novelty", "sequence", "stored", "transforms", "trees"]
