"""The estimation stage."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.runs.backend import start_backend
from citc_jax.runs.checkpoints import Checkpoints
from citc_jax.runs.files import PathLike
from citc_jax.runs.folder import RunFolder, made_with, write_table
from citc_jax.runs.pacing import Pacer, paced
from citc_jax.runs.sampling import Sampling
from citc_jax.runs.schedule import check_choice, phase_steps, scheduled_steps
from citc_jax.runs.settings import Settings
from citc_jax.runs.weights import weights_and_settings
from citc_jax.slt.chains import MAX_BLOCK
from citc_jax.world.grid import World

log = logging.getLogger(__name__)


def estimate(
    run_dir: PathLike,
    checkpoints: str | Sequence[int] = "phases",
    preset: str | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Estimates the LLC at checkpoints of a run, skipping finished work. Returns their rows.

    `checkpoints` is `phases` for two in each phase, `all`, or a list of steps. `changes` are
    fields of `Settings`, and apply to the run's own.
    """
    folder = RunFolder(run_dir)
    settings = folder.settings(preset, **changes)
    start_backend()
    with folder.lock():
        store = Checkpoints(folder, World(settings.grid_size))
        steps = _chosen_steps(folder, store, settings, checkpoints)
        table = folder.estimates()
        finished = set(table["step"][made_with(table, settings.estimation())])
        if left := [step for step in steps if step not in finished]:
            log.info("estimating the LLC at updates %s", ", ".join(map(str, left)))
            _estimate_steps(folder, store, settings, left)
        table = folder.estimates()
    wanted = made_with(table, settings.estimation()) & table["step"].isin(steps)
    return table[wanted].reset_index(drop=True)


def estimate_weights(
    path: PathLike, chains_dir: PathLike | None = None, preset: str | None = None, **changes: Any
) -> dict[str, Any]:
    """Estimates the LLC at a weights file. With `chains_dir`, chains are kept there, and resume."""
    start_backend()
    params, settings = weights_and_settings(path, preset, changes)
    sampling = Sampling(settings)
    file = Path(chains_dir, f"{sampling.trace_name(params)}.npz") if chains_dir else None
    lock = RunFolder(chains_dir).lock() if chains_dir else contextlib.nullcontext()
    with lock, _paced(settings, estimates=1) as pacer:
        result = sampling.estimate(params, file, pacer)
    assert result is not None  # An interrupt is raised again as the pacer closes.
    return result | {"traces": file and str(file)}


def _chosen_steps(
    folder: RunFolder, store: Checkpoints, settings: Settings, choice: str | Sequence[int]
) -> list[int]:
    store.resolve(None)
    if not isinstance(choice, str):
        return sorted({store.resolve(step) for step in choice})
    check_choice(choice)
    kept = [step for step in store.steps() if store.is_kept(step)]
    if choice == "all":
        return kept
    return phase_steps(folder.metrics(), sorted(set(kept) & set(scheduled_steps(settings))))


def _estimate_steps(
    folder: RunFolder, store: Checkpoints, settings: Settings, steps: list[int]
) -> None:
    sampling = Sampling(settings)
    with _paced(settings, estimates=len(steps)) as pacer:
        for step in steps:
            params = store.restore(step).params
            file = folder.chains / f"step{step}_{sampling.trace_name(params)}.npz"
            result = sampling.estimate(params, file, pacer)
            if result is None:
                return
            row = {"step": step, **result, "traces": file.name}
            table = pd.DataFrame([*folder.estimates().to_dict("records"), row])
            write_table(folder.llc_file, table.sort_values("step", kind="stable"))
            pacer.bar.set_postfix_str(f"LLC {result['llc']:.1f} at update {step}", refresh=False)


def _paced(settings: Settings, estimates: int) -> contextlib.AbstractContextManager[Pacer]:
    total = estimates * settings.chain_steps
    return paced("estimate", "step", done=0, total=total, max_block=MAX_BLOCK)
