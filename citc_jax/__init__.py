"""Stagewise reinforcement learning in the cheese-in-the-corner gridworld.

Each name here is imported on first use, so importing the package is instant and starts nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from citc_jax.analysis.report import report as report
    from citc_jax.analysis.results import load as load
    from citc_jax.errors import UserError as UserError
    from citc_jax.runs.anneal import anneal as anneal
    from citc_jax.runs.anneal import anneal_weights as anneal_weights
    from citc_jax.runs.calibrate import calibrate as calibrate
    from citc_jax.runs.calibrate import calibrate_weights as calibrate_weights
    from citc_jax.runs.estimate import estimate as estimate
    from citc_jax.runs.estimate import estimate_weights as estimate_weights
    from citc_jax.runs.evaluate import evaluate as evaluate
    from citc_jax.runs.evaluate import evaluate_weights as evaluate_weights
    from citc_jax.runs.evaluate import export as export
    from citc_jax.runs.refine import refine as refine
    from citc_jax.runs.refine import susceptibilities as susceptibilities
    from citc_jax.runs.sweep.status import status as status
    from citc_jax.runs.sweep.sweep import sweep as sweep
    from citc_jax.runs.train import train as train

__version__ = "0.4.0"

_MODULES = {
    "train": "runs.train",
    "estimate": "runs.estimate",
    "estimate_weights": "runs.estimate",
    "anneal": "runs.anneal",
    "anneal_weights": "runs.anneal",
    "calibrate": "runs.calibrate",
    "calibrate_weights": "runs.calibrate",
    "refine": "runs.refine",
    "susceptibilities": "runs.refine",
    "evaluate": "runs.evaluate",
    "evaluate_weights": "runs.evaluate",
    "export": "runs.evaluate",
    "sweep": "runs.sweep.sweep",
    "status": "runs.sweep.status",
    "load": "analysis.results",
    "report": "analysis.report",
    "UserError": "errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
