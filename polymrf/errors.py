"""Errors for bad input. Infeasibility and time limits are results, not errors."""


class InputError(ValueError):
    """An argument or file that cannot be used. The command line prints the message and exits with 2."""


class FormatError(InputError):
    """A file that breaks its format. The message names the file and the position."""


class UnsupportedModelError(InputError):
    """A valid model that the chosen method or format cannot take."""


class TooLargeError(InputError):
    """A job past a stated limit, refused before its memory is allocated."""
