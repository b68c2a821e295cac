import logging
import signal
import sys
from pathlib import Path

import pytest

from polymrf.kernels import ahead, signatures
from polymrf.kernels.dispatch import Kernel
from polymrf.processors import usable_families

TESTS = str(Path(__file__).parent)
called = set()


def pytest_addoption(parser):
    parser.addoption("--list-signatures", action="store_true", help="Add the kernels' new signatures to their list.")


def pytest_configure(config):
    # A script's background job starts with SIGINT ignored, and its children inherit that. Tests send it to both.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Tests count the lines on standard error, and some call kernels that only they need.
    logging.getLogger("polymrf").addFilter(lambda record: not record.getMessage().startswith("Compiling for"))
    note_signatures()
    if not (hasattr(config, "workerinput") or config.getoption("list_signatures")):  # time limits count compiling
        family = usable_families()[0]
        sum(ahead.compile_each(ahead.missing(family), family))


def pytest_unconfigure(config):
    if config.getoption("list_signatures") and not hasattr(config, "workerinput"):
        signatures.LIST.write_text("".join(f"{line}\n" for line in sorted(set(signatures.listed()))))


def note_signatures():
    find_code = Kernel.compile

    def noting(kernel, given):
        if kernel.__module__.startswith("polymrf.") and not sys._getframe(2).f_code.co_filename.startswith(TESTS):
            called.add(signatures.line_for(kernel, tuple(map(signatures.generalised, given))))
        return find_code(kernel, given)

    Kernel.compile = noting


@pytest.fixture(autouse=True)
def only_listed_signatures(request):
    """So that nothing compiles after `polymrf compile`."""
    yield
    unlisted = called and called - set(signatures.listed())
    called.clear()
    if unlisted and request.config.getoption("list_signatures"):
        with signatures.LIST.open("a") as file:
            file.write("".join(f"{line}\n" for line in unlisted))
    else:
        assert not unlisted, "Pass the listed types, or add these with `pytest --list-signatures`."
