"""Weight-refined LLCs (appendix A)."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from citc_jax.errors import UserError
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Job
from citc_jax.estimation.network_parts import expand_parts
from citc_jax.estimation.sources import RunSource
from citc_jax.runtime.backend import entry_point
from citc_jax.runtime.build import shapes_of
from citc_jax.store.files import PathLike
from citc_jax.training.schedule import Choice

Parts = str | Sequence[str]


@entry_point
def refine(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    parts: Parts = "blocks",
    preset: str | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """The LLC of each part of the network, with the other weights held at the checkpoint's.

    `parts` are `blocks`, `layers`, `all`, or paths such as `block1/conv2` and `logits/bias`.
    """
    source = RunSource.open(run_dir, checkpoints, preset, changes)
    return source.measure("refined", part_jobs(LLCEstimator(source.settings), parts))


def part_jobs(estimator: LLCEstimator, parts: Parts) -> list[Job]:
    names = [parts] if isinstance(parts, str) else parts
    if not isinstance(names, Sequence) or not names:
        raise UserError("parts must name at least one part")
    expanded = expand_parts(shapes_of(estimator.settings), names)
    return [Job(estimator, part=part) for part in expanded]
