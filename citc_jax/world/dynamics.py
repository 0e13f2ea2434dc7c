"""The step function in tabular form."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.world.indexed import IndexedWorld


class Dynamics(NamedTuple):
    next_cell: np.ndarray  # int32 [goal, cell, action]
    reward: np.ndarray  # float32 [goal, cell, action]
    done: np.ndarray  # bool [goal, cell]


@functools.lru_cache(maxsize=16)
def tabulate_dynamics(world: IndexedWorld) -> Dynamics:
    """Tries every action in every state. The result is a constant, even under `jit`."""
    with jax.core.eval_context():
        return jax.device_get(_step_everywhere(world))


def after_each_action(values: np.ndarray, next_cell: np.ndarray) -> np.ndarray:
    """[goal, cell, action]: `values` [goal, cell] at the state that each action leads to."""
    return np.take_along_axis(values[:, :, None], next_cell, axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _step_everywhere(world: IndexedWorld) -> Dynamics:
    step = jax.vmap(jax.vmap(world.step, (None, 0)), (0, None))
    states = world.states_of(jnp.arange(world.num_goals))
    moved, reward = step(states, jnp.arange(world.num_actions))
    flat = Dynamics(world.locate(moved)[1], reward, states.done)  # type: ignore[arg-type]
    return jax.tree.map(lambda x: x.reshape(world.num_goals, world.num_cells, *x.shape[1:]), flat)
