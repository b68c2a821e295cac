"""The commands `solve` and `relax`."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

import polymrf
from polymrf.batches import threads_for_each
from polymrf.budget import TimeLimit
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
from polymrf.cli.report import history_rows
from polymrf.errors import InputError
from polymrf.solvers.methods import Role, methods_for

_METHODS = [method.name for method in methods_for(Role.RELAX)]
_USUAL_COUNT = 10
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
@click.option("--count", type=click.IntRange(min=1), metavar="K", help="List the K best labellings.")
@click.option("--within", type=click.FloatRange(min=0), metavar="W", help="List those within W of the optimum.")
@click.option("--distance", type=click.IntRange(min=1), metavar="D", help="List only those D or more variables apart.")
def solve(count: int | None, within: float | None, distance: int | None, **options: Any) -> None:
    """Find the best labelling, or list the best ones, and prove that if time allows.

    The time limit is for each file. With several files, each OUT is a folder.
    """
    if count is None and within is None and distance is None:
        return _run(partial(_answer, "solve"), certify=options["certificate"] is not None, **options)
    for name in "certificate", "tolerance":
        if options[name] is not None:
            raise InputError(f"--{name} is for one labelling, and cannot go with --count, --within or --distance.")
    del options["tolerance"]
    k = _USUAL_COUNT if count is None and within is None else count
    _run(_ranked_answer, k=k, within=within, distance=distance or 1, **options)


@click.command()
@_solver_options
@relaxation_option
@click.option("--method", metavar="NAME", help=f"{', '.join(_METHODS)}. By default, {_METHODS[0]}.")
@click.option("--max-iterations", type=int, help="Stop after this many iterations.")
def relax(**options: Any) -> None:
    """Bound the least energy by one relaxation.

    The time limit is for each file. With several files, each OUT is a folder.
    """
    _run(partial(_answer, "relax"), **options)


def _run(answer: Callable[..., Answer], files: tuple[str, ...], jobs: int, **options: Any) -> None:
    asked = {name: options.pop(name) for name in ("result", "certificate", "plot")}
    outputs = planned_outputs(files, asked, [options["evidence"]])
    options["progress"] = sys.stderr.isatty() and min(jobs, len(files)) == 1
    if options["threads"] is None:
        options["threads"] = threads_for_each(jobs, len(files))
    answer_each(partial(answer, **options), list(map(Job, files, outputs)), jobs, options["as_json"])


def _answer(
    solver: str,
    job: Job,
    evidence: str | None,
    file_format: str | None,
    time_limit: float | None,
    as_json: bool,
    **options: Any,
) -> Answer:
    budget = TimeLimit(time_limit)
    model = read_model(job.file, evidence, file_format)
    given = {name: value for name, value in options.items() if value is not None}
    result = getattr(polymrf, solver)(model, time_limit=budget.for_the_call, **given)
    fields = {"file": job.file} | {name: getattr(result, name) for name in _FIELDS}
    fields |= {"iterations": len(result.history), "seconds": round(budget.seconds, 3)}
    if budget.compile_seconds:
        fields["compile_seconds"] = round(budget.compile_seconds, 3)
    if as_json:
        fields |= {"marginals": result.marginals, "history": history_rows(result)}
    writers = {
        "result": lambda path: polymrf.io.write_result(result.labels, path),
        "certificate": lambda path: polymrf.save_certificate(model, result, path),
        "plot": lambda path: save_plot(partial(polymrf.plot.draw_history, result), path),
    }
    unwritten = write_outputs(job, writers)
    return Answer(with_names(fields, model, as_json), unwritten, notes=_notes(job, result.labels))


def _ranked_answer(
    job: Job, evidence: str | None, file_format: str | None, time_limit: float | None, as_json: bool, **options: Any
) -> Answer:
    """The usual fields are about the first labelling, but for `status`, which is the whole list's."""
    budget = TimeLimit(time_limit)
    model = read_model(job.file, evidence, file_format)
    ranking = polymrf.k_best(model, time_limit=budget.for_the_call, **options)
    labels, energy = (ranking.labels[0], float(ranking.energies[0])) if len(ranking) else (None, math.inf)
    bound = ranking.optimum_bound
    fields = {"file": job.file, "status": ranking.status, "energy": energy, "bound": bound}
    fields |= {"gap": 0.0 if ranking.status == "infeasible" else energy - bound, "stopped_by": ranking.stopped_by}
    fields |= {"labels": labels, "seconds": round(budget.seconds, 3), "count": len(ranking)}
    fields |= {"n_proved": ranking.n_proved, "ranking_bound": ranking.bound}
    rows = [
        {"labels": row, "energy": value} for row, value in zip(ranking.labels, ranking.energies.tolist(), strict=True)
    ]
    fields = with_names(fields, model, as_json) | {"ranking": [_named(row, model, as_json) for row in rows]}
    writers = {
        "result": lambda path: polymrf.io.write_result(labels, path),
        "plot": lambda path: save_plot(partial(_draw_energies, ranking.energies), path),
    }
    return Answer(fields, write_outputs(job, writers), notes=_notes(job, labels))


def _named(row: dict[str, Any], model: Any, as_json: bool) -> dict[str, Any]:
    named = with_names(row, model, as_json)
    named.pop("variable_names", None)  # the report has them once
    return named


def _draw_energies(energies: Any, ax: Any) -> None:
    ax.plot(range(1, len(energies) + 1), energies, marker=".")
    ax.set(xlabel="Rank", ylabel="Energy")


def _notes(job: Job, labels: Any) -> tuple[str, ...]:
    is_missing = labels is None and "result" in job.outputs
    return ("There is no labelling, so the result file holds only its header.",) if is_missing else ()
