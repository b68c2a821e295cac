"""The command `convert`."""

import math

import click

import polymrf
from polymrf.cli.options import evidence_option, format_option, json_option, output_option, read_model
from polymrf.cli.report import report
from polymrf.files import extension


@click.command()
@click.argument("file")
@output_option
@click.option("--to", "output_format", metavar="NAME", help="The output's format, if its name does not tell.")
@click.option("--drop-connectivity", is_flag=True, help="Leave out connectivity requirements, which no format holds.")
@evidence_option
@format_option
@json_option
def convert(
    file: str,
    output: str,
    output_format: str | None,
    drop_connectivity: bool,
    evidence: str | None,
    file_format: str | None,
    as_json: bool,
) -> None:
    """Write a model in another format, with every cost unchanged."""
    model = read_model(file, evidence, file_format)
    polymrf.write(model.without_connectivity() if drop_connectivity else model, output, format=output_format)
    graph = model.graph
    keeps_cutoff = (output_format or extension(output)).lower().endswith("wcsp")
    if not keeps_cutoff and model.cutoff <= graph.floor + graph.extremes.spread.sum() < math.inf:
        click.echo(f"Note: {output} cannot forbid totals of {model.cutoff:.15g} or more, as {file} does.", err=True)
    sizes = {"variables": graph.n_variables, "pairs": graph.n_pairs, "larger_factors": graph.n_factors}
    report({"file": file, "output": output} | sizes, as_json)
