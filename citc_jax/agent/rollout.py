"""Episodes under any policy, and their rewards-to-go."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.parallel import unroll
from citc_jax.world.indexed import AnyState, IndexedWorld, Outcomes
from citc_jax.world.mazes import Mazes
from citc_jax.world.task import Goals, Task, sample_starts

OF_OUTCOMES = np.uint32(2**32 - 1)
"""A key's own draws count up from 0, so this number gives one that is independent of them."""
Policy = Callable[[AnyState, jax.Array], jax.Array]
"""Action probabilities [env, action], from states [env] and previous actions [env]."""


class Remembering(NamedTuple):
    """A policy that keeps what it has worked out, from one step of a rollout to the next."""

    memory: Any
    act: Callable[[Any, AnyState, jax.Array], tuple[Any, jax.Array]]  # also gives the next memory


class Episodes(NamedTuple):
    """Arrays [time, env]. An episode that has ended stays in its terminal state, unrewarded."""

    state: AnyState
    previous: jax.Array
    action: jax.Array
    reward: jax.Array


def rollout(
    key: jax.Array,
    world: IndexedWorld,
    policy: Policy | Remembering,
    starts: AnyState,
    horizon: int,
) -> Episodes:
    """One episode from each of `starts`, with no resets."""
    Carry = tuple[Any, AnyState, jax.Array]
    memory, decide = policy if isinstance(policy, Remembering) else _forgetful(policy)

    def act(carry: Carry, inputs: tuple[jax.Array, jax.Array]) -> tuple[Carry, Episodes]:
        (memory, state, previous), (time, draw) = carry, inputs
        memory, probabilities = decide(memory, state, previous)
        action = choose(probabilities, draw)
        moved, reward = _happen(jax.vmap(world.outcomes)(state, action), luck, time)
        return (memory, moved, action), Episodes(state, previous, action, reward)

    count = len(starts.done)
    first = memory, starts, jnp.full(count, world.no_action, jnp.int32)
    luck = jax.random.fold_in(jax.random.clone(key), OF_OUTCOMES)
    inputs = jnp.arange(horizon), jax.random.uniform(key, (horizon, count))
    return jax.lax.scan(act, first, inputs, unroll=unroll())[1]


def play(
    key: jax.Array, task: Task, goals: Goals | None, policy: Policy | Remembering, count: int
) -> Episodes:
    """`count` episodes of a task, with starts drawn from `goals`. With None, in new mazes."""
    start_key, action_key = jax.random.split(key)
    if goals is None:
        assert isinstance(task.world, Mazes)
        starts = task.world.draw_starts(start_key, task.alpha, count)
    else:
        starts = sample_starts(start_key, task, goals, count)
    return rollout(action_key, task.world, policy, starts, task.horizon)


def rewards_to_go(reward: jax.Array, gamma: jax.Array) -> jax.Array:
    """Σ_(j ≥ t) γ^(j−t) r_j for each time t, which is the first axis."""

    def accumulate(later: jax.Array, now: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = now + gamma * later
        return total, total

    last = jnp.zeros_like(reward[0])
    return jax.lax.scan(accumulate, last, reward, reverse=True, unroll=unroll())[1]


def _forgetful(policy: Policy) -> Remembering:
    return Remembering((), lambda memory, state, previous: (memory, policy(state, previous)))


def _happen(outcomes: Outcomes, key: jax.Array, time: jax.Array) -> tuple[AnyState, jax.Array]:
    """One of each episode's outcomes [env, outcome]. A certain world draws nothing."""
    count, choices = outcomes.chance.shape
    if choices == 1:
        return jax.tree.map(lambda x: x[:, 0], outcomes[:2])
    chosen = choose(outcomes.chance, jax.random.uniform(jax.random.fold_in(key, time), (count,)))
    return jax.tree.map(lambda x: x[jnp.arange(count), chosen], outcomes[:2])


def choose(probabilities: jax.Array, draw: jax.Array) -> jax.Array:
    """Inverts the distribution function, at one uniform draw for each row."""
    chex.assert_shape(probabilities, (len(draw), None))
    *edges, total = itertools.accumulate(jnp.unstack(probabilities, axis=1))
    return sum((draw * total >= edge for edge in edges), jnp.zeros(len(draw), jnp.int32))
