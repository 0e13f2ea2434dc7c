"""The gridworld's two losses, as a sampler sees them."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from citc_jax.agent.estimator import Estimator, estimate_regret
from citc_jax.agent.learners.dependence import policy_weights
from citc_jax.agent.network import Params
from citc_jax.agent.policy import tabulate
from citc_jax.slt.target import CheapGradient, Draw, Target
from citc_jax.world.regret import average_over, regret_by_goal
from citc_jax.world.task import Task

STEPS_TO_A_ROW = 6000
"""About this many environment steps cost as much as one state's gradient."""
MIN_SAVING = 4
"""A sampled gradient is worth its noise only if it is this many times cheaper."""


def published_target(
    params: Params, task: Task, estimator: Estimator, centre_regrets: jax.Array
) -> Target:
    """The sampled regret, with equation 9's gradient divided by the horizon.

    `centre_regrets` [goal] is the exact regret at w*. It serves as a control variate: it cancels
    the luck of which goals a step drew, and leaves the mean as it is.
    """
    loss = Partial(_published, task, estimator, centre_regrets)
    return Target(loss, params, _free(params, task, estimator))


def exact_target(
    params: Params, task: Task, estimator: Estimator, *, slopes: bool = False
) -> Target:
    """The dynamic programme's regret and its gradient, and `estimator`'s if that is much cheaper.

    With `slopes`, each exact draw also holds `goal_regrets` [goal], for goals of no weight too, and
    `gamma_slope`, which is ∂G/∂γ less a constant.
    """
    cost = estimator.chosen_rows(task) + estimator.num_envs * task.horizon / STEPS_TO_A_ROW
    saving = exact_rows(task) / cost
    sampled = Partial(_sampled_gradient, task, dataclasses.replace(estimator, discounted=True))
    return Target(
        loss=Partial(_exact_with_slopes if slopes else _exact, task, estimator),
        centre=params,
        free=_free(params, task, estimator),
        value=Partial(_slopes if slopes else _regret, task, estimator),
        cheap=CheapGradient(sampled, saving) if saving >= MIN_SAVING else None,
    )


def exact_rows(task: Task) -> int:
    """The states whose policy the exact regret needs."""
    return len(task.goals.indices) * task.world.num_cells


def _free(params: Params, task: Task, estimator: Estimator) -> jax.Array | None:
    """The regret depends on the weights only through the policy, so not on a value head."""
    counts = policy_weights(params, task.world, estimator.runner.network)
    return None if counts.all() else jnp.asarray(counts)


def _published(
    task: Task, estimator: Estimator, centre_regrets: jax.Array, key: jax.Array, params: Params
) -> tuple[Draw, Params]:
    estimate = estimate_regret(key, params, task, estimator)
    luck = average_over(estimate.goals, centre_regrets) - average_over(task.goals, centre_regrets)
    gradient = jax.tree.map(lambda g: g / task.horizon, estimate.gradient)
    return {"loss": estimate.regret - luck}, gradient


def _sampled_gradient(task: Task, estimator: Estimator, key: jax.Array, params: Params) -> Params:
    return estimate_regret(key, params, task, estimator).gradient


def _regret(task: Task, estimator: Estimator, params: Params) -> Draw:
    table, _ = _tabulate(params, task, task.goals.indices, estimator)
    return {"loss": _weighted_regret(table, task.gamma, task, *task.goals)[0]}


def _exact(task: Task, estimator: Estimator, _: jax.Array, params: Params) -> tuple[Draw, Params]:
    table, score = _tabulate(params, task, task.goals.indices, estimator)
    differentiate = jax.value_and_grad(_weighted_regret, has_aux=True)
    (value, _by_goal), table_slope = differentiate(table, task.gamma, task, *task.goals)
    return {"loss": value}, score(table * table_slope)


def _slopes(task: Task, estimator: Estimator, params: Params) -> Draw:
    goals = jnp.arange(task.world.num_goals)
    weights = (
        jnp.zeros(len(goals)).at[task.goals.indices].set(task.goals.weights, unique_indices=True)
    )
    table, _ = _tabulate(params, task, goals, estimator)
    differentiate = jax.value_and_grad(_weighted_regret, argnums=1, has_aux=True)
    (value, by_goal), gamma_slope = differentiate(table, task.gamma, task, goals, weights)
    return {"loss": value, "goal_regrets": by_goal, "gamma_slope": gamma_slope}


def _exact_with_slopes(
    task: Task, estimator: Estimator, key: jax.Array, params: Params
) -> tuple[Draw, Params]:
    return _slopes(task, estimator, params), _exact(task, estimator, key, params)[1]


def _tabulate(
    params: Params, task: Task, goals: jax.Array, estimator: Estimator
) -> tuple[jax.Array, Callable[[jax.Array], Params]]:
    runner = dataclasses.replace(estimator.runner, precision="highest")
    return tabulate(params, task.world, goals, runner)


def _weighted_regret(
    table: jax.Array, gamma: jax.Array, task: Task, goals: jax.Array, weights: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The regret, and each goal's."""
    by_goal = regret_by_goal(dataclasses.replace(task, gamma=gamma), table, goals)
    return jnp.sum(weights * by_goal), by_goal
