"""The network as a policy: looked up in a table, or called step by step.

Both forms give the action probabilities for rollouts, and the gradient of a weighted sum of the
log-probabilities of the actions taken.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.agent.engine import NetworkRunner
from citc_jax.agent.fast.row_maps import RowFunction, map_needed_rows, pull_rows, vjp_rows
from citc_jax.agent.network import Params
from citc_jax.agent.rollout import Episodes, Remembering
from citc_jax.scatter import add_at
from citc_jax.world.indexed import AnyState, IndexedWorld, flatten_batch, lookup


class Actor(NamedTuple):
    policy: Any  # a `Policy`, or on the per-step path a `Remembering` one
    # From episodes and weights [time, env] to ∇ Σ weight · log π(action | state, previous).
    score: Callable[[Episodes, jax.Array], Params]
    table: jax.Array | None  # the policy table of the goals in play, if one was made


class Visits(NamedTuple):
    """What the per-step path remembers of each episode."""

    time: jax.Array  # int32 []
    cells: jax.Array  # int32 [time, env]
    logits: jax.Array  # [time, env, previous action, action], at the first visit to each cell


def tabulate(
    params: Params, world: IndexedWorld, goals: jax.Array, runner: NetworkRunner
) -> tuple[jax.Array, Callable[[jax.Array], Params]]:
    """The policy table of `goals`, and the map from weights of its shape to ∇ Σ weight · log π."""
    outputs, pull = vjp_rows(_all_logits(world, runner), params, world.states_of(goals), runner)
    table = jax.nn.softmax(outputs.reshape(-1, world.num_actions))

    def score(weights: jax.Array) -> Params:
        return pull(_through_softmax(table, weights.reshape(table.shape)).reshape(outputs.shape))

    return table.reshape(len(goals), world.num_cells, -1, world.num_actions), score


def tabulated_actor(
    params: Params, world: IndexedWorld, goals: jax.Array, runner: NetworkRunner
) -> Actor:
    """Runs the network once on each state of `goals`, however often episodes visit it."""
    table, score_table = tabulate(params, world, goals, runner)
    actions = world.num_actions
    order = jnp.argsort(goals)  # A goal that was drawn twice takes its last slot.
    slots = order[jnp.searchsorted(goals[order], jnp.arange(world.num_goals), side="right") - 1]

    def row(state: AnyState, previous: jax.Array) -> jax.Array:
        goal, cell = world.locate(state)
        return (lookup(slots, goal) * world.num_cells + cell) * (actions + 1) + previous

    def policy(state: AnyState, previous: jax.Array) -> jax.Array:
        return lookup(table.reshape(-1, actions), row(state, previous))

    def score(episodes: Episodes, weights: jax.Array) -> Params:
        entries = row(episodes.state, episodes.previous) * actions + episodes.action
        entries = jnp.where(weights == 0, table.size, entries)  # Dropped.
        return score_table(add_at((table.size,), [entries], weights))

    return Actor(policy, score, table)


def per_step_actor(
    params: Params, world: IndexedWorld, runner: NetworkRunner, horizon: int, num_envs: int
) -> Actor:
    """Runs the network as episodes go: once on each state that an episode visits before its end."""
    logits, envs = _all_logits(world, runner), jnp.arange(num_envs)
    shape = horizon, num_envs, world.num_actions + 1, world.num_actions

    def act(visits: Visits, state: AnyState, previous: jax.Array) -> tuple[Visits, jax.Array]:
        time, cell = visits.time, world.locate(state)[1]
        cells = visits.cells.at[time].set(cell)
        first = _first_visit(cells, cell)
        new = map_needed_rows(logits, params, state, (first == time) & ~state.done, runner)
        known = visits.logits.at[time].set(new)
        return Visits(time + 1, cells, known), jax.nn.softmax(known[first, envs, previous])

    def log_policy(params: Params, states: AnyState) -> jax.Array:
        return jax.nn.log_softmax(logits(params, states))

    def score(episodes: Episodes, weights: jax.Array) -> Params:
        entries = first_visits(world, episodes), envs, episodes.previous, episodes.action
        states, by_state = flatten_batch((episodes.state, add_at(shape, entries, weights)))
        return pull_rows(log_policy, params, states, by_state, runner)

    blank = Visits(jnp.int32(0), jnp.full(shape[:2], -1), jnp.zeros(shape))
    return Actor(Remembering(blank, act), score, None)


def first_visits(world: IndexedWorld, episodes: Episodes) -> jax.Array:
    """[time, env]: when the episode was first in the state that it is in at each time."""
    _, cells = world.locate(episodes.state)
    return jax.lax.map(functools.partial(_first_visit, cells), cells)


@functools.partial(jax.jit, static_argnums=(1, 2))
def policy_table(params: Params, world: IndexedWorld, runner: NetworkRunner) -> jax.Array:
    """The policy over all states: [goal, cell, previous action, action]."""
    return tabulate(params, world, jnp.arange(world.num_goals), runner)[0]


def _all_logits(world: IndexedWorld, runner: NetworkRunner) -> RowFunction:
    """From states [row] to logits [row, previous action, action]."""
    previous = np.arange(world.num_actions + 1)[None]
    return lambda params, states: runner.outputs(world, params, states, previous).logits


def _first_visit(cells: jax.Array, cell: jax.Array) -> jax.Array:
    """[env]: the first time at which `cells` [time, env] holds `cell` [env]."""
    times = jnp.arange(len(cells))[:, None]
    return jnp.where(cells == cell, times, len(cells)).min(axis=0)


def _through_softmax(probabilities: jax.Array, weights: jax.Array) -> jax.Array:
    """The gradient of Σ_a weights_a log π_a in the logits."""
    return weights - probabilities * weights.sum(axis=-1, keepdims=True)
