"""The command `check`."""

from typing import TYPE_CHECKING, Any

import click

import polymrf
from polymrf.budget import Budget
from polymrf.cli.options import evidence_option, format_option, json_option, read_model, time_limit_option
from polymrf.cli.report import BadInput, report
from polymrf.errors import InputError

if TYPE_CHECKING:
    from polymrf.tightness import TightnessReport


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--level", type=click.IntRange(2, 3), default=3, help="The Sherali-Adams level: 2, or 3 (the default).")
@click.option("--require-tight", is_flag=True, help="Exit with 1 unless every model is proved tight.")
@time_limit_option
@evidence_option
@format_option
@json_option
@click.pass_context
def check(
    context: click.Context,
    files: tuple[str, ...],
    level: int,
    require_tight: bool,
    time_limit: float | None,
    evidence: str | None,
    file_format: str | None,
    as_json: bool,
) -> None:
    """Tell whether a relaxation is exact, and why. The time limit is for each file."""
    exit_code = 0
    for number, file in enumerate(files):
        budget = Budget(time_limit)
        try:
            answer = polymrf.check_tightness(read_model(file, evidence, file_format), level, budget.remaining)
        except InputError as error:  # the other files still get their answers
            BadInput(str(error) if file in str(error) else f"{file}: {error}").show()
            exit_code = BadInput.exit_code
            continue
        if number and not as_json:
            click.echo()
        report({"file": file} | _fields(answer, as_json) | {"seconds": round(budget.elapsed, 3)}, as_json)
        exit_code = max(exit_code, int(require_tight and not answer.tight))
    context.exit(exit_code)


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
    fields |= {name: "undecided" for name in ("tight", "always_tight") if fields[name] is None}
    if fields["branch_sets"]:
        fields["branch_sets"] = " ".join("{" + " ".join(map(str, part)) + "}" for part in fields["branch_sets"])
    return fields
