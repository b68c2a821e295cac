"""Saving the evidence for a result, and checking it with no code from the solvers."""

from polymrf.certificates.checking import Verdict, verify_certificate
from polymrf.certificates.saving import save_certificate

__all__ = ["Verdict", "save_certificate", "verify_certificate"]
