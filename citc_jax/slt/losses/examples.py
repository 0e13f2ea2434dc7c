"""The loss of each example, which is the loss of a batch that holds it alone."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from citc_jax.errors import UserError
from citc_jax.slt.adapters.functions import ModelLoss
from citc_jax.slt.adapters.model import Arrays, Model
from citc_jax.slt.adapters.program import Program
from citc_jax.slt.losses.data import count_examples, resized, rows_of
from citc_jax.slt.losses.traced import TracedLoss
from citc_jax.slt.target import Pytree

MAX_TABLE_BATCHES = 512
"""With more batches than this in the data, a table would cost more than a short run saves."""
ROUNDING = 16
"""A mean of losses may be off by this many units in its last place."""
NEGLIGIBLE_LLC = 1e-3


def one_example(function: Callable, model: Model, data: Pytree, mesh: Mesh | None) -> Program:
    return ModelLoss(function, model, mesh, (resized(data, 1),)).value()


def example_losses(
    single: Program, chunk: int, weights: Arrays, buffers: Arrays, data: Pytree
) -> jax.Array:
    """[example], `chunk` of them at a time."""

    def loss(example: Pytree) -> jax.Array:
        return single(weights, buffers, jax.tree.map(lambda x: x[None], example))

    return jax.lax.map(loss, data, batch_size=min(chunk, count_examples(data)))


def centre_table(
    loss: TracedLoss, single: Program, centre: Arrays, nbeta: float
) -> jax.Array | None:
    """Each example's loss at w*, if the loss of every batch in a pass over the data is their mean.

    That fails with batch statistics, or a mean over tokens of which examples have more or fewer.
    """
    size = loss.feed.piece_size or loss.feed.batch_size
    table, by_batch, by_examples = _both_ways(loss, single, size, centre, loss.data)
    allowed = ROUNDING * np.finfo(table.dtype).eps * np.abs(table).mean() + NEGLIGIBLE_LLC / nbeta
    is_mean = np.isfinite(table).all() and np.abs(by_batch - by_examples).max() <= allowed
    return table if is_mean else None


def is_worth_a_table(loss: TracedLoss) -> bool:
    size = loss.feed.batch_size
    if size is None or loss.feed.takes_key:
        return False
    return count_examples(loss.data) <= MAX_TABLE_BATCHES * size


def require_mean(loss: TracedLoss, single: Program, centre: Arrays, data: Pytree) -> None:
    """Pieces are averaged. This is tried beside w*, since there every example's loss may be 0."""
    size = loss.feed.piece_size
    assert size
    beside = jax.tree.map(lambda x: x + 0.01 * jnp.cos(np.arange(x.size).reshape(x.shape)), centre)
    _, by_batch, by_examples = _both_ways(
        loss, single, size, beside, rows_of(data, jnp.arange(size))
    )
    if abs(by_batch - by_examples) > 1e-3 * abs(by_examples):
        raise UserError(
            f"piece_size needs a loss that is a mean over examples: a piece gives "
            f"{by_batch[0]:.4g}, and the mean of its examples {by_examples[0]:.4g}"
        )


@functools.partial(jax.jit, static_argnames="size")
def _both_ways(
    loss: TracedLoss, single: Program, size: int, weights: Arrays, data: Pytree
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The examples' losses, those of batches that cover the data, and their examples' means."""
    count = count_examples(data)
    rows = jnp.arange(math.ceil(count / size) * size).reshape(size, -1).T % count
    table = example_losses(single, size, weights, loss.buffers, data)
    draws = jax.lax.map(lambda x: loss.draws[0](weights, loss.buffers, rows_of(data, x)), rows)
    return table, draws["loss"], table[rows].mean(axis=1)
