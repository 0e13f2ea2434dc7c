"""How a gradient moves the weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import optax
from jax.typing import ArrayLike

from citc_jax.agent.network import Params


@dataclass(frozen=True)
class Named:
    """One of Optax's optimisers, as a function of the learning rate. Equal ones share programs."""

    name: str = "adam"
    options: tuple[tuple[str, float], ...] = ()

    def __call__(self, learning_rate: ArrayLike) -> optax.GradientTransformation:
        return getattr(optax, self.name)(learning_rate, **dict(self.options))


@dataclass(frozen=True)
class Optimizer:
    """The transformation is built anew at each step, so that the learning rate can be traced."""

    at_rate: Callable[[ArrayLike], optax.GradientTransformation] = Named()
    max_grad_norm: float = 0.0  # 0 leaves gradients as they are

    def init(self, params: Params) -> Any:
        return self.at_rate(1.0).init(params)

    def step(
        self, params: Params, state: Any, gradient: Params, rate: ArrayLike, regret: jax.Array
    ) -> tuple[Params, Any]:
        """The next weights and state. `regret` is for transformations that watch the loss."""
        if self.max_grad_norm:
            clip = optax.clip_by_global_norm(self.max_grad_norm)
            gradient, _ = clip.update(gradient, clip.init(params))
        transformation = optax.with_extra_args_support(self.at_rate(rate))
        change, state = transformation.update(gradient, state, params, value=regret, grad=gradient)
        return optax.apply_updates(params, change), state
