"""The command `compile`."""

import click

from polymrf.cli.report import report
from polymrf.processors import FAMILIES, usable_families


@click.command("compile")
@click.option("--processor", type=click.Choice(FAMILIES), help="The oldest kind to serve. By default, this machine's.")
@click.option("--jobs", type=click.IntRange(min=1), help="Use this many processes. By default, one for each core.")
def compile_command(processor: str | None, jobs: int | None) -> None:
    """Compile every kernel now, so that no later run has to."""
    from tqdm import tqdm

    from polymrf.kernels import ahead, signatures

    family, total = processor or usable_families()[0], len(signatures.listed())
    if missing := ahead.missing(family):
        with tqdm(total=total, initial=total - len(missing), unit=" kernels", smoothing=0, disable=None) as bar:
            for count in ahead.compile_each(missing, family, jobs):
                bar.update(count)
    report({"processor": family, "kernels": total, "compiled now": len(missing)}, as_json=False)
