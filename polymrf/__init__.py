"""LP relaxations of Markov random fields, and polyhedral modelling."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
