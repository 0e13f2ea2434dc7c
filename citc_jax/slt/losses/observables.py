"""What chains record of the weights, beside their sampler's own draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import jax
from jax.sharding import Mesh
from jax.tree_util import Partial

from citc_jax.errors import UserError, first_line
from citc_jax.slt.adapters.functions import observer
from citc_jax.slt.adapters.model import Arrays, Model
from citc_jax.slt.adapters.program import Program
from citc_jax.slt.losses.data import count_examples, on_device
from citc_jax.slt.losses.examples import example_losses, one_example
from citc_jax.slt.losses.traced import UserLoss
from citc_jax.slt.target import Draw, Pytree

Observable = Callable[[Pytree], jax.Array]
CHUNK = 1024
"""The examples whose losses are taken at once, if neither a batch nor a piece has a size."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class _ExampleLosses:
    single: Program
    chunk: int


def measurement(
    observables: Mapping[str, Observable],
    example_sets: Mapping[str, Pytree],
    loss: UserLoss,
    model: Model,
    mesh: Mesh | None,
) -> tuple[Partial, list[Program]]:
    """A function from weights to the observables and each set's losses, and its programs."""
    if example_sets and loss.takes_key:
        raise UserError("the losses of single examples need a loss with no key, or an exact_loss")
    chunk, sets = loss.piece_size or (loss.estimate or loss).batch_size or CHUNK, {}
    for name, data in example_sets.items():
        count_examples(data := on_device(name, data), name)
        try:
            sets[name] = _ExampleLosses(one_example(loss.function, model, data, mesh), chunk), data
        except (TypeError, ValueError, KeyError, IndexError) as error:
            cause = first_line(error)
            raise UserError(f"the loss fails on a batch of one of {name}: {cause}") from error
    observe = observer(observables, model, mesh)
    programs = [observe, *(each.single for each, _ in sets.values())]
    return Partial(_measure, observe, sets, model.buffers), programs


def _measure(
    observe: Program,
    sets: dict[str, tuple[_ExampleLosses, Pytree]],
    buffers: Arrays,
    weights: Arrays,
) -> Draw:
    return observe(weights, buffers) | {
        name: example_losses(each.single, each.chunk, weights, buffers, data)
        for name, (each, data) in sets.items()
    }
