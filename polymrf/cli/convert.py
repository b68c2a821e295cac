"""The command `convert`."""

import warnings

import click

import polymrf
from polymrf.cli.options import evidence_option, format_option, json_option, output_option, read_model
from polymrf.cli.report import report


@click.command()
@click.argument("file")
@output_option
@click.option("--to", "output_format", metavar="NAME", help="The output's format, if its name does not tell.")
@click.option("--drop-connectivity", is_flag=True, help="Leave out connectivity requirements, which no format holds.")
@click.option("--drop-constraints", is_flag=True, help="Leave out the constraints, which only WCSP and CFN hold.")
@evidence_option
@format_option
@json_option
def convert(
    file: str,
    output: str,
    output_format: str | None,
    drop_connectivity: bool,
    drop_constraints: bool,
    evidence: str | None,
    file_format: str | None,
    as_json: bool,
) -> None:
    """Write a model in another format, with every cost unchanged."""
    model = read_model(file, evidence, file_format)
    model = model.without_constraints() if drop_constraints else model
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        polymrf.write(model.without_connectivity() if drop_connectivity else model, output, format=output_format)
    for note in notes:
        click.echo(f"Note: {note.message}", err=True)
    graph = model.graph
    sizes = {"variables": graph.n_variables, "pairs": graph.n_pairs, "larger_factors": graph.n_factors}
    report({"file": file, "output": output} | sizes, as_json)
