"""The table of model formats, and `read` and `write`, which choose from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from os import PathLike as OsPath
from typing import Any, NamedTuple

from polymrf.errors import FormatError, InputError, UnsupportedModelError
from polymrf.files import PathLike, extension, plain_name, replacing
from polymrf.io.cutoffs import without_cutoff
from polymrf.model import Model
from polymrf.model.connectivity import refuse_connectivity
from polymrf.model.constraints import refuse_constraints


class Format(NamedTuple):
    """Names a format's functions, so that its module is imported only when it is used.

    A writer gets a scratch path, and raises `UnsupportedModelError` to say what does not fit.
    """

    extensions: tuple[str, ...]
    module: str
    reader: str
    writer: str | None = None
    options: Mapping[str, Any] = {}
    holds_limits: bool = False  # constraints and a cut-off

    def load(self, function: str) -> Callable[..., Any]:
        """`function` may be given as ``module.function``, if it is not in the format's own."""
        module, _, name = function.rpartition(".")
        return partial(getattr(import_module(f"polymrf.io.{module or self.module}"), name), **self.options)


FORMATS = {
    "uai": Format((".uai",), "uai", "read_uai", "write_uai"),
    "lg": Format((".lg",), "uai", "read_uai", "write_uai", {"logarithms": True}),
    "uai-standard": Format((), "uai", "read_uai", options={"dialect": "standard"}),
    "uai-pgmpy": Format((), "uai", "read_uai", options={"dialect": "pgmpy"}),
    "uai-pyagrum": Format((), "uai", "read_uai", options={"dialect": "pyagrum"}),
    "wcsp": Format((".wcsp",), "wcsp", "read_wcsp", "write_wcsp", holds_limits=True),
    "cfn": Format((".cfn",), "cfn", "read_cfn", "cfn_writer.write_cfn", holds_limits=True),
    "wcnf": Format((".wcnf",), "wcnf", "read_wcnf"),
    "cnf": Format((".cnf",), "wcnf", "read_wcnf", options={"weighted": False}),
    "opb": Format((".opb", ".wbo"), "opb", "read_opb"),
    "dd": Format((".dd",), "matchings", "read_dd"),
    "qaplib": Format((), "matchings", "read_qaplib"),
    "opengm": Format((".h5", ".hdf5"), "opengm", "read_opengm", "write_opengm"),
    "stp": Format((".stp",), "stp", "read_stp"),
    "csv": Format((".csv",), "signed", "read_signed", "write_csv"),
    "tsv": Format((".tsv",), "signed", "read_signed", "write_tsv"),
    "signed": Format((".txt", ".edgelist", ".edges"), "signed", "read_signed"),
    "maxcut": Format((), "edge_lists", "read_maxcut", "write_maxcut"),
    "qubo": Format((), "edge_lists", "read_qubo", "write_qubo"),
    "mqlib": Format((), "edge_lists", "read_qubo", options={"maximize": True}),
}


def read(path: PathLike, evidence: PathLike | Mapping[Any, Any] | None = None, format: str | None = None) -> Model:
    """Read a model from a file, which may be compressed as .gz or .xz.

    Parameters
    ----------
    evidence : path or dict, optional
        A UAI evidence file, a file of ``name=label`` words, or a dictionary as `Model.set_evidence` takes it.
        A file beside the model is never applied unasked.
    format : str, optional
        "uai", "lg", "wcsp", "cfn", "wcnf", "cnf", "opb", "dd", "opengm", "stp", "csv", "tsv", "signed", "qaplib",
        "maxcut", "qubo" or "mqlib". By default the extension decides, in either letter case; the last four have none.
        "uai" tells pgmpy's and pyAgrum's orders of tables from the standard one; "uai-pgmpy", "uai-pyagrum" and
        "uai-standard" settle a doubt.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import polymrf as pm
    >>> path = pathlib.Path(tempfile.mkdtemp(), "coin.uai")
    >>> _ = path.write_text("MARKOV 1 2 1  1 0  2 1.0 0.5")
    >>> round(pm.read(path).energy([1]), 4), pm.read(path, evidence={0: 0}).energy([1])
    (0.6931, inf)
    """
    if not isinstance(evidence, str | OsPath | Mapping | None):
        raise InputError(f"evidence must be a file name or a dictionary, not {type(evidence).__name__}.")
    chosen = _choose(path, format, reading=True)
    try:
        model = chosen.load(chosen.reader)(path)
    except InputError as error:
        message = str(error) if str(path) in str(error) else f"{path}: {error}"  # a model's checks know no file
        if format is None and chosen is FORMATS["signed"] and isinstance(error, FormatError):
            message += f" If it is no signed graph, its name does not tell its format. {_options(reading=True)}"
        raise type(error)(message) from None
    if isinstance(evidence, str | OsPath):
        from polymrf.io.evidence import read_evidence

        model.set_evidence(read_evidence(evidence, model), positions=True)
    elif evidence:
        model.set_evidence(evidence)
    return model


def write(model: Model, path: PathLike, format: str | None = None) -> None:
    """Write a model so that every labelling keeps its energy, or refuse and leave `path` as it was.

    Evidence is written as forbidden labels. A model with higher-order potentials is written with its
    switch variables after its own, which leaves the optimum unchanged. Only WCSP and CFN hold constraints
    and a cut-off. The others refuse constraints, and write a model that its cut-off makes infeasible as infeasible.

    Parameters
    ----------
    format : {"uai", "lg", "wcsp", "cfn", "opengm", "csv", "tsv", "maxcut", "qubo"}, optional
        By default the extension decides. A further .gz or .xz compresses the file.

    Examples
    --------
    >>> import tempfile
    >>> import polymrf as pm
    >>> model, path = pm.Model(), tempfile.mkdtemp() + "/model.LG.gz"
    >>> model.add_unary(model.add_variables(1), [[0.1, 1e6]])
    >>> pm.write(model, path)
    >>> pm.read(path).energy([1])
    1000000.0
    """
    if not isinstance(model, Model):
        raise InputError(f"write takes a Model and then a file name, not {type(model).__name__} first.")
    chosen = _choose(path, format, reading=False)
    try:
        if chosen.writer is None:
            raise UnsupportedModelError("This format can only be read.")
        refuse_connectivity(model, "This format")
        if not chosen.holds_limits:
            refuse_constraints(model, "Unlike WCSP and CFN, this format")
        with replacing(path) as scratch:
            model = model if chosen.holds_limits else without_cutoff(model, str(path))
            chosen.load(chosen.writer)(model, scratch)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"Cannot write {path}. {error}") from None


def _choose(path: PathLike, name: str | None, reading: bool) -> Format:
    if not isinstance(path, str | OsPath):
        raise InputError(f"path must be a file name, not {type(path).__name__}.")
    wanted = extension(path) if name is None else "." + str(name).lower().removeprefix(".")
    for known, entry in FORMATS.items():
        if name is None and not reading and known == "signed":
            continue  # text is read as a signed graph, but many formats may be written as text
        if wanted in entry.extensions or (name is not None and wanted == f".{known}"):
            return entry
    if wanted in (".mps", ".lp"):
        raise InputError(f"{path} names a linear program, not a model. See the commands reduce and export, or read_lp.")
    if name is None and reading and plain_name(path).name.startswith("out."):  # as KONECT names its networks
        return FORMATS["signed"]
    cause = f"The name {path} does not tell its format" if name is None else f"There is no format {name!r}"
    raise InputError(f"{cause}. {_options(reading)}")


def _options(reading: bool) -> str:
    return f"Give the format as one of {', '.join(name for name, entry in FORMATS.items() if reading or entry.writer)}."
