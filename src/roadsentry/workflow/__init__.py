"""All that a workspace's `flows/` and `tasks/` import from Roadsentry.

A workspace owns its copies of those, so the names here stay when the library's own change. Each
function acts on the workspace around the current folder. `__init__.pyi` is the table of names. Each
is imported on its first use, so that a stage loads only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
