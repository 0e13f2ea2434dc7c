"""Chains at checkpoints of a run, with their figures kept in one of its tables."""

import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.config.settings import Settings
from citc_jax.estimation.estimator import ChainSetup, LLCEstimator
from citc_jax.estimation.network_parts import WHOLE
from citc_jax.estimation.saved_chains import ChainStore, paced_chains
from citc_jax.pacing import Pacer
from citc_jax.runtime.opening import open_checkpoints
from citc_jax.store.checkpoints import Checkpoints
from citc_jax.store.folder import RunFolder, made_with, write_table
from citc_jax.training.schedule import check_choice, phase_steps, scheduled_steps, staircase_steps

log = logging.getLogger(__name__)

Choice = str | Sequence[int]
"""`phases` for two checkpoints in each phase, `staircase` for twelve, `all`, or a list of steps."""
Rows = list[dict[str, Any]]
Measure = Callable[[LLCEstimator, ChainSetup, Path | None, str, Pacer], Rows]
"""Runs a site's chains, in a folder and with a prefix for their files. `traces` is a whole path."""


def measure_llc(
    sampling: LLCEstimator, site: ChainSetup, directory: Path | None, prefix: str, pacer: Pacer
) -> Rows:
    store = ChainStore(sampling, site.identity, directory, prefix)
    return [sampling.row(store.finish(site.chains, pacer)) | {"traces": store.file}]


def study(
    folder: RunFolder,
    file: Path,
    sampling: LLCEstimator,
    checkpoints: Choice,
    parts: Sequence[str] | None = None,
    measure: Measure = measure_llc,
    nbetas: Sequence[float] = (),
    each_phase: int = 2,
) -> pd.DataFrame:
    """The rows of `file` for each checkpoint and part, after making those that are missing.

    Without `parts`, chains move all the weights, and rows name no part. `nbetas` are those that
    `measure` gives a row for, if not just the setting's.
    """
    settings, wanted_nbetas = sampling.settings, set(nbetas or [sampling.values["nbeta"]])
    others = {name: value for name, value in sampling.values.items() if name != "nbeta"}

    def own_rows() -> tuple[pd.DataFrame, list[tuple[int, str]]]:
        table = folder.estimates(file)
        table = table[made_with(table, others) & table["nbeta"].isin(wanted_nbetas)]
        return table, list(zip(table["step"], table.get("part", [WHOLE] * len(table)), strict=True))

    with folder.lock():
        store = open_checkpoints(folder, settings)
        steps = chosen_steps(folder, store, settings, checkpoints, each_phase)
        wanted, (table, pairs) = list(itertools.product(steps, parts or [WHOLE])), own_rows()
        finished = {(*pair, nbeta) for pair, nbeta in zip(pairs, table["nbeta"], strict=True)}
        if left := [p for p in wanted if any((*p, x) not in finished for x in wanted_nbetas)]:
            log.info("estimating the LLC at updates %s", ", ".join(map(str, dict(left))))
            with paced_chains(sampling, None if nbetas else len(left)) as pacer:
                for step, part in left:
                    site = sampling.site(store.restore(step).params, part)
                    rows = measure(sampling, site, folder.chains, f"step{step}_", pacer)
                    place = {"step": step} | ({"part": part} if parts else {})
                    new = [row for row in rows if (step, part, row["nbeta"]) not in finished]
                    _append(folder, file, [place | r | {"traces": r["traces"].name} for r in new])
                    latest = f"LLC {rows[-1]['llc']:.3g} at update {step}"
                    pacer.bar.set_postfix_str(latest, refresh=False)
        table, pairs = own_rows()
    table = table.loc[[pair in wanted for pair in pairs]]
    return table.sort_values(["step", "nbeta"], kind="stable", ignore_index=True)


def chosen_steps(
    folder: RunFolder, store: Checkpoints, settings: Settings, choice: Choice, each_phase: int = 2
) -> list[int]:
    """With `each_phase` at 1, `phases` keeps only the later of each phase's two."""
    store.resolve(None)
    if not isinstance(choice, str):
        return sorted({store.resolve(step) for step in choice})
    check_choice(choice)
    kept = [step for step in store.steps() if store.is_kept(step)]
    if choice == "all":
        return kept
    metrics, candidates = folder.metrics(), sorted(set(kept) & set(scheduled_steps(settings)))
    if choice == "staircase":
        return staircase_steps(metrics, candidates)
    steps = phase_steps(metrics, candidates)
    if each_phase == 1:
        return metrics.set_index("step")["phase"][steps].drop_duplicates(keep="last").index.tolist()
    return steps


def _append(folder: RunFolder, file: Path, rows: Rows) -> None:
    table = pd.DataFrame([*folder.estimates(file).to_dict("records"), *rows])
    write_table(file, table.sort_values("step", kind="stable"))
