"""The gridworld's loss, as the sampler sees it."""

import jax
from jax.tree_util import Partial

from citc_jax.agent.estimator import Estimator, estimate_regret
from citc_jax.agent.network import Params
from citc_jax.world.regret import average_over
from citc_jax.world.task import Task


def published_loss(task: Task, estimator: Estimator, centre_regrets: jax.Array) -> Partial:
    """The regret, with equation 9's gradient divided by the horizon.

    `centre_regrets` [goal] is the exact regret at w*. It serves as a control variate: it cancels
    the luck of which goals a step drew, and leaves the mean as it is.
    """
    return Partial(_published, task, estimator, centre_regrets)


def _published(
    task: Task, estimator: Estimator, centre_regrets: jax.Array, key: jax.Array, params: Params
) -> tuple[jax.Array, Params]:
    estimate = estimate_regret(key, params, task, estimator)
    luck = average_over(estimate.goals, centre_regrets) - average_over(task.goals, centre_regrets)
    return estimate.regret - luck, jax.tree.map(lambda g: g / task.horizon, estimate.gradient)
