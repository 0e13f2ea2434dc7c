"""Policies as fields of arrows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from citc_jax.analysis.hints import sweeping
from citc_jax.analysis.plots import Missing, Plot
from citc_jax.analysis.reading import Run
from citc_jax.analysis.results import Results, stack
from citc_jax.analysis.style import CHEESE_COLOUR, new_figure, panel_title
from citc_jax.world.grid import CORNER, DOWN, LEFT, RIGHT, UP, World
from citc_jax.world.phases import PHASES


def policy_plots(results: Results) -> Iterator[Plot | Missing]:
    run = results.ranked()[0]
    policies, world = typical_policies(run), World(run.settings.grid_size)
    if not policies:
        yield Missing(f"{run.name} has no policy files.", sweeping(results, stages="train"))
        return
    goals = [CORNER, middle_cell(world), world.num_cells - 1]
    figure = new_figure(f"First moves: {run.title}", height=9)
    grid, tables = figure.add_gridspec(len(goals), len(policies)), []
    for column, (step, policy) in enumerate(policies.items()):
        for row, goal in enumerate(goals):
            axes = figure.add_subplot(grid[row, column])
            tables.append((run, draw_arrows(axes, world, policy, goal).assign(step=step)))
            if row == 0:
                panel_title(axes, step_name(run, step))
    caption = (
        "The arrows of figure 1, for three places of the cheese. Each is the mean first move from "
        "its cell, at the checkpoint nearest to the phase."
    )
    yield Plot(figure, stack(tables), caption)


def typical_policies(run: Run) -> dict[int, np.ndarray]:
    """By step, the policy nearest to each phase that was reached, or else the first and last."""
    rows = run.policy_rows()
    distances = (rows[f"distance_{phase}"][rows["phase"] == phase] for phase in PHASES)
    steps: list[Any] = [distance.idxmin() for distance in distances if len(distance)]
    chosen = sorted({int(step) for step in steps or [*rows.index[:1], *rows.index[-1:]]})
    return {step: policy for step in chosen if (policy := run.policy(step)) is not None}


def step_name(run: Run, step: int) -> str:
    phase = run.metrics["phase"][run.metrics["step"] == step].item()
    return f"phase {phase}, " * (phase in PHASES) + f"update {step:,}"


def middle_cell(world: World) -> int:
    side = world.size - 2
    return (side - 1) // 2 * (side + 1)


def draw_arrows(axes: Axes, world: World, policy: np.ndarray, goal: int) -> pd.DataFrame:
    """Draws the mean first move from each cell of `policy` [goal, cell, action], and returns it.

    As in the paper, an arrow is as long as the move's 1-norm.
    """
    cells = np.argwhere(~world.walls)
    moves = np.delete(policy[goal], goal, axis=0)
    row, column = np.delete(cells, goal, axis=0).T
    across, down = moves[:, RIGHT] - moves[:, LEFT], moves[:, DOWN] - moves[:, UP]
    stretch = (abs(across) + abs(down)) / np.hypot(across, down).clip(min=1e-9)
    axes.quiver(
        column,
        row,
        across * stretch,
        down * stretch,
        angles="xy",
        scale_units="xy",
        scale=1.3,
        pivot="middle",
        width=0.07 / max(world.size - 3, 3),
    )
    axes.plot(*cells[goal, ::-1], "o", color=CHEESE_COLOUR, markersize=min(11, 110 / cells.max()))
    low, high = cells.min() - 0.6, cells.max() + 0.6
    axes.set(xlim=(low, high), ylim=(high, low), xticks=[], yticks=[], aspect="equal")
    places = {"cheese_row": cells[goal, 0], "cheese_column": cells[goal, 1]}
    chances = {"up": UP, "left": LEFT, "down": DOWN, "right": RIGHT}
    return pd.DataFrame(
        places | {"row": row, "column": column} | {k: moves[:, a] for k, a in chances.items()}
    )
