"""Cheese in the corner (section 3.2.1): the only statement of the dynamics."""

from dataclasses import dataclass
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

UP, LEFT, DOWN, RIGHT = range(4)
NUM_ACTIONS = 4
NO_ACTION = NUM_ACTIONS
"""The previous action on an episode's first step."""
CORNER = 0
"""The index of the top-left cell."""


class State(NamedTuple):
    """Where things are. A position is `row * size + column`, walls included."""

    mouse: jax.Array  # int32 []
    cheese: jax.Array  # int32 []

    @property
    def done(self) -> jax.Array:
        return self.mouse == self.cheese


@dataclass(frozen=True)
class World:
    """A square room of `size` × `size` squares, of which the border is wall.

    The open squares are its *cells*, numbered row by row. Tables over states have the axes
    [goal, cell]: the cheese's cell, then the mouse's. Their diagonal holds the terminal states.
    """

    size: int

    @property
    def walls(self) -> np.ndarray:
        """bool [size, size]."""
        return np.pad(np.zeros((self.size - 2,) * 2, bool), 1, constant_values=True)

    @property
    def positions(self) -> np.ndarray:
        """int32 [cell]: the position of each cell."""
        return np.flatnonzero(~self.walls).astype(np.int32)

    @property
    def num_cells(self) -> int:
        return len(self.positions)

    def step(self, state: State, action: jax.Array) -> tuple[State, jax.Array]:
        """The next state and the reward: 1 on reaching the cheese. Terminal states absorb."""
        chex.assert_rank([state.mouse, state.cheese, action], 0)
        target = state.mouse + _lookup(np.array([-self.size, -1, self.size, 1]), action)
        stays = state.done | _lookup(self.walls.ravel(), target)
        moved = state._replace(mouse=jnp.where(stays, state.mouse, target))
        return moved, (moved.done & ~state.done).astype(jnp.float32)

    def observe(self, state: State) -> jax.Array:
        """float32 [size, size, 3], with the channels wall, mouse and cheese."""
        chex.assert_rank([state.mouse, state.cheese], 0)
        squares = jnp.arange(self.size**2).reshape(self.size, self.size)
        planes = [jnp.asarray(self.walls), squares == state.mouse, squares == state.cheese]
        return jnp.stack(planes, axis=-1).astype(jnp.float32)

    def state_at(self, goal: jax.Array, cell: jax.Array) -> State:
        """The states with the cheese in cells `goal` and the mouse in cells `cell`."""
        goal, cell = jnp.broadcast_arrays(goal, cell)
        return State(mouse=_lookup(self.positions, cell), cheese=_lookup(self.positions, goal))

    def states_of(self, goals: jax.Array) -> State:
        """Every state of each of `goals`, as a flat batch in the order [goal, cell]."""
        grid = self.state_at(goals[:, None], jnp.arange(self.num_cells))
        return jax.tree.map(jnp.ravel, grid)

    def cell_at(self, position: jax.Array) -> jax.Array:
        """The cell at each open position."""
        return _lookup(np.cumsum(~self.walls) - 1, position)


def _lookup(values: np.ndarray, index: jax.Array) -> jax.Array:
    return jnp.take(values, index, mode="clip")
