"""The command `reduce`."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import click

import polymrf
from polymrf.cli.batch import Job, write_outputs
from polymrf.cli.options import format_option, json_option, output_option, time_limit_option
from polymrf.cli.outputs import planned_outputs, plot_option, save_plot
from polymrf.cli.report import report
from polymrf.errors import InputError


@click.command()
@click.argument("file")
@output_option
@click.option("--solve", is_flag=True, help="Solve the model's local LP, and decode the original LP's answer.")
@click.option(
    "--scaling",
    type=click.Choice(["adaptive", "classical"]),
    default="adaptive",
    help="adaptive (the default) solves the LP once to find scales; classical suits only tiny LPs.",
)
@click.option("--finite", is_flag=True, help="Use finite costs only.")
@click.option("--planar", is_flag=True, help="Make the graph planar.")
@click.option("--degree3", is_flag=True, help="Give each object at most three edges.")
@click.option("--grid", is_flag=True, help="Embed the model in a 4-connected grid, numbered row by row.")
@time_limit_option
@format_option
@plot_option("the circuit, of up to 400 objects")
@json_option
def reduce(
    file: str,
    output: str,
    solve: bool,
    time_limit: float | None,
    file_format: str | None,
    plot: str | None,
    as_json: bool,
    **variant: Any,
) -> None:
    """Turn an .mps or .lp file into a model with three labels.

    A finite optimum of the LP is scale times the model's local-polytope optimum, plus offset.
    """
    if Path(file).resolve() == Path(output).resolve():
        raise InputError(f"The output would overwrite {file}.")
    job = Job(file, planned_outputs((file,), {"plot": plot}, [output])[0])
    reduction = polymrf.reduce_lp(polymrf.read_lp(file, file_format), **variant)
    polymrf.write(reduction.model, output)
    fields: dict[str, Any] = {
        "file": file,
        "output": output,
        "objects": reduction.circuit.n_objects,
        "edges": len(reduction.circuit.edges),
        "grid": None if reduction.grid is None else reduction.grid.shape,
        "scale": float(reduction.scale),
        "offset": float(reduction.offset),
        # Scale and offset mean nothing without a finite optimum, so that is said even if nobody asked.
        "status": None if reduction.expected_status == "optimal" else reduction.expected_status,
        "objective": None,
    }
    if solve:
        result = polymrf.relax(reduction.model, method="highs", time_limit=time_limit)
        answer = reduction.decode(result, None if time_limit is None else max(time_limit - result.seconds, 0))
        objective = None if math.isnan(answer.objective) else answer.objective
        fields |= {"status": answer.status, "objective": objective, "x": answer.x, "reason": answer.reason}
    report(fields, as_json)
    writers = {"plot": lambda path: save_plot(partial(polymrf.plot.draw_circuit, reduction.circuit), path, (12, 12))}
    if unwritten := write_outputs(job, writers):
        raise InputError(unwritten[0])
