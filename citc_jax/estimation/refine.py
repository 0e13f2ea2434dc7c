"""Weight-refined LLCs, and their susceptibilities (appendix A)."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from citc_jax.errors import UserError
from citc_jax.estimation.estimator import ChainSetup, LLCEstimator
from citc_jax.estimation.loop import Choice, Rows, study
from citc_jax.estimation.network_parts import WHOLE, expand_parts
from citc_jax.estimation.saved_chains import ChainStore
from citc_jax.pacing import Pacer
from citc_jax.runtime.backend import shapes_of
from citc_jax.runtime.build import room_of
from citc_jax.slt.evidence import Evidence
from citc_jax.slt.susceptibility import susceptibility
from citc_jax.slt.target import Draw, Target
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.world.grid import World

Parts = str | Sequence[str]


def refine(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    parts: Parts = "blocks",
    preset: str | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """The LLC of each part of the network, with the other weights held at the checkpoint's."""
    folder = RunFolder(run_dir)
    sampling = LLCEstimator(folder.settings(preset, **changes))
    return study(folder, folder.refined_file, sampling, checkpoints, _expand(sampling, parts))


def susceptibilities(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    parts: Parts = WHOLE,
    preset: str | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """The derivative of each part's LLC in α, in γ and in each goal's weight."""
    folder = RunFolder(run_dir)
    settings = folder.settings(preset, **{"protocol": "exact"} | changes)
    if settings.protocol != "exact":
        raise UserError(
            "susceptibilities need protocol=exact: published chains do not sample the regret's "
            "posterior"
        )
    if (played := settings.played()).world or played.starts or played.wall_density:
        raise UserError("susceptibilities need a fixed grid, with its usual starts")
    sampling, file = LLCEstimator(settings, slopes=True), folder.susceptibilities_file
    return study(folder, file, sampling, checkpoints, _expand(sampling, parts), _responses)


def _expand(sampling: LLCEstimator, parts: Parts) -> list[str]:
    names = [parts] if isinstance(parts, str) else parts
    if not names:
        raise UserError("parts must name at least one part")
    return expand_parts(shapes_of(sampling.settings), names)


def _responses(
    sampling: LLCEstimator, site: ChainSetup, directory: Path | None, prefix: str, pacer: Pacer
) -> Rows:
    store = ChainStore(sampling, site.identity, directory, prefix)
    chains, target = store.finish(site.chains, pacer), site.chains.walk.ensemble.target
    at_centre = jax.device_get(_draw_at_centre(sampling.layout.place(target)))
    table = perturbations(room_of(sampling.settings.played()), chains.evidence(), at_centre)
    row = sampling.row(chains) | {"traces": store.file}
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
