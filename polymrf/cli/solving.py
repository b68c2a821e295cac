"""The commands `solve` and `relax`."""

import sys
from collections.abc import Callable
from typing import Any

import click

import polymrf
from polymrf.budget import Budget
from polymrf.cli.options import (
    evidence_option,
    format_option,
    json_option,
    read_model,
    relaxation_option,
    time_limit_option,
)
from polymrf.cli.report import report

_FIELDS = (
    "status",
    "energy",
    "bound",
    "gap",
    "bound_source",
    "stopped_by",
    "stage",
    "relaxation_value",
    "labels",
    "fractional",
)


def _solver_options(command: Callable[..., None]) -> Callable[..., None]:
    tolerance = click.option("--tolerance", type=float, help="The relative gap at which to stop.")
    threads = click.option("--threads", type=int, help="Use at most this many threads.")
    for option in (
        json_option,
        threads,
        tolerance,
        time_limit_option,
        format_option,
        evidence_option,
        click.argument("file"),
    ):
        command = option(command)
    return command


@click.command()
@_solver_options
def solve(**options: Any) -> None:
    """Find the best labelling, and prove it if time allows."""
    _run("solve", **options)


@click.command()
@_solver_options
@relaxation_option
@click.option("--method", metavar="NAME", help="auto (the default), highs, trws, pdhg, frank-wolfe or roof.")
@click.option("--max-iterations", type=int, help="Stop after this many iterations.")
def relax(**options: Any) -> None:
    """Bound the least energy by one relaxation."""
    _run("relax", **options)


def _run(
    solver: str,
    file: str,
    evidence: str | None,
    file_format: str | None,
    time_limit: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    budget = Budget(time_limit)
    model = read_model(file, evidence, file_format)
    given = {name: value for name, value in options.items() if value is not None}
    result = getattr(polymrf, solver)(model, time_limit=budget.remaining, progress=sys.stderr.isatty(), **given)
    fields = {"file": file} | {name: getattr(result, name) for name in _FIELDS}
    fields |= {"iterations": len(result.history), "seconds": round(budget.elapsed, 3)}
    if as_json:
        history = [dict(zip(result.history.dtype.names, row, strict=True)) for row in result.history.tolist()]
        fields |= {"marginals": result.marginals, "history": history}
    report(fields, as_json)
