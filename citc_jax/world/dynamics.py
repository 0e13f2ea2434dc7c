"""The step function in tabular form, and the shortest paths that follow from it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.world.grid import NUM_ACTIONS, World


class Dynamics(NamedTuple):
    next_cell: np.ndarray  # int32 [goal, cell, action]
    reward: np.ndarray  # float32 [goal, cell, action]
    distance: np.ndarray  # float32 [goal, cell]: the fewest steps to the cheese


@functools.cache
def tabulate_dynamics(world: World) -> Dynamics:
    """Tries every action in every state. The result is a constant, even under `jit`."""
    with jax.core.eval_context():
        next_cell, reward = map(np.asarray, _step_everywhere(world))
    distance = np.where(np.eye(world.num_cells), 0, np.inf).astype(np.float32)
    while True:
        shorter = np.minimum(distance, 1 + after_each_action(distance, next_cell).min(axis=-1))
        if np.array_equal(shorter, distance):
            return Dynamics(next_cell, reward, distance)
        distance = shorter


def after_each_action(values: np.ndarray, next_cell: np.ndarray) -> np.ndarray:
    """[goal, cell, action]: `values` [goal, cell] at the state that each action leads to."""
    return np.take_along_axis(values[:, :, None], next_cell, axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _step_everywhere(world: World) -> tuple[jax.Array, jax.Array]:
    step = jax.vmap(jax.vmap(world.step, (None, 0)), (0, None))
    moved, reward = step(world.states_of(jnp.arange(world.num_cells)), jnp.arange(NUM_ACTIONS))
    shape = (world.num_cells, world.num_cells, NUM_ACTIONS)
    return world.cell_at(moved.mouse).reshape(shape), reward.reshape(shape)
