"""The LLC and the local free energy over a range of nβ."""

import functools
from collections.abc import Sequence
from typing import Any

import pandas as pd

from citc_jax.config.axes import take_axis
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Job, Work
from citc_jax.estimation.sources import LoneWeights, RunSource
from citc_jax.runtime.backend import entry_point
from citc_jax.runtime.weights import WeightsSource
from citc_jax.slt.annealing import anneal_chains
from citc_jax.slt.chains import Chains
from citc_jax.store.chains import ChainStore
from citc_jax.store.estimates import Row
from citc_jax.store.files import PathLike
from citc_jax.training.schedule import Choice

FACTORS = (1 / 64, 1 / 16, 1 / 4, 1)
"""By default, the curve has these multiples of the setting's nβ."""
MAX_NBETAS = 100
_NEEDED = {"protocol": "exact", "sampler": "corrected"}
"""Whatever a run's own setting is, only Gaussian draws can anchor a free energy."""


@entry_point
def anneal(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    preset: str | None = None,
    *,
    nbetas: Sequence[float] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """The LLC and the free energy at each of `nbetas`, at each checkpoint.

    Here `phases` is one checkpoint in each phase. By default `nbetas` are 1/64, 1/16, ¼ and 1 times
    `nbeta`.
    """
    source = RunSource.open(run_dir, checkpoints, preset, _NEEDED | changes, one_in_each_phase=True)
    return source.measure("annealing", [_job(source.settings, nbetas, changes)])


@entry_point
def anneal_weights(
    weights: WeightsSource,
    /,
    chains_dir: PathLike | None = None,
    preset: str | None = None,
    *,
    nbetas: Sequence[float] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """`anneal` at a weights file. With `chains_dir`, chains are kept there, and resume."""
    source = LoneWeights(weights, chains_dir, preset, _NEEDED | changes)
    return pd.DataFrame(source.rows(_job(source.settings, nbetas, changes)))


def _job(settings: Settings, nbetas: Any, changes: dict[str, Any]) -> Job:
    values = settings.of_estimate()
    if not values.items() >= _NEEDED.items():
        raise UserError("annealing needs protocol=exact and sampler=corrected")
    if values["localization"] == 0:
        raise UserError("a free energy needs a localization over 0")
    default = [values["nbeta"] * factor for factor in FACTORS]
    ladder = take_axis("nbeta", nbetas, changes, MAX_NBETAS) or default
    estimator = LLCEstimator(settings.changed({"nbeta": ladder[0]}))
    return Job(estimator, functools.partial(_curve, ladder), nbetas=ladder)


def _curve(nbetas: list[float], work: Work) -> list[Row]:
    """Each rung starts where the last ended, so their states are kept until the curve is whole."""
    work = work._replace(prefix=f"{work.prefix}anneal_")
    stores: dict[float, ChainStore] = {}

    def store(nbeta: float) -> ChainStore:
        stores[nbeta] = work.store(nbetas=nbetas, nbeta=nbeta, stopping=work.estimator.stopping)
        return stores[nbeta]

    def run(chains: Chains) -> Chains:
        return store(chains.scale.nbeta).run(chains, work.pacer)

    rows, opened = [], store(0).run(work.setup.chains, work.pacer, opening_only=True)
    for chains, result, free_energy, error in anneal_chains(opened, nbetas, run):
        own = stores[chains.scale.nbeta]
        own.write_traces(chains)
        figures = {"free_energy": free_energy, "free_energy_stderr": error, "traces": own.file}
        rows.append(work.estimator.row(chains, result) | figures)
    for own in stores.values():
        own.drop_state()
    return rows
