"""The `polymrf` command. Commands import the library inside their bodies, so that `--help` is instant."""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from polymrf.cli.check import check
from polymrf.cli.cluster import cluster
from polymrf.cli.compile import compile_command
from polymrf.cli.convert import convert
from polymrf.cli.export import export
from polymrf.cli.reduce import reduce
from polymrf.cli.report import BadInput
from polymrf.cli.solving import relax, solve
from polymrf.cli.summing import sum_command
from polymrf.cli.verify import verify
from polymrf.errors import EXPLAINED

CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE ended
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout is sys.__stdout__ and sys.stdout.write_through:
            # Under PYTHONUNBUFFERED, Python drops the rest of a write that the disk has only part of the room for.
            encoding, errors = sys.stdout.encoding, sys.stdout.errors
            sys.stdout = open(sys.stdout.fileno(), "w", 1, encoding, errors, closefd=False)  # noqa: SIM115
        try:
            return super().main(*arguments, **options)
        except OSError as error:  # files report their own errors, so this is a standard stream or the system
            with suppress(OSError):
                BadInput(
                    f"Cannot write the output: {error.strerror}." if error.errno in _NO_ROOM else str(error)
                ).show()
            _exit_dropping_output(BadInput.exit_code)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except EXPLAINED as error:
            raise BadInput(str(error)) from None
        except BrokenPipeError:  # click would exit with 1, which here is a verdict
            _exit_dropping_output(CLOSED_PIPE)
        except MemoryError:
            raise BadInput("There is not enough memory for this model.") from None


def _exit_dropping_output(code: int) -> NoReturn:
    """Python would try the unwritten text again as it exits, complain, and change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)


@click.group(
    cls=_Commands,
    commands=[solve, relax, sum_command, cluster, export, check, reduce, verify, convert, compile_command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="polymrf")
def main() -> None:
    """Solve, bound and export Markov random fields."""
