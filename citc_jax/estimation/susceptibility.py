"""How the LLC responds to a change in the task (appendix A)."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from citc_jax.errors import UserError
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Work
from citc_jax.estimation.network_parts import WHOLE
from citc_jax.estimation.refine import Parts, part_jobs
from citc_jax.estimation.sources import RunSource
from citc_jax.runtime.backend import entry_point
from citc_jax.slt.evidence import Evidence
from citc_jax.slt.susceptibility import susceptibility
from citc_jax.slt.target import Draw, Target
from citc_jax.store.estimates import Row
from citc_jax.store.files import PathLike
from citc_jax.training.schedule import Choice
from citc_jax.world.grid import World


@entry_point
def susceptibilities(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    parts: Parts = WHOLE,
    preset: str | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """The derivative of each part's LLC in α, in γ and in each goal's weight."""
    source = RunSource.open(run_dir, checkpoints, preset, {"protocol": "exact"} | changes)
    if source.settings.estimation.protocol != "exact":
        raise UserError(
            "susceptibilities need protocol=exact: published chains do not sample the regret's "
            "posterior"
        )
    if (played := source.settings.played).world or played.starts or played.wall_density:
        raise UserError("susceptibilities need a fixed grid, with its usual starts")
    jobs = part_jobs(LLCEstimator(source.settings, slopes=True), parts)
    return source.measure("susceptibilities", [job._replace(measure=_responses) for job in jobs])


def _responses(work: Work) -> list[Row]:
    (chains, row), estimator = work.finish(), work.estimator
    at_centre = jax.device_get(_draw_at_centre(estimator.layout.place(chains.walk.ensemble.target)))
    assert isinstance(estimator.task.world, World)
    table = perturbations(estimator.task.world, chains.evidence(), at_centre)
    return [{str(k): v for k, v in own.items()} | row for own in table.to_dict("records")]


@jax.jit
def _draw_at_centre(target: Target) -> Draw:
    return target.exact_draw(target.origin)


def perturbations(world: World, evidence: Evidence, at_centre: Mapping[str, Any]) -> pd.DataFrame:
    """dλ/dh for α, γ and each goal g, whose h makes the start distribution (1 − h) Λ + h Λ_g."""

    def rise(name: str) -> np.ndarray:
        return evidence.kept(evidence.traces[name]) - at_centre[name]

    excess, by_goal = rise("loss"), rise("goal_regrets")
    alpha = by_goal.mean(axis=2) - by_goal[..., world.favoured_cell]
    slopes = np.dstack([alpha, rise("gamma_slope"), by_goal - excess[..., None]])
    found = susceptibility(excess, slopes, evidence.scale.nbeta)
    cells = world.squares
    return pd.DataFrame(
        {
            "perturbation": ["alpha", "gamma", *["goal"] * len(cells)],
            "goal_row": [None, None, *cells[:, 0]],
            "goal_column": [None, None, *cells[:, 1]],
            "susceptibility": found.value,
            "susceptibility_stderr": found.stderr,
            "direct": found.direct,
            "response": found.response,
        }
    )
