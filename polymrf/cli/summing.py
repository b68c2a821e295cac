"""The command `sum`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import polymrf
from polymrf.budget import TimeLimit
from polymrf.cli.batch import Answer, Job, answer_each, write_outputs
from polymrf.cli.options import evidence_option, format_option, json_option, read_model, time_limit_option
from polymrf.cli.outputs import planned_outputs
from polymrf.errors import InputError

_FIELDS = "lower", "upper", "estimate", "exact", "stopped_by", "lower_stage", "upper_stage"


@click.command("sum")
@click.argument("file")
@evidence_option
@format_option
@time_limit_option
@click.option("--method", metavar="NAME", default="auto", help="auto, or trw for the tree-reweighted bound alone.")
@click.option("--memory-limit", type=float, metavar="BYTES", help="Keep elimination's tables within this, such as 4e9.")
@click.option("--threads", type=int, help="Use at most this many threads.")
@click.option("--result", metavar="OUT", help="Write the marginals to OUT.MAR, or the estimate of log10 Z to OUT.PR.")
@json_option
def sum_command(file: str, result: str | None, as_json: bool, **options: Any) -> None:
    """Bracket ln Z, and find marginal probabilities.

    Z is the sum over labellings of exp(-energy). For a Bayesian network, it is the probability of the evidence.
    """
    if result is not None and (Path(result).suffix.upper() not in (".MAR", ".PR") or Path(result).is_dir()):
        raise InputError(f"--result needs a file name that ends in .MAR or .PR, not {result}.")
    (outputs,) = planned_outputs((file,), {"result": result}, [options["evidence"]])
    answer_each(partial(_answer, as_json=as_json, **options), [Job(file, outputs)], 1, as_json)


def _answer(
    job: Job, evidence: str | None, file_format: str | None, time_limit: float | None, as_json: bool, **options: Any
) -> Answer:
    from polymrf.io.probabilities import write_mar, write_pr

    budget = TimeLimit(time_limit)
    model = read_model(job.file, evidence, file_format)
    limit = None if time_limit is None else budget.for_the_call
    sums = polymrf.log_partition(model, limit, progress=sys.stderr.isatty(), **options)
    fields = {"file": job.file} | {name: getattr(sums, name) for name in _FIELDS}
    fields |= {"seconds": round(budget.seconds, 3), "marginals": sums.marginals}
    named = sums.named_marginals if model.names.variables or model.names.labels else None
    if as_json and named is not None:
        fields["named_marginals"] = named
    elif not as_json and sums.marginals is not None:
        rows = zip(sums.marginals.tolist(), model.n_labels.tolist(), strict=True)
        fields["marginals"] = ["/".join(f"{chance:.4g}" for chance in row[:count]) for row, count in rows]

    def write(path: Path) -> None:
        if path.suffix.upper() == ".PR":
            write_pr(sums.estimate, path)
        else:
            write_mar(sums.marginals, model.n_labels, path)

    notes = ("Z is 0, so there are no marginals.",) if sums.marginals is None else ()
    return Answer(fields, write_outputs(job, {"result": write}), notes=notes)
