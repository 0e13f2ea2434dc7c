"""The exact regret of a policy table, by dynamic programming.

A *policy table* holds action probabilities, float32 [goal, cell, previous action, action]. The
previous action has five values, of which the last is `NO_ACTION`.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.parallel import unroll
from citc_jax.world.dynamics import tabulate_dynamics
from citc_jax.world.grid import NO_ACTION, NUM_ACTIONS
from citc_jax.world.task import Goals, Task


def table_shape(task: Task) -> tuple[int, int, int, int]:
    return task.world.num_cells, task.world.num_cells, NO_ACTION + 1, NUM_ACTIONS


def expected_return(task: Task, table: jax.Array, goals: jax.Array | None = None) -> jax.Array:
    """[goal, cell]: E Σ_t γ^(t−1) r_t over an episode from each state.

    With V = 0 at the horizon, each backup is V(s, p) = Σ_a π(a | s, p) (r(s, a) + γ V(s', a)).
    `table` may cover only `goals`.
    """
    next_cell, reward, _ = tabulate_dynamics(task.world)
    next_cell, reward = _of_goals(next_cell, goals), _of_goals(reward, goals)
    count, cells, _ = reward.shape
    chex.assert_shape(table, (count, *table_shape(task)[1:]))
    # States go on the last axis, where the backups vectorise.
    policy = table.reshape(count * cells, -1, NUM_ACTIONS).transpose(2, 1, 0)
    reward = reward.reshape(-1, NUM_ACTIONS).T
    next_state = next_cell + cells * np.arange(count)[:, None, None]
    successor = (next_state + count * cells * np.arange(NUM_ACTIONS)).reshape(-1, NUM_ACTIONS).T

    def backup(value: jax.Array, _: None) -> tuple[jax.Array, None]:
        action_value = reward + task.gamma * jnp.take(value, successor, mode="clip")
        return jax.tree.reduce(jnp.add, list(policy * action_value[:, None])), None

    value, _ = jax.lax.scan(
        backup, jnp.zeros(policy.shape[1:]), length=task.horizon, unroll=unroll()
    )
    return value[NO_ACTION].reshape(count, cells)


@jax.jit
def regret_by_goal(task: Task, table: jax.Array, goals: jax.Array | None = None) -> jax.Array:
    """[goal]: the best return less the policy's, averaged over the mouse's starting cells."""
    shortfall = _of_goals(task.best_return, goals) - expected_return(task, table, goals)
    return shortfall.sum(axis=1) / (task.world.num_cells - 1)


def average_over(goals: Goals, by_goal: jax.Array) -> jax.Array:
    """The mean of `by_goal` [goal] under a start distribution."""
    return jnp.sum(goals.weights * by_goal[goals.cells])


@jax.jit
def exact_regret(task: Task, table: jax.Array) -> jax.Array:
    """G = R_max − R (section 2.3)."""
    return average_over(task.goals, regret_by_goal(task, table))


@jax.jit
def generic_regret(task: Task) -> jax.Array:
    """The regret of the policy that moves uniformly at random."""
    return exact_regret(task, jnp.full(table_shape(task), 1 / NUM_ACTIONS))


@jax.jit
def collapse_regret(task: Task) -> jax.Array:
    """A policy past this regret earns under a third of a uniformly random one's return."""
    best = average_over(task.goals, task.best_return.sum(axis=1)) / (task.world.num_cells - 1)
    return best - (best - generic_regret(task)) / 3


def _of_goals(values: Any, goals: jax.Array | None) -> Any:
    return values if goals is None else jnp.take(values, goals, axis=0, mode="clip")
