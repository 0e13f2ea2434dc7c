"""The best that any policy can do."""

import functools

import numpy as np

from citc_jax.world.dynamics import tabulate_dynamics
from citc_jax.world.grid import World
from citc_jax.world.indexed import IndexedWorld


def best_return(world: IndexedWorld, gamma: float, horizon: int) -> np.ndarray:
    """float64 [goal, cell]: that of the best policy that sees the state and the time left."""
    return (_by_shortest_paths if pays_by_distance(world) else _by_backups)(world, gamma, horizon)


def pays_by_distance(world: IndexedWorld) -> bool:
    """Whether a return is set by the length of the path to the cheese, with no luck."""
    return isinstance(world, World) and tabulate_dynamics(world).is_certain


@functools.lru_cache(maxsize=16)
def shortest_paths(world: IndexedWorld) -> np.ndarray:
    """float32 [goal, cell]: the fewest steps that can lead to a terminal state, or infinity."""
    done, successor = tabulate_dynamics(world).done, _successors(world)
    distance = np.where(done.ravel(), 0, np.inf).astype(np.float32)
    while True:
        shorter = np.minimum(distance, 1 + distance[successor].min(axis=(0, 1)))
        if np.array_equal(shorter, distance):
            return distance.reshape(done.shape)
        distance = shorter


def _by_shortest_paths(world: IndexedWorld, gamma: float, horizon: int) -> np.ndarray:
    distance = shortest_paths(world)
    in_reach = (distance >= 1) & (distance <= horizon)
    return in_reach * np.float64(gamma) ** np.where(in_reach, distance - 1, 0)


def _by_backups(world: IndexedWorld, gamma: float, horizon: int) -> np.ndarray:
    dynamics, successor = tabulate_dynamics(world), _successors(world)
    reward, chance = _states_last(dynamics.reward), _states_last(dynamics.chance)
    value = np.zeros(dynamics.done.size)
    for _ in range(horizon):
        ahead = np.einsum("oas,oas->as", chance, value[successor])
        value, before = (reward + gamma * ahead).max(axis=0), value
        if np.array_equal(value, before):
            break
    return value.reshape(dynamics.done.shape)


def _successors(world: IndexedWorld) -> np.ndarray:
    """[outcome, action, state]: where each step leads, with the states in one flat row."""
    first_of_goal = world.num_cells * np.arange(world.num_goals)
    return _states_last(tabulate_dynamics(world).next_cell + first_of_goal[:, None, None, None])


def _states_last(table: np.ndarray) -> np.ndarray:
    return table.reshape(-1, *table.shape[2:]).T.copy()
