"""How the tracker's functions are compiled. Numba's cache watches only a function's own file:
after changing one that `walk` calls, touch walk.py.
"""

from typing import Any

from numba import njit

compiled: Any = njit(cache=True, nogil=True, error_model="numpy")
# For functions that hand arrays on. They allocate nothing, so they need no reference counts.
inner: Any = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore
