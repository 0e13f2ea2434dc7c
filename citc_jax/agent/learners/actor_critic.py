"""The advantage actor-critic."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax

from citc_jax.agent.estimator import Estimator, play_batch, sampled_regret
from citc_jax.agent.learners.base import Update
from citc_jax.agent.learners.optimizer import Optimizer
from citc_jax.agent.learners.surrogate import Surrogate, appraise
from citc_jax.agent.network import Params
from citc_jax.world.task import Task


@dataclass(frozen=True, kw_only=True)
class ActorCritic:
    """One step on equation 9 with advantages for its rewards-to-go, and on the value's error."""

    needs_value: ClassVar[bool] = True
    optimizer: Optimizer = field(default_factory=Optimizer)
    entropy: float
    value_weight: float
    gae_lambda: float

    def init(self, params: Params) -> Any:
        return self.optimizer.init(params)

    def update(
        self,
        key: jax.Array,
        params: Params,
        state: Any,
        task: Task,
        estimator: Estimator,
        learning_rate: jax.Array,
    ) -> Update:
        batch = play_batch(key, params, task, estimator, with_value=True)
        rows, steps = appraise(batch, task.gamma, self.gae_lambda)
        loss = Surrogate(entropy=self.entropy, value_weight=self.value_weight)
        gradient = loss.gradient(
            params, rows, steps, estimator.num_envs, task.world, estimator.runner
        )
        regret = sampled_regret(batch.episodes, task, estimator)
        moved = self.optimizer.step(params, state, gradient, learning_rate, regret)
        return Update(*moved, batch.actor.table)
