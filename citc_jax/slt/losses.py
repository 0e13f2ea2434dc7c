"""Users' losses, in the form that a `Target` takes."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from citc_jax.slt.target import Draw, Pytree

Observable = Callable[[Pytree], jax.Array]


@jax.tree_util.register_static
@dataclass(frozen=True)
class UserLoss:
    """`function(params)`, with a batch of data as a further argument, or a key, or both."""

    function: Callable[..., jax.Array]
    batch_size: int | None
    takes_key: bool
    observables: tuple[tuple[str, Observable], ...]

    @property
    def is_random(self) -> bool:
        return self.takes_key or self.batch_size is not None

    def arguments(self, key: jax.Array, data: Pytree) -> tuple:
        """What follows the weights. A batch is drawn with replacement."""
        batch_key, own_key = jax.random.split(key)
        if self.batch_size is not None:
            rows = jax.random.randint(batch_key, (self.batch_size,), 0, num_examples(data))
            data = jax.tree.map(lambda x: jnp.take(x, rows, axis=0, mode="clip"), data)
        return (*([] if data is None else [data]), *([own_key] if self.takes_key else []))


def num_examples(data: Pytree) -> int:
    return len(jax.tree.leaves(data)[0])


def draw_and_gradient(
    loss: UserLoss, data: Pytree, centre: Pytree, key: jax.Array, params: Pytree
) -> tuple[Draw, Pytree]:
    """A random loss is also taken at w*, on the same batch, so most of its noise cancels."""
    same_key = jax.random.clone(key)
    value, gradient = jax.value_and_grad(loss.function)(params, *loss.arguments(key, data))
    draw = {name: jnp.asarray(observable(params)) for name, observable in loss.observables}
    if loss.is_random:
        draw["centre_loss"] = loss.function(centre, *loss.arguments(same_key, data))
    return draw | {"loss": value}, gradient
