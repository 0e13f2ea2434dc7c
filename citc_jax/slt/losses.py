"""Users' losses, in the form that a `Target` takes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.tree_util import Partial, keystr

from citc_jax.errors import UserError
from citc_jax.slt.adapters.arrays import as_array, gathered, widened
from citc_jax.slt.adapters.functions import ModelLoss, observer
from citc_jax.slt.adapters.model import Arrays, Model
from citc_jax.slt.adapters.program import Program
from citc_jax.slt.target import CheapGradient, Draw, Pytree, Target

Observable = Callable[[Pytree], jax.Array]
RESERVED = (
    *("loss", "centre_loss", "distance", "acceptance", "step_size", "step_heat", "step_cost"),
    *("test_interval", "gradient_batches", "still_tuning"),
)
ASSUMED_SAVING = 16
"""An estimate that draws no batch is taken to be this many times cheaper than the exact loss."""


class UserLoss(NamedTuple):
    """`function(params)`, with a batch of data as a further argument, or a key, or both."""

    function: Callable[..., jax.Array]
    batch_size: int | None = None
    takes_key: bool = False
    estimate: "UserLoss | None" = None  # a cheaper loss, whose gradient stands in for this one's

    @property
    def is_random(self) -> bool:
        return self.takes_key or self.batch_size is not None


class Prepared(NamedTuple):
    target: Target
    draw: Draw  # at w*
    convolves: bool


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Feed:
    """What a loss gets after the weights."""

    batch_size: int | None
    takes_key: bool

    def arguments(self, key: jax.Array, data: Pytree) -> tuple:
        """A batch is drawn with replacement."""
        batch_key, own_key = jax.random.split(key)
        if self.batch_size is not None:
            rows = jax.random.randint(batch_key, (self.batch_size,), 0, _examples(data))
            data = jax.tree.map(lambda x: jnp.take(x, rows, axis=0, mode="clip"), data)
        return (*([] if data is None else [data]), *([own_key] if self.takes_key else []))


class _Traced(NamedTuple):
    """A loss as programs, with the arrays that they read beside the weights."""

    value: Program
    value_and_gradient: Program
    feed: _Feed
    buffers: Arrays
    data: Pytree

    def inputs(self, key: jax.Array, weights: Arrays) -> tuple:
        return weights, self.buffers, *self.feed.arguments(key, self.data)


def prepare(
    loss: UserLoss,
    observables: Mapping[str, Observable],
    model: Model,
    data: Pytree,
    key: jax.Array,
    mesh: Mesh | None,
) -> Prepared:
    """The target around the model's weights, once each argument is seen to be sound."""
    if name := next((name for name in observables if name in RESERVED), None):
        raise UserError(f"the name {name!r} is taken: call that observable something else")
    data = jax.tree.map_with_path(
        lambda path, x: as_array(f"data{keystr(path)}", gathered(x)), data
    )
    cheap = None
    if loss.estimate is not None:
        size, estimate = loss.estimate.batch_size, _traced(loss.estimate, model, data, key, mesh)
        saving = _examples(data) / size if size else float(ASSUMED_SAVING)
        cheap = CheapGradient(Partial(_gradient, estimate), saving)
    traced, observe = _traced(loss, model, data, key, mesh), observer(observables, model, mesh)
    centre = jax.tree.map(widened, model.weights)
    target = Target(
        loss=Partial(_draw_and_gradient, traced, observe, centre if loss.is_random else None),
        centre=centre,
        free=jnp.asarray(model.free) if model.is_masked else None,
        value=None if loss.is_random else Partial(_exact_draw, traced, observe),
        cheap=cheap,
    )
    draw, smooth = _at_centre(key, target)
    if not math.isfinite(draw["loss"]):
        raise UserError(f"the loss at params must be one finite number, not {draw['loss']}")
    if not smooth:
        raise UserError("the loss's gradient at params is not finite: is a root of 0 taken?")
    programs = jax.tree.leaves(target, is_leaf=lambda x: isinstance(x, Program))
    return Prepared(target, draw, any(isinstance(x, Program) and x.convolves for x in programs))


def _traced(
    loss: UserLoss, model: Model, data: Pytree, key: jax.Array, mesh: Mesh | None
) -> _Traced:
    if loss.batch_size is not None:
        counts = {x.shape[:1] for x in jax.tree.leaves(data)}
        if not counts:
            raise UserError("batch_size needs data")
        if len(counts) > 1 or counts & {(), (0,)}:
            raise UserError("every array of data must have the same number of examples, 1 or more")
    feed = _Feed(loss.batch_size, loss.takes_key)
    arguments = jax.eval_shape(_Feed.arguments, feed, key, data)
    bound = ModelLoss(loss.function, model, mesh, arguments, loss.takes_key)
    return _Traced(bound.value(), bound.value_and_gradient(), feed, model.buffers, data)


def _examples(data: Pytree) -> int:
    return len(jax.tree.leaves(data)[0])


@jax.jit
def _at_centre(key: jax.Array, target: Target) -> tuple[Draw, jax.Array]:
    """The draw, and whether the gradients are finite."""
    draw, gradient = target.evaluate(jax.random.clone(key), target.origin)
    if target.cheap:
        gradient += target.cheap_gradient(jax.random.clone(key), target.origin)
    return draw, jnp.isfinite(gradient).all()


def _draw_and_gradient(
    loss: _Traced, observe: Program, centre: Arrays | None, key: jax.Array, weights: Arrays
) -> tuple[Draw, Arrays]:
    """A random loss is also taken at `centre`, on the same batch, so most of its noise cancels."""
    same_key = jax.random.clone(key)
    value, gradient = loss.value_and_gradient(*loss.inputs(key, weights))
    draw = observe(weights, loss.buffers) | {"loss": value}
    if centre is not None:
        draw["centre_loss"] = loss.value(*loss.inputs(same_key, centre))
    return draw, gradient


def _exact_draw(loss: _Traced, observe: Program, weights: Arrays) -> Draw:
    arguments = () if loss.data is None else (loss.data,)
    return observe(weights, loss.buffers) | {"loss": loss.value(weights, loss.buffers, *arguments)}


def _gradient(loss: _Traced, key: jax.Array, weights: Arrays) -> Arrays:
    return loss.value_and_gradient(*loss.inputs(key, weights))[1]
