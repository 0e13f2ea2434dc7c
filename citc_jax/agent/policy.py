"""The network as a policy: looked up in a table, or called at every step.

Both forms give the action probabilities for rollouts, and the gradient of a weighted sum of the
log-probabilities of the actions taken.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from citc_jax.agent.engine import Engine
from citc_jax.agent.network import Params
from citc_jax.agent.rollout import Episodes, Policy
from citc_jax.agent.rows import map_rows, pull_rows, vjp_rows
from citc_jax.world.grid import NO_ACTION, NUM_ACTIONS, State, World


class Actor(NamedTuple):
    policy: Policy
    # From episodes and weights [time, env] to ∇ Σ weight · log π(action | state, previous).
    score: Callable[[Episodes, jax.Array], Params]
    table: jax.Array | None  # the policy table of the goals in play, if one was made


def tabulate(
    params: Params, world: World, goals: jax.Array, engine: Engine
) -> tuple[jax.Array, Callable[[jax.Array], Params]]:
    """The policy table of `goals`, and the map from weights of its shape to ∇ Σ weight · log π."""

    def logits(params: Params, states: State) -> jax.Array:
        return engine.logits(world, params, states, jnp.arange(NO_ACTION + 1)[None])

    outputs, pull = vjp_rows(logits, params, world.states_of(goals), engine)
    table = jax.nn.softmax(outputs.reshape(-1, NUM_ACTIONS))

    def score(weights: jax.Array) -> Params:
        return pull(_through_softmax(table, weights.reshape(table.shape)).reshape(outputs.shape))

    return table.reshape(len(goals), world.num_cells, -1, NUM_ACTIONS), score


def tabulated_actor(params: Params, world: World, goals: jax.Array, engine: Engine) -> Actor:
    """Runs the network once on each state of `goals`, however often episodes visit it."""
    table, score_table = tabulate(params, world, goals, engine)
    by_row = table.reshape(-1, NUM_ACTIONS)
    slots = jnp.zeros(world.size**2, jnp.int32)
    slots = slots.at[world.state_at(goals, goals).cheese].set(jnp.arange(len(goals)))

    def row(state: State, previous: jax.Array) -> jax.Array:
        slot = jnp.take(slots, state.cheese, mode="clip")
        return (slot * world.num_cells + world.cell_at(state.mouse)) * (NO_ACTION + 1) + previous

    def policy(state: State, previous: jax.Array) -> jax.Array:
        return jnp.take(by_row, row(state, previous), axis=0, mode="clip")

    def score(episodes: Episodes, weights: jax.Array) -> Params:
        entries = row(episodes.state, episodes.previous) * NUM_ACTIONS + episodes.action
        entries = jnp.where(weights == 0, table.size, entries)  # Dropped, to spare a GPU's atomics.
        return score_table(jnp.zeros(table.size).at[entries].add(weights, mode="drop"))

    return Actor(policy, score, table)


def per_step_actor(params: Params, world: World, engine: Engine) -> Actor:
    """Runs the network on every step of every episode."""

    def logits(params: Params, rows: tuple[State, jax.Array]) -> jax.Array:
        states, previous = rows
        return engine.logits(world, params, states, previous[:, None])[:, 0]

    def log_policy(params: Params, rows: tuple[State, jax.Array]) -> jax.Array:
        return jax.nn.log_softmax(logits(params, rows))

    def policy(state: State, previous: jax.Array) -> jax.Array:
        return jax.nn.softmax(map_rows(logits, params, (state, previous), engine))

    def score(episodes: Episodes, weights: jax.Array) -> Params:
        steps = jax.tree.map(jnp.ravel, episodes)
        taken = jax.nn.one_hot(steps.action, NUM_ACTIONS) * weights.reshape(-1, 1)
        return pull_rows(log_policy, params, (steps.state, steps.previous), taken, engine)

    return Actor(policy, score, None)


@functools.partial(jax.jit, static_argnums=(1, 2))
def policy_table(params: Params, world: World, engine: Engine) -> jax.Array:
    """The policy over all states: [goal, cell, previous action, action]."""
    return tabulate(params, world, jnp.arange(world.num_cells), engine)[0]


def _through_softmax(probabilities: jax.Array, weights: jax.Array) -> jax.Array:
    """The gradient of Σ_a weights_a log π_a in the logits."""
    return weights - probabilities * weights.sum(axis=-1, keepdims=True)
