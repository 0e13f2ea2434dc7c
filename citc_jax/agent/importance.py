"""The regret of one policy, from stored trajectories of others (equation 5)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

from citc_jax.agent.engine import NetworkRunner, default_engine
from citc_jax.agent.network import Params
from citc_jax.agent.objectives import importance_weighted_regret
from citc_jax.agent.policy import tabulated_actor
from citc_jax.agent.rollout import Episodes, Policy, play, rewards_to_go
from citc_jax.errors import UserError
from citc_jax.world.dynamics import tabulate_dynamics
from citc_jax.world.indexed import AnyState, flatten_batch
from citc_jax.world.optimal import pays_by_distance, shortest_paths
from citc_jax.world.phases import ROUNDING
from citc_jax.world.regret import table_shape
from citc_jax.world.task import Task


class Trajectories(NamedTuple):
    """The dataset D_n of equation 2. Of each behaviour policy it keeps what the weights need."""

    task: Task
    episodes: Episodes  # [time, episode]
    log_behaviour: jax.Array  # [time, episode]: log π of the action taken, 0 after the end
    regret: jax.Array  # [episode]: g(τ), the return that τ's actions gave up against the best


class WeightedRegret(NamedTuple):
    regret: jax.Array  # []: G_n, the mean of `terms`
    log_regret: jax.Array  # []: log G_n, which is still accurate where G_n underflows
    effective_size: jax.Array  # []: (Σ weight)² / Σ weight², which is n on policy
    log_weights: jax.Array  # [episode]: log q_w(τ) − log q_behaviour(τ)
    terms: jax.Array  # [episode]: weight × g(τ)


@functools.partial(jax.jit, static_argnames="count")
def collect(key: jax.Array, task: Task, table: jax.Array, count: int) -> Trajectories:
    """`count` episodes of the behaviour policy whose policy table is `table`."""
    if count < 1:
        raise UserError(f"a dataset needs at least one episode, not {count}")
    policy = _table_policy(task, table)
    episodes = play(key, task, task.goals, policy, count)
    return Trajectories(task, episodes, _log_taken(policy, episodes), _regret(task, episodes))


def join(first: Trajectories, *others: Trajectories) -> Trajectories:
    """One dataset from several of the same task, whatever their behaviour policies."""
    for other in others:
        alike = (other.task.world, other.task.horizon) == (first.task.world, first.task.horizon)
        if not (alike and jax.tree.all(jax.tree.map(np.array_equal, other.task, first.task))):
            raise UserError("only trajectories of one world, α, γ and horizon can be joined")
    arrays = [part[1:] for part in (first, *others)]
    return Trajectories(first.task, *jax.tree.map(lambda *x: jnp.concatenate(x, -1), *arrays))


@jax.jit
def importance_regret(data: Trajectories, table: jax.Array) -> WeightedRegret:
    """G_n = (1/n) Σ_i g(τ_i) q_w(τ_i) / q_i(τ_i), for the policy table of w.

    It is unbiased if every behaviour policy can take each action that `table` can. The gradient of
    `regret` is equation 16, to which a trajectory of probability 0 adds nothing.
    """
    return _weigh(data, _table_policy(data.task, table))


@functools.partial(jax.jit, static_argnames="runner")
def network_importance_regret(
    data: Trajectories, params: Params, runner: NetworkRunner | None = None
) -> tuple[WeightedRegret, Params]:
    """G_n at the network's weights, and its gradient (equation 16), in bounded memory."""
    world = data.task.world
    actor = tabulated_actor(params, world, data.task.goals.indices, runner or default_engine(world))
    estimate = _weigh(data, actor.policy)
    weights = jnp.where(data.episodes.state.done, 0, estimate.terms / len(estimate.terms))
    return estimate, actor.score(data.episodes, weights)


def _weigh(data: Trajectories, policy: Policy) -> WeightedRegret:
    log_policy = _log_taken(policy, data.episodes)
    log_weights, log_terms = importance_weighted_regret(log_policy, data.log_behaviour, data.regret)
    terms, log_total = jnp.exp(log_terms), logsumexp(log_weights)
    size = jnp.where(jnp.isneginf(log_total), 0, 1 / jnp.sum(jax.nn.softmax(log_weights) ** 2))
    log_regret = logsumexp(log_terms) - jnp.log(len(terms))
    return WeightedRegret(terms.mean(), log_regret, size, log_weights, terms)


def _log_taken(policy: Policy, episodes: Episodes) -> jax.Array:
    """[time, episode]: log π of each action, and 0 once the episode has ended."""
    steps = flatten_batch(episodes)
    taken = jnp.take_along_axis(policy(steps.state, steps.previous), steps.action[:, None], axis=1)
    taken = jnp.where(episodes.state.done, 1, taken.reshape(episodes.action.shape))
    # The inner `where` keeps the gradient finite at an impossible action.
    return jnp.where(taken == 0, -jnp.inf, jnp.log(jnp.where(taken == 0, 1, taken)))


def _regret(task: Task, episodes: Episodes) -> jax.Array:
    """[episode]. It is exactly 0 for an optimal policy, as assumption 2.2 asks."""
    return (_shortfall if pays_by_distance(task.world) else _given_up)(task, episodes)


def _given_up(task: Task, episodes: Episodes) -> jax.Array:
    """Σ_t γ^(t−1) (V*_t(s_t) − Q*_t(s_t, a_t)), whose mean is the regret in any world.

    In a certain world it is the shortfall. In others luck can make a shortfall negative, and this
    leaves the luck out.
    """
    next_cell, chance, reward, done = tabulate_dynamics(task.world)
    own_goal = np.arange(len(done))[:, None, None, None]

    def back_up(later: tuple, step: tuple) -> tuple[tuple, None]:
        (value, lost), (goal, cell, action) = later, step
        action_value = reward + task.gamma * jnp.sum(chance * value[own_goal, next_cell], axis=-1)
        value = action_value.max(axis=-1)
        best = value[goal, cell]
        gap = best - action_value[goal, cell, action]
        return (value, jnp.where(gap > ROUNDING * abs(best), gap, 0) + task.gamma * lost), None

    last = jnp.zeros(done.shape), jnp.zeros(episodes.action.shape[1])
    steps = *task.world.locate(episodes.state), episodes.action
    return jax.lax.scan(back_up, last, steps, reverse=True)[0][1]


def _shortfall(task: Task, episodes: Episodes) -> jax.Array:
    """The best return from the episode's start less its own, and exactly 0 on a shortest path."""
    goal, cell = (x[0] for x in task.world.locate(episodes.state))
    shortfall = task.best_return[goal, cell] - rewards_to_go(episodes.reward, task.gamma)[0]
    arrival = jnp.arange(1, task.horizon + 1) @ episodes.reward.astype(jnp.int32)
    fewest = jnp.asarray(shortest_paths(task.world))[goal, cell]
    return jnp.where(arrival == fewest, 0, jnp.maximum(shortfall, 0))


def _table_policy(task: Task, table: jax.Array) -> Policy:
    if table.shape != table_shape(task):
        raise UserError(
            f"this task's policy table has shape {table_shape(task)}, not {table.shape}"
        )

    def policy(state: AnyState, previous: jax.Array) -> jax.Array:
        return table[*task.world.locate(state), previous]

    return policy
