"""The network and the learner that the training settings describe."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial

from citc_jax.agent.learners import LEARNERS, Learner
from citc_jax.agent.learners.fingerprint import fingerprint
from citc_jax.agent.learners.optimizer import Named, Optimizer
from citc_jax.agent.network import BuiltIn, Network, Params
from citc_jax.config.fields import is_own, option_values
from citc_jax.config.training import LEARNER_SETTINGS, TrainingSettings
from citc_jax.errors import UserError

_NUMBER = jax.ShapeDtypeStruct((), np.float32)


def network_of(training: TrainingSettings) -> Network:
    own = is_own(training.learner)
    needs_value = (
        training.trait("learner", "needs_value") if own else LEARNERS[training.learner].needs_value
    )
    if is_own(training.network):
        network = training.own("network")
        return network.needing_value if needs_value else network
    return BuiltIn(training.network == "conv", training.activation, needs_value)


def learner_of(training: TrainingSettings) -> Learner:
    if is_own(training.learner):
        return training.own("learner")
    names = set(LEARNER_SETTINGS[training.learner]) - {"optimizer_options", "max_grad_norm"}
    values = {name.removeprefix("ppo_"): getattr(training, name) for name in names}
    values["optimizer"] = _optimizer_of(training)
    return LEARNERS[training.learner](**values)


def learning_rate_of(training: TrainingSettings) -> float | Partial:
    """A number, or a schedule: a function of the number of updates so far. Both are pytrees."""
    rate = training.learning_rate
    return training.own("learning_rate") if is_own(rate) else rate


def adopt_for_learning(
    name: str, value: Any, shapes: Callable[[], Params]
) -> tuple[Any, list[Any]]:
    """A researcher's own object, ready for use, and the content that tells it from others.

    `shapes` gives those of the weights, on which an optimiser is tried.
    """
    if name == "learning_rate":
        return _adopt_schedule(value)
    if name == "optimizer":
        return _adopt_optimizer(value, shapes())
    attributes = sorted(getattr(value, "__dict__", {}).items())
    plain = [f"{key}={x}" for key, x in attributes if isinstance(x, int | float | str)]
    return _OwnLearner(value), plain


def _optimizer_of(training: TrainingSettings) -> Optimizer:
    if is_own(training.optimizer):
        return Optimizer(training.own("optimizer"), training.max_grad_norm)
    options = tuple(option_values(training.optimizer_options).items())
    return Optimizer(Named(training.optimizer, options), training.max_grad_norm)


class _OwnLearner:
    """Hashable, whatever the learner is."""

    def __init__(self, learner: Any) -> None:
        if isinstance(learner, type):
            raise UserError(f"learner must be an instance: write {learner.__name__}()")
        if not (hasattr(learner, "init") and hasattr(learner, "update")):
            raise UserError("a learner needs the methods `init` and `update`")
        self.init, self.update = learner.init, learner.update
        self.needs_value = getattr(learner, "needs_value", False)


class _OwnOptimizer:
    """A function from the learning rate to a transformation, whichever of the two was given."""

    def __init__(self, given: Any) -> None:
        self._given = given
        self.takes_rate = not (hasattr(given, "init") and hasattr(given, "update"))

    def __call__(self, learning_rate: Any) -> optax.GradientTransformation:
        return self._given(learning_rate) if self.takes_rate else self._given


def _adopt_optimizer(value: Any, shapes: Params) -> tuple[_OwnOptimizer, list[Any]]:
    own = _OwnOptimizer(value)
    if own.takes_rate and not callable(value):
        raise UserError(
            "optimizer must be a name, an Optax transformation, or a function from the learning "
            f"rate to one, not of type {type(value).__name__}"
        )
    optimizer = Optimizer(own)

    def first_step(params: Params, gradient: Params, rate: jax.Array, regret: jax.Array) -> Any:
        return optimizer.step(params, optimizer.init(params), gradient, rate, regret)

    failure = "optimizer must take a step from the gradient, the weights and the loss's value"
    content = fingerprint(failure, first_step, shapes, shapes, _NUMBER, _NUMBER)
    zeros, ones = (
        jax.tree.map(lambda x, n=n: np.full(x.shape, n, x.dtype), shapes) for n in (0, 1)
    )
    moved, _ = jax.device_get(jax.jit(first_step)(zeros, ones, 1e-3, 1.0))
    if all((x > 0).all() for x in jax.tree.leaves(moved)):
        raise UserError(
            "optimizer moves the weights up the gradient: end its chain with a learning rate, as "
            "in optax.scale_by_learning_rate(0.001)"
        )
    return own, content


def _adopt_schedule(schedule: Any) -> tuple[Partial, list[Any]]:
    def rate(step: jax.Array) -> jax.Array:
        return jnp.asarray(schedule(step), jnp.float32).reshape(())

    failure = "learning_rate must be a number, or a JAX function from the update to a number"
    content = fingerprint(failure, rate, jax.ShapeDtypeStruct((), np.int32))
    if not 0 <= (first := float(rate(jnp.int32(0)))) < np.inf:
        raise UserError(f"learning_rate must be finite and not negative, but starts at {first:g}")
    return Partial(rate), content
