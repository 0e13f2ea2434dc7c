"""The paper's learner."""

from dataclasses import dataclass
from typing import Any

import jax
import optax

from citc_jax.agent.estimator import Estimator, estimate_regret
from citc_jax.agent.learners.base import Update
from citc_jax.agent.network import Params
from citc_jax.world.task import Task


@dataclass(frozen=True)
class Reinforce:
    """Adam on equation 9."""

    def init(self, params: Params) -> Any:
        return optax.scale_by_adam().init(params)

    def update(
        self,
        key: jax.Array,
        params: Params,
        state: Any,
        task: Task,
        estimator: Estimator,
        learning_rate: jax.Array,
    ) -> Update:
        estimate = estimate_regret(key, params, task, estimator)
        direction, state = optax.scale_by_adam().update(estimate.gradient, state)
        params = optax.tree.add_scale(params, -learning_rate, direction)
        return Update(params, state, estimate.table)
