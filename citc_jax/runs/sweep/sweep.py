"""A whole sweep: plan, train, estimate."""

import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from citc_jax.runs.backend import start_backend
from citc_jax.runs.files import PathLike
from citc_jax.runs.sweep.forecast import describe, forecast
from citc_jax.runs.sweep.plan import STAGES, make_plan
from citc_jax.runs.sweep.stages import estimate_all, train_all
from citc_jax.runs.sweep.status import status

log = logging.getLogger(__name__)


def sweep(
    run_dir: PathLike,
    preset: str | None = None,
    *,
    stages: Sequence[str] = STAGES,
    dry_run: bool = False,
    show: Callable[[str], None] = print,
    **options: Any,
) -> pd.DataFrame | None:
    """Does what is left of a grid of runs. Returns their `status`, or None after a dry run."""
    start_backend()
    plan = make_plan(run_dir, preset, stages=stages, **options)
    for line in itertools.chain(describe(plan), forecast(plan)):
        show(line)
    if dry_run:
        return None
    plan.record()
    train_all(plan.runs)
    if plan.estimation:
        estimate_all(plan.runs, plan.estimation)
    table = status(plan.path)
    mine = table["run"].isin([run.folder.path.name for run in plan.runs])
    return table[mine].reset_index(drop=True)
