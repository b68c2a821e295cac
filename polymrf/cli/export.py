"""The command `export`."""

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


@click.command()
@click.argument("file")
@output_option
@relaxation_option
@click.option("--integer", is_flag=True, help="Require whole pseudomarginals, which makes the program exact.")
@evidence_option
@format_option
@json_option
def export(
    file: str,
    output: str,
    relaxation: str | int,
    integer: bool,
    evidence: str | None,
    file_format: str | None,
    as_json: bool,
) -> None:
    """Write a relaxation as an .mps or .lp file."""
    if relaxation != "local":
        raise InputError(f"--relaxation must be local, not {relaxation!r}.")
    program = polymrf.local_polytope(read_model(file, evidence, file_format), integer=integer)
    program.write(output)
    sizes = {"rows": program.n_rows, "columns": program.n_columns, "nonzeros": program.A.nnz}
    report({"file": file, "output": output} | sizes, as_json)
