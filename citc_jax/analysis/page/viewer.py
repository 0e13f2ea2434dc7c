"""The data behind the report's policy viewer, which `viewer.js` draws."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from citc_jax.analysis.figures.gallery import spread_over_conditions, thinned
from citc_jax.analysis.reading import Run
from citc_jax.analysis.results import Results
from citc_jax.world.grid import NUM_ACTIONS

MAX_RUNS = 3
MAX_BYTES = 3_500_000
"""Of one run's policies, before compression. A run at the paper's size fits whole."""
MIN_FRAMES, MAX_FRAMES = 24, 200
"""Places of the cheese are dropped before checkpoints fall under the first of these."""


def viewer_data(results: Results) -> list[dict[str, Any]]:
    """The runs that show the most, from different conditions where there are several."""
    runs = [run for run in results.ranked() if run.folder.policies.is_dir()]
    return [data for run in spread_over_conditions(runs, MAX_RUNS) if (data := _run_data(run))]


def plan(side: int, checkpoints: int) -> tuple[np.ndarray, np.ndarray]:
    """Which checkpoints, and which places for the cheese, fit in `MAX_BYTES`.

    The places are a lattice that includes the room's corners, numbered row by row.
    """
    fit = MAX_BYTES // (side**2 * NUM_ACTIONS)  # pairs of a checkpoint and a goal
    frames = min(checkpoints, max(fit // side**2, MIN_FRAMES), MAX_FRAMES)
    lines = _evenly(side, min(side, math.isqrt(fit // frames)))
    return _evenly(checkpoints, frames), (lines[:, None] * side + lines).ravel()


def _evenly(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, count).round().astype(int)


def _run_data(run: Run) -> dict[str, Any] | None:
    side, rows = run.settings.task.grid_size - 2, run.policy_rows()
    if rows.empty or not (scenes := run.scenes):
        return None
    frames, lattice = plan(side, len(rows))
    goals = list(dict.fromkeys(scenes.nearest(np.add(divmod(at, side), 1)) for at in lattice))
    places, percents = (scenes.squares - 1) @ [side, 1], {}
    for step in rows.index[frames]:
        if (policy := run.policy(step)) is not None:
            percents[step] = np.zeros((len(goals), side**2, NUM_ACTIONS), np.uint8)
            percents[step][:, places] = (100 * policy[goals]).round()
    if not percents:
        return None
    packed = zlib.compress(np.stack(list(percents.values())).tobytes())
    shown = rows.loc[list(percents), ["regret", "phase"]]
    return {
        "title": f"{run.name} ({run.title})",
        "side": side,
        "goals": places[scenes.cheese[goals]].tolist(),
        "walls": [np.flatnonzero(scenes.walls[goal, 1:-1, 1:-1]).tolist() for goal in goals],
        "everywhere": len(goals) == len(places),
        "mazes": run.settings.task.wall_density > 0,
        "frames": shown.reset_index().to_dict("records"),
        "curve": thinned(run.metrics)[["step", "regret", "phase"]].round(4).to_numpy().tolist(),
        "percents": base64.b64encode(packed).decode(),  # [frame, goal, place, action]
    }
