"""Pictures. Each function takes and returns matplotlib axes."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a picture loads only its subject.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
