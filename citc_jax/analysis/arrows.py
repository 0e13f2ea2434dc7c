"""A policy as a field of arrows, for one place of the cheese."""

import numpy as np
from matplotlib.axes import Axes

from citc_jax.world.grid import DOWN, LEFT, RIGHT, UP


def draw_arrows(axes: Axes, policy: np.ndarray, cells: np.ndarray) -> None:
    """The mean first move from each cell, with the cheese near the middle.

    `policy` is [goal, cell, action], and `cells` [cell, 2] holds each cell's row and column.
    """
    goal = np.abs(cells - cells.mean(axis=0)).sum(axis=1).argmin()
    moves = np.delete(policy[goal].astype(float), goal, axis=0)
    row, column = np.delete(cells, goal, axis=0).T
    across, down = moves[:, RIGHT] - moves[:, LEFT], moves[:, DOWN] - moves[:, UP]
    width = 0.07 / np.ptp(cells[:, 0] + 0.0).clip(min=3)
    axes.quiver(
        column,
        row,
        across,
        down,
        angles="xy",
        scale_units="xy",
        scale=1.25,
        pivot="middle",
        width=width,
    )
    axes.plot(*cells[goal, ::-1], "o", color="#E69F00", markersize=min(11, 110 / cells.max()))
    low, high = cells.min() - 0.6, cells.max() + 0.6
    axes.set(xlim=(low, high), ylim=(high, low), xticks=[], yticks=[], aspect="equal")
