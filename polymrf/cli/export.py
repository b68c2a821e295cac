"""The command `export`."""

from typing import Any

import click

import polymrf
from polymrf.cli.options import (
    evidence_option,
    format_option,
    json_option,
    output_option,
    read_model,
    relaxation_option,
)
from polymrf.cli.report import report
from polymrf.errors import InputError
from polymrf.solvers.methods import relaxation_named


@click.command()
@click.argument("file")
@output_option
@relaxation_option
@click.option(
    "--clusters",
    type=click.Choice(["all", "chordal", "triangles", "special"]),
    help="For a level: which sets of variables get a table. By default, all.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Look for cuts only this long; inf for no limit. By default, 20 for connectivity or a multicut.",
)
@click.option("--integer", is_flag=True, help="Require whole pseudomarginals, which makes the program exact.")
@click.option("--drop-connectivity", is_flag=True, help="Leave out connectivity requirements.")
@evidence_option
@format_option
@json_option
def export(
    file: str,
    output: str,
    relaxation: str | int,
    clusters: str | None,
    time_limit: float | None,
    integer: bool,
    drop_connectivity: bool,
    evidence: str | None,
    file_format: str | None,
    as_json: bool,
) -> None:
    """Write a relaxation as an .mps or .lp file.

    For cycles, this is the local polytope with the cycle inequalities that bind at the optimum. A connectivity
    requirement becomes a flow, which --integer makes exact; otherwise the cuts found for it are written too.
    A MULTICUT file, or a signed graph with --relaxation multicut, gives the multicut LP with the cuts that bind.
    """
    from polymrf.io.multicut import is_multicut_file, read_multicut
    from polymrf.solvers.cuts_found import SECONDS_FOR_CONNECTIVITY, add_cuts_found

    if relaxation == "multicut" or is_multicut_file(file):
        if relaxation not in ("multicut", "local", "cycles") or clusters or evidence or drop_connectivity:
            raise InputError("A multicut has one relaxation, and takes only --time-limit and --integer.")
        limit: dict[str, Any] = {} if time_limit is None else {"time_limit": time_limit}
        return _write(polymrf.multicut_lp(read_multicut(file), integer=integer, **limit), file, output, {}, as_json)
    if not relaxation_named(relaxation).is_linear:
        raise InputError(f"The relaxation {relaxation!r} is not a linear program, so it cannot be exported.")
    if clusters is not None and not isinstance(relaxation, int):
        raise InputError("--clusters goes with a level, such as --relaxation 3.")
    model, outcome = read_model(file, evidence, file_format), {}
    model = model.without_connectivity() if drop_connectivity else model
    if isinstance(relaxation, int):
        program = polymrf.sherali_adams(model, relaxation, clusters or "all", integer)
    else:
        program = polymrf.local_polytope(model, integer=integer)
    if relaxation == "cycles" or (model.connectivity and not integer):
        if time_limit is None and model.connectivity:
            time_limit = SECONDS_FOR_CONNECTIVITY
        result = add_cuts_found(program, model, relaxation, time_limit)
        outcome = {"bound": result.bound, "stopped_by": result.stopped_by}
    _write(program, file, output, outcome, as_json)


def _write(program: Any, file: str, output: str, outcome: dict[str, Any], as_json: bool) -> None:
    program.write(output)
    sizes = {"rows": program.n_rows, "columns": program.n_columns, "nonzeros": program.A.nnz}
    report({"file": file, "output": output} | sizes | outcome, as_json)
