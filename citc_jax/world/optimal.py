"""The best that any policy can do, and the actions that it never takes."""

import functools
from typing import NamedTuple

import numpy as np

from citc_jax.world.dynamics import after_each_action, tabulate_dynamics
from citc_jax.world.grid import World
from citc_jax.world.indexed import IndexedWorld

TOLERANCE = 1e-6
"""Returns that differ by less than this share are equal: rewards are float32."""


class Optimum(NamedTuple):
    best_return: np.ndarray  # float64 [goal, cell]
    wasteful: np.ndarray  # bool [goal, cell, action]: those that phase 3 forbids


def optimum(world: IndexedWorld, gamma: float, horizon: int) -> Optimum:
    """A gridworld's phase 3 follows shortest paths, whatever γ and the horizon are."""
    solve = _by_shortest_paths if isinstance(world, World) else _by_backups
    return solve(world, gamma, horizon)


@functools.lru_cache(maxsize=16)
def shortest_paths(world: IndexedWorld) -> np.ndarray:
    """float32 [goal, cell]: the fewest steps to a terminal state, or infinity."""
    done, successor = tabulate_dynamics(world).done, _successors(world)
    distance = np.where(done.ravel(), 0, np.inf).astype(np.float32)
    while True:
        shorter = np.minimum(distance, 1 + distance[successor].min(axis=0))
        if np.array_equal(shorter, distance):
            return distance.reshape(done.shape)
        distance = shorter


def _by_shortest_paths(world: IndexedWorld, gamma: float, horizon: int) -> Optimum:
    distance = shortest_paths(world)
    has_way = (distance >= 1) & np.isfinite(distance)
    in_reach = has_way & (distance <= horizon)
    no_nearer = (
        after_each_action(distance, tabulate_dynamics(world).next_cell) >= distance[..., None]
    )
    best_return = in_reach * np.float64(gamma) ** np.where(in_reach, distance - 1, 0)
    return Optimum(best_return, no_nearer & has_way[..., None])


def _by_backups(world: IndexedWorld, gamma: float, horizon: int) -> Optimum:
    rewards, successor = tabulate_dynamics(world).reward, _successors(world)
    reward, value = rewards.reshape(-1, world.num_actions).T.copy(), np.zeros(successor.shape[1])
    for _ in range(horizon):
        action_value = reward + gamma * value[successor]
        value, before = action_value.max(axis=0), value
        if np.array_equal(value, before):
            break
    wasteful = value - action_value > TOLERANCE * np.abs(action_value).max(axis=0)
    return Optimum(value.reshape(rewards.shape[:2]), wasteful.T.reshape(rewards.shape))


def _successors(world: IndexedWorld) -> np.ndarray:
    """[action, state]: where each step leads, with the states in one flat row."""
    next_cell = tabulate_dynamics(world).next_cell
    flat = next_cell + world.num_cells * np.arange(world.num_goals)[:, None, None]
    return flat.reshape(-1, world.num_actions).T.copy()
