"""What is asked of the agent: a world, a start distribution, a discount and a horizon."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.world.dynamics import tabulate_dynamics
from citc_jax.world.grid import CORNER, State, World


class Goals(NamedTuple):
    """A start distribution: the cheese in one of these cells, the mouse in any other."""

    cells: jax.Array  # int32 [n]
    weights: jax.Array  # float32 [n], summing to 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Task:
    """A pytree in which α and γ are traced, so one compilation serves all α > 0 and all γ."""

    goals: Goals  # only those of positive weight, in the order of their cells
    gamma: jax.Array  # float32 []
    best_return: jax.Array  # float32 [goal, cell], 0 in terminal states
    world: World = field(metadata={"static": True})
    horizon: int = field(metadata={"static": True})


def make_task(world: World, *, alpha: float, gamma: float, horizon: int) -> Task:
    """The task with starts from Λ_α = (1 − α) Λ_corner + α Λ_uniform."""
    weights = np.full(world.num_cells, alpha / world.num_cells)
    weights[CORNER] += 1 - alpha
    cells = np.flatnonzero(weights)
    distance = tabulate_dynamics(world).distance
    in_reach = (distance >= 1) & (distance <= horizon)
    best_return = in_reach * np.float64(gamma) ** np.where(in_reach, distance - 1, 0)
    goals = Goals(jnp.asarray(cells, jnp.int32), jnp.asarray(weights[cells], jnp.float32))
    return Task(goals, jnp.float32(gamma), jnp.asarray(best_return, jnp.float32), world, horizon)


def sample_starts(key: jax.Array, world: World, goals: Goals, count: int) -> State:
    """`count` independent start states."""
    goal_draw, mouse_draw = jax.random.uniform(key, (2, count))
    goal = goals.cells[_quantile(goals.weights, goal_draw)]
    others = world.num_cells - 1
    other = jnp.minimum(mouse_draw * others, others - 1).astype(jnp.int32)
    return world.state_at(goal, other + (other >= goal))


def subsample_goals(key: jax.Array, goals: Goals, count: int) -> Goals:
    """The first goal and `count` of the rest, reweighted so that the mean mixture is `goals`.

    The rest are drawn by systematic sampling: evenly spaced quantiles at one random offset. That
    spreads them over the room, and is unbiased for any weights.
    """
    rest = goals.weights[1:]
    drawn = 1 + _quantile(rest, (jnp.arange(count) + jax.random.uniform(key)) / count)
    return Goals(
        cells=goals.cells[jnp.append(0, drawn)],
        weights=jnp.append(goals.weights[0], jnp.full(count, rest.sum() / count)),
    )


def _quantile(weights: jax.Array, fractions: jax.Array) -> jax.Array:
    """The index at which the running total of `weights` passes each fraction of their sum."""
    total = jnp.cumsum(weights)
    return jnp.searchsorted(total[:-1], fractions * total[-1], side="right", method="scan_unrolled")
