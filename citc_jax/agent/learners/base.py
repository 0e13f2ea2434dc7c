"""What training needs of a learning rule."""

from typing import Any, NamedTuple, Protocol

import jax

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.network import Params
from citc_jax.world.task import Task


class Update(NamedTuple):
    params: Params
    state: Any  # the learner's own
    table: jax.Array | None  # the policy table that the batch was played from, if one was made


class Learner(Protocol):
    """It is a static argument of jitted functions, and its state is a pytree of arrays.

    With an attribute `needs_value = True`, it is given a network that has a value.
    """

    def init(self, params: Params) -> Any:
        """The state before the first update."""

    def update(
        self,
        key: jax.Array,
        params: Params,
        state: Any,
        task: Task,
        estimator: Estimator,
        learning_rate: jax.Array,
    ) -> Update:
        """Plays one batch, and learns from it."""
