"""The check that a function was given a model."""

from polymrf.errors import InputError
from polymrf.model.model import Model


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(f"model must be a polymrf.Model, not {type(model).__name__}. Use polymrf.read for a file.")
