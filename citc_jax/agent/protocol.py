"""The gridworld's two losses, as a sampler sees them."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from citc_jax.agent.estimator import Estimator, estimate_regret
from citc_jax.agent.network import Params
from citc_jax.agent.policy import tabulate
from citc_jax.slt.target import Draw
from citc_jax.world.regret import average_over, regret_by_goal
from citc_jax.world.task import Task


def published_loss(task: Task, estimator: Estimator, centre_regrets: jax.Array) -> Partial:
    """The sampled regret, with equation 9's gradient divided by the horizon.

    `centre_regrets` [goal] is the exact regret at w*. It serves as a control variate: it cancels
    the luck of which goals a step drew, and leaves the mean as it is.
    """
    return Partial(_published, task, estimator, centre_regrets)


def exact_loss(task: Task, estimator: Estimator, *, slopes: bool = False) -> Partial:
    """The dynamic programme's regret and its gradient. Of `estimator`, only the engine is used.

    With `slopes`, each draw also holds `goal_regrets` [goal], for goals of no weight too, and
    `gamma_slope`, which is ∂G/∂γ less a constant.
    """
    return Partial(_exact_with_slopes if slopes else _exact, task, estimator)


def _published(
    task: Task, estimator: Estimator, centre_regrets: jax.Array, key: jax.Array, params: Params
) -> tuple[Draw, Params]:
    estimate = estimate_regret(key, params, task, estimator)
    luck = average_over(estimate.goals, centre_regrets) - average_over(task.goals, centre_regrets)
    gradient = jax.tree.map(lambda g: g / task.horizon, estimate.gradient)
    return {"loss": estimate.regret - luck}, gradient


def _exact(task: Task, estimator: Estimator, _: jax.Array, params: Params) -> tuple[Draw, Params]:
    draw, gradient = _programme(task, estimator, params, *task.goals)
    return {"loss": draw["loss"]}, gradient


def _exact_with_slopes(
    task: Task, estimator: Estimator, _: jax.Array, params: Params
) -> tuple[Draw, Params]:
    goals = jnp.arange(task.world.num_goals)
    weights = jnp.zeros(len(goals)).at[task.goals.indices].set(task.goals.weights)
    return _programme(task, estimator, params, goals, weights)


def _programme(
    task: Task, estimator: Estimator, params: Params, goals: jax.Array, weights: jax.Array
) -> tuple[Draw, Params]:
    engine = dataclasses.replace(estimator.engine, precision="highest")
    table, score = tabulate(params, task.world, goals, engine)

    def regret(table: jax.Array, gamma: jax.Array) -> tuple[jax.Array, jax.Array]:
        by_goal = regret_by_goal(dataclasses.replace(task, gamma=gamma), table, goals)
        return jnp.sum(weights * by_goal), by_goal

    differentiate = jax.value_and_grad(regret, argnums=(0, 1), has_aux=True)
    (value, by_goal), (table_slope, gamma_slope) = differentiate(table, task.gamma)
    draw = {"loss": value, "goal_regrets": by_goal, "gamma_slope": gamma_slope}
    return draw, score(table * table_slope)
