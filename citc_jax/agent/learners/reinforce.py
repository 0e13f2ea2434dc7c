"""The paper's learner."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax

from citc_jax.agent.estimator import Estimator, estimate_regret, play_batch, sampled_regret
from citc_jax.agent.learners.base import Update
from citc_jax.agent.learners.optimizer import Optimizer
from citc_jax.agent.learners.surrogate import Surrogate, appraise
from citc_jax.agent.network import Params
from citc_jax.world.task import Task


@dataclass(frozen=True, kw_only=True)
class Reinforce:
    """One step of the optimiser on equation 9, with any entropy bonus."""

    needs_value: ClassVar[bool] = False
    optimizer: Optimizer = field(default_factory=Optimizer)
    entropy: float = 0.0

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
        if self.entropy:
            batch = play_batch(key, params, task, estimator)
            regret, table = sampled_regret(batch.episodes, task, estimator), batch.actor.table
            gradient = Surrogate(entropy=self.entropy).gradient(
                params,
                *appraise(batch, task.gamma),
                estimator.num_envs,
                task.world,
                estimator.runner,
            )
        else:  # This skips the states that lead to no reward.
            regret, gradient, _, _, table = estimate_regret(key, params, task, estimator)
        return Update(*self.optimizer.step(params, state, gradient, learning_rate, regret), table)
