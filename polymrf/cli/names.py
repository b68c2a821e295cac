"""Putting a file's own names for variables and labels into a report."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polymrf.model import Model

_LISTS_OF_VARIABLES = "fractional", "cycle", "special", "branch_sets"


def with_names(fields: dict[str, Any], model: "Model", as_json: bool) -> dict[str, Any]:
    """JSON keeps its numbers and gains `variable_names` and `named_labels`; text shows names in their place."""
    names = model.names
    if not (names.variables or names.labels):
        return fields
    variables = [names.variables.get(variable, variable) for variable in range(model.n_variables)]
    labelling = None if fields.get("labels") is None else model.named(fields["labels"])
    if as_json:
        return fields | {"variable_names": variables, "named_labels": labelling}

    def spelled(item: Any) -> Any:
        return (
            [spelled(inner) for inner in item] if hasattr(item, "__len__") else _word(names.variables.get(item, item))
        )

    fields = fields | {name: spelled(fields[name]) for name in _LISTS_OF_VARIABLES if fields.get(name) is not None}
    if labelling is not None:
        fields["labels"] = spelled_labels(labelling)
    return fields


def spelled_labels(labelling: dict[Any, Any]) -> list[str]:
    return [f"{_word(variable)}={_word(label)}" for variable, label in labelling.items()]


def _word(name: Any) -> str:
    """Quote a name that would run into its neighbours or steer the terminal."""
    text = str(name)
    if not text.isprintable():
        return json.dumps(text)
    return json.dumps(text, ensure_ascii=False) if set(text) & set(' ="{}') else text
