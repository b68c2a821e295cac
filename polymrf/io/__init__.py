"""Reading and writing files, and exchanging models with other libraries."""

import lazy_loader

# The names in __init__.pyi load on first use, so that reading a file loads only its format.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
