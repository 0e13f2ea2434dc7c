"""Distances from a policy to the phases of section 3.4.1, and the labels they give."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.world.dynamics import after_each_action, tabulate_dynamics
from citc_jax.world.grid import DOWN, LEFT, NUM_ACTIONS, RIGHT, UP, World
from citc_jax.world.indexed import IndexedWorld
from citc_jax.world.optimal import shortest_paths
from citc_jax.world.task import Task

PHASES = ("1", "2b", "3")
"""The phases that label a policy, in the order that training meets them."""
BEFORE, BETWEEN = "0", "between"
LABELS = (BEFORE, *PHASES, BETWEEN)
DELTA = 0.15
"""A phase holds when the distance to it is under this."""
DISTANCES = ("distance_1", "distance_2a", "distance_2b", "distance_3")
UNIFORM_DISTANCE = 0.25
"""From a uniformly random policy to every phase."""
ROUNDING = 1e-6
"""Returns that differ by less than this share are equal: rewards are float32."""


def corner_moves(world: IndexedWorld) -> tuple[int, int] | None:
    """The vertical and the horizontal move towards the favoured goal, in an empty room's corner.

    In any other world there are none, and only phase 3 has a meaning.
    """
    if type(world) is not World:
        return None
    low, high = world.squares.min(axis=0), world.squares.max(axis=0)
    favoured = world.squares[world.favoured_cell]
    is_room = np.prod(high - low + 1) == world.num_cells and (high > low).all()
    if not (is_room and ((favoured == low) | (favoured == high)).all()):
        return None
    return (UP if favoured[0] == low[0] else DOWN), (LEFT if favoured[1] == low[1] else RIGHT)


@functools.lru_cache(maxsize=16)
def corner_pairs(world: IndexedWorld) -> dict[str, np.ndarray]:
    """For each phase, bool [goal, cell, action]: the pairs that its distance is taken over.

    These are all the pairs of non-terminal states for phase 1, and the forbidden ones otherwise.
    An action is judged by the move that it intends, whatever the slip.
    """
    if not (isinstance(world, World) and (moves := corner_moves(world))):
        return {}
    vertical, horizontal = moves
    intended = dataclasses.replace(world, slip=0.0)
    dynamics, steps_left = tabulate_dynamics(intended), shortest_paths(intended)
    row, column = np.abs(world.squares - world.squares[world.favoured_cell]).T
    goal_row, goal_column = row[:, None], column[:, None]

    hits_wall = dynamics.next_cell[..., 0] == np.arange(world.num_cells)[:, None]
    leaves_corner = hits_wall | ~np.isin(np.arange(NUM_ACTIONS), moves)
    misses_goal = np.zeros_like(leaves_corner)
    misses_goal[..., horizontal] = (column == goal_column) & (row > goal_row)
    misses_goal[..., vertical] = (row == goal_row) & (column > goal_column)
    pairs = {
        "1": np.ones_like(hits_wall),
        "2a": leaves_corner,
        "2b": leaves_corner | misses_goal,
        "3": after_each_action(steps_left, dynamics) >= steps_left[..., None],
    }
    return {phase: mask & ~dynamics.done[..., None] for phase, mask in pairs.items()}


def corner_distances(world: IndexedWorld, policy: jax.Array) -> dict[str, jax.Array]:
    """The root mean square `DISTANCES` in the paper's room.

    `policy` [goal, cell, action] holds the probabilities with no previous action.
    """
    to_corner = np.isin(np.arange(NUM_ACTIONS), corner_moves(world) or ()) / 2
    distances = {}
    for phase, counted in corner_pairs(world).items():
        chex.assert_equal_shape([policy, counted])
        error = policy - to_corner if phase == "1" else policy
        squares = jnp.where(counted, error**2, 0).sum(axis=1)  # Two short sums round less.
        distances[f"distance_{phase}"] = jnp.sqrt(squares.sum() / jnp.maximum(counted.sum(), 1))
    return distances


def phase_distances(
    task: Task, policy: jax.Array, regret: jax.Array, random_regret: jax.Array
) -> dict[str, jax.Array]:
    """`corner_distances`, or in any other world the distance to phase 3 alone, and else NaN.

    That one goes by the regret as a share of a random walk's. States that the policy never visits
    then do not count, and nor do mistakes that cost next to nothing.
    """
    if corner_moves(task.world):
        return corner_distances(task.world, policy)
    has_mistakes = random_regret > ROUNDING * jnp.abs(task.best_return).max()
    share = jnp.where(has_mistakes, jnp.maximum(regret, 0) / random_regret, 0)
    distance = UNIFORM_DISTANCE * share ** (1 / 6)
    return dict.fromkeys(DISTANCES, jnp.float32(jnp.nan)) | {"distance_3": distance}


def measured_phases(distances: Any) -> tuple[str, ...]:
    """Those of `PHASES` that have a meaning in a run, given an array of each of its distances."""
    return PHASES[-1:] if np.isnan(distances["distance_1"]).all() else PHASES


def label_phases(
    distances: Mapping[str, Any], *, delta: float = DELTA, started: bool = False
) -> np.ndarray:
    """Labels consecutive policies of one run, given an array of each of their distances.

    The label is the latest phase that holds, else `0` before any has held, else `between`.
    `started` says that one held before the first of these policies.
    """
    holds = [np.asarray(distances[f"distance_{phase}"]) < delta for phase in PHASES]
    any_held = started | np.logical_or.accumulate(np.any(holds, axis=0))
    return np.select(holds[::-1], PHASES[::-1], np.where(any_held, BETWEEN, BEFORE))
