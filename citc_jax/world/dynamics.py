"""A world's transitions in tabular form."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.world.indexed import IndexedWorld


class Dynamics(NamedTuple):
    next_cell: np.ndarray  # int32 [goal, cell, action, outcome]
    chance: np.ndarray  # float32 [goal, cell, action, outcome]
    reward: np.ndarray  # float32 [goal, cell, action]: the mean over the outcomes
    done: np.ndarray  # bool [goal, cell]

    @property
    def is_certain(self) -> bool:
        return self.chance.shape[-1] == 1


@functools.lru_cache(maxsize=16)
def tabulate_dynamics(world: IndexedWorld) -> Dynamics:
    """Tries every action in every state. The result is a constant, even under `jit`."""
    with jax.core.eval_context():
        return jax.device_get(_step_everywhere(world))


def after_each_action(values: np.ndarray, dynamics: Dynamics) -> np.ndarray:
    """[goal, cell, action]: `values` [goal, cell] where each action of a certain world leads."""
    return np.take_along_axis(values[:, :, None], dynamics.next_cell.squeeze(-1), axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _step_everywhere(world: IndexedWorld) -> Dynamics:
    outcomes = jax.vmap(jax.vmap(world.outcomes, (None, 0)), (0, None))
    states = world.states_of(jnp.arange(world.num_goals))
    moved, reward, chance = outcomes(states, jnp.arange(world.num_actions))
    flat: Any = (world.locate(moved)[1], chance, (chance * reward).sum(axis=-1), states.done)
    return Dynamics(*(x.reshape(world.num_goals, world.num_cells, *x.shape[1:]) for x in flat))
