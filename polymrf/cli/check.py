"""The command `check`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

import polymrf
from polymrf.batches import threads_for_each
from polymrf.budget import TimeLimit
from polymrf.cli.batch import Answer, Job, answer_each, files_argument, jobs_option, write_outputs
from polymrf.cli.names import with_names
from polymrf.cli.options import evidence_option, format_option, json_option, read_model, time_limit_option
from polymrf.cli.outputs import planned_outputs, plot_option, save_plot

if TYPE_CHECKING:
    from polymrf.tightness import TightnessReport


@click.command()
@files_argument
@click.option("--level", type=click.IntRange(2, 3), default=3, help="The Sherali-Adams level: 2, or 3 (the default).")
@click.option("--require-tight", is_flag=True, help="Exit with 1 unless every model is proved tight.")
@time_limit_option
@evidence_option
@format_option
@jobs_option
@plot_option("the signed graph with its witness")
@json_option
def check(files: tuple[str, ...], jobs: int, plot: str | None, **options: Any) -> None:
    """Tell whether a relaxation is exact, and why.

    The time limit is for each file. With several files, OUT is a folder.
    """
    outputs = planned_outputs(files, {"plot": plot}, [options["evidence"]])
    options["threads"] = threads_for_each(jobs, len(files))
    answer_each(partial(_answer, **options), list(map(Job, files, outputs)), jobs, options["as_json"])


def _answer(
    job: Job,
    level: int,
    require_tight: bool,
    time_limit: float | None,
    evidence: str | None,
    file_format: str | None,
    as_json: bool,
    threads: int,
) -> Answer:
    budget = TimeLimit(time_limit)
    model = read_model(job.file, evidence, file_format)
    found = polymrf.check_tightness(model, level, budget.for_the_call, threads=threads)
    fields = {"file": job.file} | _fields(found, as_json) | {"seconds": round(budget.seconds, 3)}
    fields = with_names(fields, model, as_json)
    if fields["branch_sets"] and not as_json:
        fields["branch_sets"] = " ".join("{" + " ".join(map(str, part)) + "}" for part in fields["branch_sets"])
    writers = {"plot": lambda path: save_plot(partial(polymrf.plot.draw_signed_graph, model, found), path, (7, 7))}
    return Answer(fields, write_outputs(job, writers), int(require_tight and not found.tight))


def _fields(answer: "TightnessReport", as_json: bool) -> dict[str, Any]:
    relaxed, obstruction = answer.relaxation, answer.obstruction
    fields: dict[str, Any] = {
        "level": answer.level,
        "tight": answer.tight,
        "reason": answer.reason,
        "gap": answer.gap,
        "gap_at_most": answer.gap_at_most,
        "energy": answer.energy,
        "bound": relaxed and relaxed.bound,
        "fractional": relaxed.fractional if relaxed and not answer.tight else None,
        "always_tight": answer.always_tight,
        "always_reason": answer.always_reason,
        "cycle": obstruction if answer.level == 2 else None,
        "branch_sets": [part.tolist() for part in getattr(obstruction, "branch_sets", ())] or None,
        "counterexample_gap": answer.counterexample_gap,
    }
    parts = answer.decomposition
    if as_json:
        fields["decomposition"] = [piece._asdict() for piece in parts] if isinstance(parts, list) else parts
        return fields | {"marginals": relaxed and relaxed.marginals, "labels": answer.labels}
    if isinstance(parts, list):
        fields["pieces"] = len(parts)
        fields["special"] = sorted({piece.special for piece in parts} - {None}) or None
    return fields | {name: "undecided" for name in ("tight", "always_tight") if fields[name] is None}
