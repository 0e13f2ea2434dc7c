"""A user's loss in the form that a `Target` takes."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.tree_util import Partial

from citc_jax.errors import UserError
from citc_jax.slt.adapters.arrays import widened
from citc_jax.slt.adapters.model import Arrays, Model
from citc_jax.slt.adapters.program import Program, programs_in
from citc_jax.slt.losses import examples
from citc_jax.slt.losses.data import count_examples
from citc_jax.slt.losses.traced import Batch, TracedLoss, UserLoss, trace_loss
from citc_jax.slt.target import CheapGradient, Draw, Pytree, Target

ASSUMED_SAVING = 16
"""An estimate that draws no batch is taken to be this many times cheaper than the exact loss."""


class Prepared(NamedTuple):
    target: Target
    draw: Draw  # at w*
    programs: list[Program]  # the user's loss, as it was traced


def prepare(
    loss: UserLoss,
    model: Model,
    data: Pytree,
    mesh: Mesh | None,
    *,
    is_streamed: bool,
    nbeta: float,
) -> Prepared:
    """The target around the model's weights. For a stream, `data` is its first batch."""
    centre, cheap, estimate = jax.tree.map(widened, model.weights), None, None
    if loss.estimate is not None:
        size, estimate = loss.estimate.batch_size, trace_loss(loss.estimate, model, data, mesh)
        saving = count_examples(data) / size if size else float(ASSUMED_SAVING)
        cheap = CheapGradient(Partial(_gradient, estimate), saving)
    traced = trace_loss(loss, model, data, mesh)
    is_random = loss.is_random or is_streamed
    reference = centre if is_random else None
    wants_table, has_pieces = examples.is_worth_a_table(traced), traced.feed.piece_size
    if (wants_table or has_pieces) and (single := _one_example(loss, model, data, mesh)):
        if has_pieces:
            examples.require_mean(traced, single, centre, data)
        table = examples.centre_table(traced, single, centre, nbeta) if wants_table else None
        reference = reference if table is None else table
    traced = traced._replace(data=None) if is_streamed else traced
    target = Target(
        loss=Partial(_draw_and_gradient, traced, reference),
        centre=centre,
        free=jnp.asarray(model.free) if model.is_masked else None,
        value=None if is_random else Partial(_exact_draw, traced),
        cheap=cheap,
        batch=data if is_streamed else None,
    )
    return Prepared(target, _checked_draw(target), programs_in((traced, estimate)))


def _checked_draw(target: Target) -> Draw:
    """The draw at w*, once that and the gradients there are seen to be finite."""
    draw, smooth = _at_centre(jax.random.key(0), target)
    if not math.isfinite(draw["loss"]):
        raise UserError(f"the loss at params must be one finite number, not {draw['loss']}")
    if not smooth:
        raise UserError("the loss's gradient at params is not finite: is a root of 0 taken?")
    return draw


def _one_example(loss: UserLoss, model: Model, data: Pytree, mesh: Mesh | None) -> Program | None:
    """None for a loss that needs a key, or that was written for one size of batch."""
    if loss.takes_key:
        return None
    try:
        return examples.one_example(loss.function, model, data, mesh)
    except Exception:  # It has been traced on a whole batch, so only the size is at fault.
        return None


@jax.jit
def _at_centre(key: jax.Array, target: Target) -> tuple[Draw, jax.Array]:
    draw, gradient = target.evaluate(jax.random.clone(key), target.origin)
    if target.cheap:
        gradient += target.cheap_gradient(jax.random.clone(key), target.origin)
    return draw, jnp.isfinite(gradient).all()


def _draw_and_gradient(
    loss: TracedLoss,
    reference: Arrays | jax.Array | None,
    key: jax.Array,
    weights: Arrays,
    streamed: Pytree = None,
) -> tuple[Draw, Arrays]:
    """A random loss is also recorded at w*, on the same batch, so that most of its noise cancels.

    For that, `reference` is a table of the examples' losses at w*, or else w* itself.
    """
    same_key, data = jax.random.clone(key), loss.data if streamed is None else streamed
    batch = loss.feed.batch(key, data)
    draw, gradient = loss.mean(loss.draws_and_gradients, weights, batch)
    if isinstance(reference, dict):
        again = loss.feed.batch(same_key, data)
        draw["centre_loss"] = loss.mean(loss.draws, reference, again)["loss"]
    elif reference is not None:
        draw["centre_loss"] = reference[batch.rows].mean()
    return draw, gradient


def _exact_draw(loss: TracedLoss, weights: Arrays) -> Draw:
    return loss.mean(loss.draws, weights, Batch(loss.data, None))


def _gradient(loss: TracedLoss, key: jax.Array, weights: Arrays) -> Arrays:
    return loss.mean(loss.draws_and_gradients, weights, loss.feed.batch(key, loss.data))[1]
