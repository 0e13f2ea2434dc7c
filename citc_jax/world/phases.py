"""Distances from a policy to the phases of section 3.4.1, and the labels they give."""

import functools
from collections.abc import Mapping
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.world.dynamics import after_each_action, tabulate_dynamics
from citc_jax.world.grid import DOWN, LEFT, NUM_ACTIONS, RIGHT, UP, World

PHASES = ("1", "2b", "3")
"""The phases that label a policy, in the order that training meets them."""
DELTA = 0.15
"""A phase holds when the distance to it is under this."""


@functools.cache
def counted_pairs(world: World) -> dict[str, np.ndarray]:
    """For each phase, bool [goal, cell, action]: the pairs that its distance is taken over.

    These are all the pairs of non-terminal states for phase 1, and the forbidden ones otherwise.
    """
    next_cell, _, distance = tabulate_dynamics(world)
    row, column = np.divmod(world.positions, world.size)
    goal_row, goal_column = row[:, None], column[:, None]

    leaves_corner = next_cell == np.arange(world.num_cells)[:, None]  # Walks into a wall.
    leaves_corner[..., [DOWN, RIGHT]] = True
    misses_goal = np.zeros_like(leaves_corner)
    misses_goal[..., LEFT] = (column == goal_column) & (row > goal_row)
    misses_goal[..., UP] = (row == goal_row) & (column > goal_column)
    pairs = {
        "1": np.ones_like(leaves_corner),
        "2a": leaves_corner,
        "2b": leaves_corner | misses_goal,
        "3": after_each_action(distance, next_cell) >= distance[..., None],
    }
    return {phase: mask & (distance > 0)[..., None] for phase, mask in pairs.items()}


def phase_distances(world: World, policy: jax.Array) -> dict[str, jax.Array]:
    """The root mean square distance to each phase, under the keys `distance_1` to `distance_3`.

    `policy` [goal, cell, action] holds the probabilities with no previous action.
    """
    chex.assert_shape(policy, (world.num_cells, world.num_cells, NUM_ACTIONS))
    up_or_left = np.isin(np.arange(NUM_ACTIONS), [UP, LEFT]) / 2
    distances = {}
    for phase, counted in counted_pairs(world).items():
        error = policy - up_or_left if phase == "1" else policy
        squares = jnp.where(counted, error**2, 0).sum(axis=1)  # Two short sums round less.
        distances[f"distance_{phase}"] = jnp.sqrt(squares.sum() / counted.sum())
    return distances


def label_phases(
    distances: Mapping[str, Any], *, delta: float = DELTA, started: bool = False
) -> np.ndarray:
    """Labels consecutive policies of one run, given an array of each of their distances.

    The label is the latest phase that holds, else `0` before any has held, else `between`.
    `started` says that one held before the first of these policies.
    """
    holds = [np.asarray(distances[f"distance_{phase}"]) < delta for phase in PHASES]
    any_held = started | np.logical_or.accumulate(np.any(holds, axis=0))
    return np.select(holds[::-1], PHASES[::-1], np.where(any_held, "between", "0"))
