"""Episodes under any policy, and their rewards-to-go."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from citc_jax.parallel import unroll
from citc_jax.world.grid import NO_ACTION, State, World
from citc_jax.world.task import Goals, Task, sample_starts

Policy = Callable[[State, jax.Array], jax.Array]
"""Action probabilities [env, action], from states [env] and previous actions [env]."""


class Episodes(NamedTuple):
    """Arrays [time, env]. An episode that has ended stays in its terminal state, unrewarded."""

    state: State
    previous: jax.Array
    action: jax.Array
    reward: jax.Array


def rollout(key: jax.Array, world: World, policy: Policy, starts: State, horizon: int) -> Episodes:
    """One episode from each of `starts`, with no resets."""
    Carry = tuple[State, jax.Array]

    def act(carry: Carry, draw: jax.Array) -> tuple[Carry, Episodes]:
        state, previous = carry
        action = _choose(policy(state, previous), draw)
        moved, reward = jax.vmap(world.step)(state, action)
        return (moved, action), Episodes(state, previous, action, reward)

    draws = jax.random.uniform(key, (horizon, len(starts.mouse)))
    first = starts, jnp.full_like(starts.mouse, NO_ACTION)
    return jax.lax.scan(act, first, draws, unroll=unroll())[1]


def play(key: jax.Array, task: Task, goals: Goals, policy: Policy, count: int) -> Episodes:
    """`count` episodes of a task, with starts drawn from `goals`."""
    start_key, action_key = jax.random.split(key)
    starts = sample_starts(start_key, task.world, goals, count)
    return rollout(action_key, task.world, policy, starts, task.horizon)


def rewards_to_go(reward: jax.Array, gamma: jax.Array) -> jax.Array:
    """Σ_(j ≥ t) γ^(j−t) r_j for each time t, which is the first axis."""

    def accumulate(later: jax.Array, now: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = now + gamma * later
        return total, total

    last = jnp.zeros_like(reward[0])
    return jax.lax.scan(accumulate, last, reward, reverse=True, unroll=unroll())[1]


def _choose(probabilities: jax.Array, draw: jax.Array) -> jax.Array:
    """Inverts the distribution function, at one uniform draw for each row."""
    chex.assert_shape(probabilities, (len(draw), None))
    *edges, total = itertools.accumulate(jnp.unstack(probabilities, axis=1))
    return sum((draw * total >= edge for edge in edges), jnp.zeros(len(draw), jnp.int32))
