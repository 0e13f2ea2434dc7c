"""What chains sample: exp(−nβ L(w) − localization ‖w − w*‖² / 2), over some of the weights."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from jax.typing import ArrayLike

Pytree = Any
Draw = dict[str, jax.Array]
"""What a step records: `loss`, and any other observables."""


class Target(NamedTuple):
    """Samplers see its weights as one flat vector, for which noise is cheaper to draw."""

    # From a key and weights to a `Draw` and the loss's gradient. Either may be an estimate.
    loss: Partial  # In a `Partial`, the arrays that it holds are traced.
    centre: Pytree  # w*
    free: jax.Array | None = None  # bool [weight]: the others stay at w*. None frees all.

    @property
    def origin(self) -> jax.Array:
        """[weight]: w*."""
        return ravel_pytree(self.centre)[0]

    def evaluate(self, key: jax.Array, position: jax.Array) -> tuple[Draw, jax.Array]:
        """The draw at a position, and the gradient in the free weights."""
        origin, unravel = ravel_pytree(self.centre)
        draw, gradient = self.loss(key, unravel(position))
        distance = jnp.linalg.norm(position - origin)
        return draw | {"distance": distance}, self._on_free(ravel_pytree(gradient)[0])

    def noise(self, key: jax.Array) -> jax.Array:
        """N(0, 1) in the free weights."""
        return self._on_free(jax.random.normal(key, self.origin.shape, self.origin.dtype))

    def _on_free(self, vector: jax.Array) -> jax.Array:
        return vector if self.free is None else jnp.where(self.free, vector, 0)


class Sampler(Protocol):
    """A pytree of traced settings. Its state is a named tuple of arrays, with a `position`."""

    @property
    def nbeta(self) -> ArrayLike: ...

    def init(self, key: jax.Array, target: Target) -> Any:
        """The state of a chain at w*."""

    def step(self, key: jax.Array, state: Any, target: Target) -> tuple[Any, Draw]:
        """The next state, and the draw at the position that it left."""


def free_weights(mask: Pytree, centre: Pytree) -> jax.Array:
    """`Target.free`, from booleans for whole subtrees of `centre`, for arrays, or for weights."""

    def spread(flag: ArrayLike, subtree: Pytree) -> Pytree:
        return jax.tree.map(lambda x: jnp.broadcast_to(jnp.bool_(flag), jnp.shape(x)), subtree)

    return ravel_pytree(jax.tree.map(spread, mask, centre))[0]
