"""Handing models to libraries that are not always installed."""

from collections.abc import Hashable
from importlib import import_module
from typing import Any

from polymrf.errors import InputError, UnsupportedModelError
from polymrf.model import Model


def optional(library: str, purpose: str) -> Any:
    """Return the module, or say how to install it."""
    try:
        return import_module(library)
    except ModuleNotFoundError:
        raise InputError(f"{purpose} needs {library}. Install it with: pip install {library}") from None


def distinct_names(model: Model) -> list[Hashable]:
    """Return the name, or else the number, of each variable of the model's graph."""
    names = [model.names.variables.get(variable, variable) for variable in range(model.graph.n_variables)]
    if len(set(names)) < len(names):
        raise UnsupportedModelError("A variable with no name goes by its number, but another has that as its name.")
    return names
