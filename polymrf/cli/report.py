"""Printing answers and errors."""

import json
import math
from typing import Any

import click

_MOST_ITEMS_SHOWN = 20


class BadInput(click.ClickException):
    exit_code = 2


def report(fields: dict[str, Any], as_json: bool) -> None:
    """Print one JSON object with infinities as null, or one line for each field that has a value."""
    if as_json:
        click.echo(json.dumps(_for_json(fields)))
        return
    width = max(map(len, fields))
    for name, value in fields.items():
        if name == "ranking" and value:
            lines = (f"{_text(row['energy'])}  {_text(row['labels'])}" for row in value)
            click.echo(f"{name:{width}}  " + f"\n{'':{width}}  ".join(lines))
        elif value is not None:
            click.echo(f"{name:{width}}  {_text(value)}")


def history_rows(result: Any) -> list[dict[str, Any]]:
    return [dict(zip(result.history.dtype.names, row, strict=True)) for row in result.history.tolist()]


def _for_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's, whose entries need no visit if all are finite
        return value.tolist() if (abs(value) < math.inf).all() else _for_json(value.tolist())
    if isinstance(value, dict):
        return {name: _for_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: Any) -> str:
    if isinstance(value, list) or getattr(value, "ndim", 0) > 0:
        more = f" ... ({len(value):,} in all; see --json)" if len(value) > _MOST_ITEMS_SHOWN else ""
        return (" ".join(map(_text, value[:_MOST_ITEMS_SHOWN])) or "none") + more
    return f"{value:.12g}" if isinstance(value, float) else str(value)
