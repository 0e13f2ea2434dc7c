"""Episodes under any policy, and their rewards-to-go."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from citc_jax.world.grid import NO_ACTION, State, World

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
    return jax.lax.scan(act, (starts, jnp.full_like(starts.mouse, NO_ACTION)), draws)[1]


def rewards_to_go(reward: jax.Array, gamma: jax.Array) -> jax.Array:
    """Σ_(j ≥ t) γ^(j−t) r_j for each time t, which is the first axis."""

    def accumulate(later: jax.Array, now: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = now + gamma * later
        return total, total

    return jax.lax.scan(accumulate, jnp.zeros_like(reward[0]), reward, reverse=True)[1]


def _choose(probabilities: jax.Array, draw: jax.Array) -> jax.Array:
    """Inverts the distribution function, at one uniform draw for each row."""
    chex.assert_shape(probabilities, (len(draw), None))
    *edges, total = itertools.accumulate(jnp.unstack(probabilities, axis=1))
    return sum((draw * total >= edge for edge in edges), jnp.zeros(len(draw), jnp.int32))
