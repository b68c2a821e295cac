"""The commands `solve` and `relax`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

import polymrf
from polymrf.batches import threads_for_each
from polymrf.budget import Budget
from polymrf.cli.batch import Answer, Job, answer_each, files_argument, jobs_option, write_outputs
from polymrf.cli.names import with_names
from polymrf.cli.options import (
    evidence_option,
    format_option,
    json_option,
    read_model,
    relaxation_option,
    time_limit_option,
)
from polymrf.cli.outputs import planned_outputs, plot_option, save_plot
from polymrf.solvers.methods import Role, methods_for

_METHODS = [method.name for method in methods_for(Role.RELAX)]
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
    options = (
        files_argument,
        evidence_option,
        format_option,
        time_limit_option,
        click.option("--tolerance", type=float, help="Stop at this relative gap, and count it as optimal."),
        click.option("--threads", type=int, help="Use at most this many threads for each file."),
        jobs_option,
        click.option("--certificate", metavar="OUT", help="Save the proof of the bound, for the command verify."),
        click.option("--result", metavar="OUT", help="Write the labelling as a UAI result file."),
        plot_option("the bound and the energy against time"),
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_solver_options
def solve(**options: Any) -> None:
    """Find the best labelling, and prove it if time allows.

    The time limit is for each file. With several files, each OUT is a folder.
    """
    _run("solve", certify=options["certificate"] is not None, **options)


@click.command()
@_solver_options
@relaxation_option
@click.option("--method", metavar="NAME", help=f"{', '.join(_METHODS)}. By default, {_METHODS[0]}.")
@click.option("--max-iterations", type=int, help="Stop after this many iterations.")
def relax(**options: Any) -> None:
    """Bound the least energy by one relaxation.

    The time limit is for each file. With several files, each OUT is a folder.
    """
    _run("relax", **options)


def _run(solver: str, files: tuple[str, ...], jobs: int, **options: Any) -> None:
    asked = {name: options.pop(name) for name in ("result", "certificate", "plot")}
    outputs = planned_outputs(files, asked, [options["evidence"]])
    options["progress"] = sys.stderr.isatty() and min(jobs, len(files)) == 1
    if options["threads"] is None:
        options["threads"] = threads_for_each(jobs, len(files))
    answer_each(partial(_answer, solver, **options), list(map(Job, files, outputs)), jobs, options["as_json"])


def _answer(
    solver: str,
    job: Job,
    evidence: str | None,
    file_format: str | None,
    time_limit: float | None,
    as_json: bool,
    **options: Any,
) -> Answer:
    budget = Budget(time_limit)
    model = read_model(job.file, evidence, file_format)
    given = {name: value for name, value in options.items() if value is not None}
    result = getattr(polymrf, solver)(model, time_limit=budget.remaining, **given)
    fields = {"file": job.file} | {name: getattr(result, name) for name in _FIELDS}
    fields |= {"iterations": len(result.history), "seconds": round(budget.elapsed, 3)}
    if as_json:
        history = [dict(zip(result.history.dtype.names, row, strict=True)) for row in result.history.tolist()]
        fields |= {"marginals": result.marginals, "history": history}
    notes = []
    if result.labels is None and "result" in job.outputs:
        notes.append("There is no labelling, so the result file holds only its header.")
    writers = {
        "result": lambda path: polymrf.io.write_result(result.labels, path),
        "certificate": lambda path: polymrf.save_certificate(model, result, path),
        "plot": lambda path: save_plot(partial(polymrf.plot.draw_history, result), path),
    }
    unwritten = write_outputs(job, writers)
    return Answer(with_names(fields, model, as_json), unwritten, notes=tuple(notes))
