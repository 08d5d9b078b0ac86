"""Proofs, property tests and model checks for grokking on modular arithmetic.

Names load on first use, so importing this package imports no heavy library.
"""

import importlib
from typing import TYPE_CHECKING

from grokcheck.errors import InputError
from grokcheck.version import __version__

if TYPE_CHECKING:
    from grokcheck import strategies, testing
    from grokcheck.api.auditing_curves import audit_curves
    from grokcheck.api.auditing_data import audit_data
    from grokcheck.api.checking import check
    from grokcheck.api.comparing import compare
    from grokcheck.api.conformance import check_construction
    from grokcheck.api.explaining import explain
    from grokcheck.api.following import Monitor, follow
    from grokcheck.api.project import check_project
    from grokcheck.certificates.certificate import Certificate, certify
    from grokcheck.checks.catalogue import Check, Finding
    from grokcheck.experiments.reproduction import reproduce
    from grokcheck.networks.construction import construct, expected_mse
    from grokcheck.networks.mlp import MLP
    from grokcheck.reports import figures
    from grokcheck.reports.formats import load_report, save_report
    from grokcheck.results import Report, Result
    from grokcheck.theory.derivation import derive
    from grokcheck.training.loop import resume, train
    from grokcheck.training.run import Run, load_run
    from grokcheck.training.sweeps import sweep

_HOMES = {
    "certificates.certificate": ("Certificate", "certify"),
    "api.auditing_curves": ("audit_curves",),
    "api.auditing_data": ("audit_data",),
    "api.checking": ("check",),
    "api.comparing": ("compare",),
    "api.explaining": ("explain",),
    "api.following": ("Monitor", "follow"),
    "api.conformance": ("check_construction",),
    "checks.catalogue": ("Check", "Finding"),
    "api.project": ("check_project",),
    "networks.construction": ("construct", "expected_mse"),
    "experiments.reproduction": ("reproduce",),
    "networks.mlp": ("MLP",),
    "reports.formats": ("load_report", "save_report"),
    "results": ("Report", "Result"),
    "theory.derivation": ("derive",),
    "training.loop": ("resume", "train"),
    "training.run": ("Run", "load_run"),
    "training.sweeps": ("sweep",),
}
_MODULES = {"figures": "reports.figures", "strategies": "strategies", "testing": "testing"}

__all__ = [
    "MLP",
    "Certificate",
    "Check",
    "Finding",
    "InputError",
    "Monitor",
    "Report",
    "Result",
    "Run",
    "__version__",
    "audit_curves",
    "audit_data",
    "certify",
    "check",
    "check_construction",
    "check_project",
    "compare",
    "construct",
    "derive",
    "expected_mse",
    "explain",
    "figures",
    "follow",
    "load_report",
    "load_run",
    "reproduce",
    "resume",
    "save_report",
    "strategies",
    "sweep",
    "testing",
    "train",
]


def _load(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"grokcheck.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"grokcheck.{home}"), name)
    raise AttributeError(f"module 'grokcheck' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name
    __getattr__ = _load
