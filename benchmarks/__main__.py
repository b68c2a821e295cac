import importlib
import pkgutil

import click

from benchmarks import suites


@click.command()
@click.argument(
    "names", nargs=-1, required=True, type=click.Choice([m.name for m in pkgutil.iter_modules(suites.__path__)])
)
def main(names):
    """Time polymrf beside its peers. Use an otherwise idle machine."""
    for name in names:
        importlib.import_module(f"benchmarks.suites.{name}").run()


main()
