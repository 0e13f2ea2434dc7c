"""The network and the learner that the training settings describe."""

from typing import Any

from citc_jax.agent.learners import LEARNERS, Learner
from citc_jax.agent.network import BuiltIn, Network
from citc_jax.config.fields import is_own
from citc_jax.config.training import TrainingSettings
from citc_jax.errors import UserError


def network_of(training: TrainingSettings) -> Network:
    if is_own(training.network):
        return training.own("network")
    return BuiltIn(training.network == "conv", training.activation)


def learner_of(training: TrainingSettings) -> Learner:
    return training.own("learner") if is_own(training.learner) else LEARNERS[training.learner]()


def adopt_for_learning(name: str, value: Any) -> tuple[Any, list[Any]]:
    """A researcher's own learner, ready for use, and the content that tells it from others."""
    attributes = sorted(getattr(value, "__dict__", {}).items())
    plain = [f"{key}={x}" for key, x in attributes if isinstance(x, int | float | str)]
    return _OwnLearner(value), plain


class _OwnLearner:
    """Hashable, whatever the learner is."""

    def __init__(self, learner: Any) -> None:
        if isinstance(learner, type):
            raise UserError(f"learner must be an instance: write {learner.__name__}()")
        if not (hasattr(learner, "init") and hasattr(learner, "update")):
            raise UserError("a learner needs the methods `init` and `update`")
        self.init, self.update = learner.init, learner.update
