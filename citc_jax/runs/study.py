"""Chains at checkpoints of a run, with their figures kept in one of its tables."""

import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.runs.checkpoints import Checkpoints
from citc_jax.runs.folder import RunFolder, made_with, write_table
from citc_jax.runs.parts import WHOLE
from citc_jax.runs.reopen import open_checkpoints
from citc_jax.runs.sampling import Sampling, Site
from citc_jax.runs.schedule import check_choice, phase_steps, scheduled_steps
from citc_jax.runs.settings import Settings
from citc_jax.runs.traces import paced_chains, sample_sites
from citc_jax.slt.chains import Traces

log = logging.getLogger(__name__)

Choice = str | Sequence[int]
"""`phases` for two checkpoints in each phase, `all`, or a list of steps."""
Measure = Callable[[Sampling, Site, Traces], list[dict[str, Any]]]


def study(
    folder: RunFolder,
    file: Path,
    sampling: Sampling,
    checkpoints: Choice,
    parts: Sequence[str] | None = None,
    measure: Measure = Sampling.rows,
) -> pd.DataFrame:
    """The rows of `file` for each checkpoint and part, after making those that are missing.

    Without `parts`, chains move all the weights, and rows name no part.
    """
    settings = sampling.settings

    def own_rows() -> tuple[pd.DataFrame, list[tuple[int, str]]]:
        table = folder.estimates(file)
        table = table[made_with(table, sampling.values)]
        return table, list(zip(table["step"], table.get("part", [WHOLE] * len(table)), strict=True))

    with folder.lock():
        store = open_checkpoints(folder, settings)
        steps = chosen_steps(folder, store, settings, checkpoints)
        wanted, (_, finished) = list(itertools.product(steps, parts or [WHOLE])), own_rows()
        if left := [pair for pair in wanted if pair not in finished]:
            log.info("estimating the LLC at updates %s", ", ".join(map(str, dict(left))))
            sites = (
                (f"step{n}_", sampling.site(store.restore(n).params, part)) for n, part in left
            )
            with paced_chains(sampling, len(left)) as pacer:
                sampled = sample_sites(sampling, sites, folder.chains, pacer)
                for (step, part), (site, chains, traces) in zip(left, sampled, strict=False):
                    assert chains.file
                    place = {"step": step} | ({"part": part} if parts else {})
                    rows = measure(sampling, site, traces)
                    _append(folder, file, [place | r | {"traces": chains.file.name} for r in rows])
                    latest = f"LLC {rows[0]['llc']:.1f} at update {step}"
                    pacer.bar.set_postfix_str(latest, refresh=False)
        table, pairs = own_rows()
    return table.loc[[pair in wanted for pair in pairs]].reset_index(drop=True)


def chosen_steps(
    folder: RunFolder, store: Checkpoints, settings: Settings, choice: Choice
) -> list[int]:
    store.resolve(None)
    if not isinstance(choice, str):
        return sorted({store.resolve(step) for step in choice})
    check_choice(choice)
    kept = [step for step in store.steps() if store.is_kept(step)]
    if choice == "all":
        return kept
    return phase_steps(folder.metrics(), sorted(set(kept) & set(scheduled_steps(settings))))


def _append(folder: RunFolder, file: Path, rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame([*folder.estimates(file).to_dict("records"), *rows])
    write_table(file, table.sort_values("step", kind="stable"))
