"""The LLC and the local free energy over a range of nβ."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.estimation.estimate import measure_weights
from citc_jax.estimation.estimator import ChainSetup, LLCEstimator
from citc_jax.estimation.loop import Choice, Rows, study
from citc_jax.estimation.saved_chains import ChainStore
from citc_jax.pacing import Pacer
from citc_jax.runtime.backend import start_backend
from citc_jax.slt.annealing import anneal_chains
from citc_jax.slt.chains import Chains
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.store.weights import weights_and_settings

FACTORS = (1 / 64, 1 / 16, 1 / 4, 1)
"""By default, the curve has these multiples of the setting's nβ."""
MAX_NBETAS = 100


def anneal(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    preset: str | None = None,
    *,
    nbetas: Sequence[float] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """A row for each of `nbetas` at each checkpoint. Here `phases` is one in each phase."""
    folder = RunFolder(run_dir)
    sampling, ladder = _prepare(folder.settings(preset, **_with_defaults(changes, nbetas)), nbetas)
    measure = functools.partial(_curve, ladder)
    file = folder.annealing_file
    return study(folder, file, sampling, checkpoints, measure=measure, nbetas=ladder, each_phase=1)


def anneal_weights(
    path: PathLike,
    chains_dir: PathLike | None = None,
    preset: str | None = None,
    *,
    nbetas: Sequence[float] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """`anneal` at a weights file. With `chains_dir`, chains are kept there, and resume."""
    start_backend()
    params, settings = weights_and_settings(path, preset, _with_defaults(changes, nbetas))
    sampling, ladder = _prepare(settings, nbetas)
    measure = functools.partial(_curve, ladder)
    return pd.DataFrame(measure_weights(params, sampling, chains_dir, measure, sites=None))


def _with_defaults(changes: dict[str, Any], nbetas: Any) -> dict[str, Any]:
    """Whatever a run's own setting is, only Gaussian draws can anchor a free energy."""
    if nbetas is not None and "nbeta" in changes:
        raise UserError("give either nbeta, which ends the default curve, or nbetas")
    return {"protocol": "exact", "sampler": "corrected"} | changes


def _prepare(settings: Settings, nbetas: Any) -> tuple[LLCEstimator, list[float]]:
    values = settings.estimation()
    if (values["protocol"], values["sampler"]) != ("exact", "corrected"):
        raise UserError("annealing needs protocol=exact and sampler=corrected")
    if values["localization"] == 0:
        raise UserError("a free energy needs a localization over 0")
    if nbetas is None:
        nbetas = [values["nbeta"] * factor for factor in FACTORS]
    if (
        isinstance(nbetas, str)
        or not hasattr(nbetas, "__len__")
        or not 0 < len(nbetas) <= MAX_NBETAS
    ):
        raise UserError(f"nbetas must be a list of 1 to {MAX_NBETAS} numbers, not {nbetas!r}")
    ladder = sorted({settings.changed({"nbeta": x}).estimation()["nbeta"] for x in nbetas})
    return LLCEstimator(settings.changed({"nbeta": ladder[0]})), ladder


def _curve(
    nbetas: list[float],
    sampling: LLCEstimator,
    site: ChainSetup,
    directory: Path | None,
    prefix: str,
    pacer: Pacer,
) -> Rows:
    """Each rung starts where the last ended, so their states are kept until the curve is whole."""
    stores: dict[float, ChainStore] = {}

    def store(nbeta: float) -> ChainStore:
        curve = {"nbetas": nbetas, "nbeta": nbeta, "stopping": sampling.stopping}
        stores[nbeta] = ChainStore(sampling, site.identity | curve, directory, f"{prefix}anneal_")
        return stores[nbeta]

    def run(chains: Chains) -> Chains:
        return store(chains.scale.nbeta).run(chains, pacer)

    rows, opened = [], store(0).run(site.chains, pacer, opening_only=True)
    for chains, result, free_energy, error in anneal_chains(opened, nbetas, run):
        own = stores[chains.scale.nbeta]
        own.write_traces(chains)
        figures = {"free_energy": free_energy, "free_energy_stderr": error, "traces": own.file}
        rows.append(sampling.row(chains, result) | figures)
    for own in stores.values():
        own.drop_state()
    return rows
