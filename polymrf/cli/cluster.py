"""The command `cluster`."""

import sys
from functools import partial
from typing import Any

import click

import polymrf
from polymrf.batches import threads_for_each
from polymrf.budget import TimeLimit
from polymrf.cli.batch import Answer, Job, answer_each, files_argument, jobs_option, write_outputs
from polymrf.cli.names import spelled_labels
from polymrf.cli.options import json_option, time_limit_option
from polymrf.cli.outputs import planned_outputs, plot_option, save_plot
from polymrf.cli.report import history_rows

_FIELDS = "status", "energy", "bound", "gap", "bound_source", "stopped_by", "stage", "n_clusters", "labels"


@click.command()
@files_argument
@time_limit_option
@click.option("--tolerance", type=float, help="Stop at this relative gap, and count it as optimal.")
@click.option("--threads", type=int, help="Use at most this many threads for each file.")
@jobs_option
@click.option("--certificate", metavar="OUT", help="Save the proof of the bound, for the command verify.")
@plot_option("the clusters")
@json_option
def cluster(files: tuple[str, ...], jobs: int, certificate: str | None, plot: str | None, **options: Any) -> None:
    """Cut a graph into any number of clusters, and prove that if time allows.

    A positive weight attracts. For a file whose first line is MULTICUT, the energy is the weight that is cut. For a
    signed graph, it is the weight of the unsatisfied edges. With several files, each OUT is a folder.
    """
    outputs = planned_outputs(files, {"certificate": certificate, "plot": plot})
    options["progress"] = sys.stderr.isatty() and min(jobs, len(files)) == 1
    if options["threads"] is None:
        options["threads"] = threads_for_each(jobs, len(files))
    answer_each(partial(_answer, **options), list(map(Job, files, outputs)), jobs, options["as_json"])


def _answer(job: Job, time_limit: float | None, as_json: bool, **options: Any) -> Answer:
    budget = TimeLimit(time_limit)
    problem = polymrf.io.read_multicut(job.file)
    limit = None if time_limit is None else budget.for_the_call
    found = polymrf.multicut(problem, time_limit=limit, certify="certificate" in job.outputs, **options)
    fields = {"file": job.file} | {name: getattr(found, name) for name in _FIELDS}
    fields |= {"cut_weight": problem.cut_weight(found.labels), "unsatisfied": problem.unsatisfied(found.labels)}
    fields |= {"iterations": len(found.history), "seconds": round(budget.seconds, 3)}
    if as_json:
        fields["history"] = history_rows(found)
    if problem.names and as_json:
        fields |= {"variable_names": problem.names, "named_labels": found.named_labels}
    elif problem.names:
        fields["labels"] = spelled_labels(found.named_labels)
    writers = {
        "certificate": lambda path: polymrf.save_certificate(problem, found, path),
        "plot": lambda path: save_plot(partial(polymrf.plot.draw_clusters, found), path, (7, 6)),
    }
    return Answer(fields, write_outputs(job, writers))
