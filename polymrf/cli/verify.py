"""The command `verify`."""

import click

from polymrf.cli.options import evidence_option, format_option, json_option, read_model
from polymrf.cli.report import report


@click.command()
@click.argument("file")
@click.argument("certificate")
@evidence_option
@format_option
@click.option("--max-work", type=float, metavar="STEPS", help="Refuse a longer check than this. By default, 1e12.")
@json_option
def verify(
    file: str, certificate: str, evidence: str | None, file_format: str | None, max_work: float | None, as_json: bool
) -> None:
    """Recheck a saved bound and labelling. Exit with 1 if they do not hold."""
    from polymrf.certificates import verify_certificate
    from polymrf.certificates.checking import is_for_multicut
    from polymrf.io.multicut import is_multicut_file, read_multicut

    limit = {} if max_work is None else {"max_work": max_work}
    is_graph = evidence is None and (is_for_multicut(certificate) or is_multicut_file(file))
    model = read_multicut(file) if is_graph else read_model(file, evidence, file_format)
    verdict = verify_certificate(model, certificate, **limit)
    claims = {name: getattr(verdict, name) if verdict else None for name in ("bound", "proved_bound", "energy", "gap")}
    claims["infeasible"] = verdict.bound == float("inf") if verdict else None
    report(
        {"file": file, "certificate": certificate, "holds": verdict.holds, "reason": verdict.reason} | claims, as_json
    )
    if not verdict:
        raise click.exceptions.Exit(1)
