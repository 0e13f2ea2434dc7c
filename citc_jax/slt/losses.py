"""Users' losses, in the form that a `Target` takes."""

import hashlib
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial, keystr

from citc_jax.errors import UserError, first_line
from citc_jax.slt.convolutions import with_fast_convolutions
from citc_jax.slt.target import CheapGradient, Draw, Pytree, Target, free_weights

Observable = Callable[[Pytree], jax.Array]
RESERVED = (
    *("loss", "centre_loss", "distance", "acceptance", "step_size", "step_heat", "step_cost"),
    *("test_interval", "gradient_batches", "still_tuning"),
)
ASSUMED_SAVING = 16
"""An estimate that draws no batch is taken to be this many times cheaper than the exact loss."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class UserLoss:
    """`function(params)`, with a batch of data as a further argument, or a key, or both."""

    function: Callable[..., jax.Array]
    batch_size: int | None
    takes_key: bool
    observables: tuple[tuple[str, Observable], ...]
    estimate: "UserLoss | None" = None  # a cheaper loss, whose gradient stands in for this one's
    # A hash of what they trace to, so that chains are compiled anew once a global has changed.
    program: str = ""

    @property
    def is_random(self) -> bool:
        return self.takes_key or self.batch_size is not None

    def arguments(self, key: jax.Array, data: Pytree) -> tuple:
        """What follows the weights. A batch is drawn with replacement."""
        batch_key, own_key = jax.random.split(key)
        if self.batch_size is not None:
            examples = len(jax.tree.leaves(data)[0])
            rows = jax.random.randint(batch_key, (self.batch_size,), 0, examples)
            data = jax.tree.map(lambda x: jnp.take(x, rows, axis=0, mode="clip"), data)
        return (*([] if data is None else [data]), *([own_key] if self.takes_key else []))

    def value(self, params: Pytree, *arguments: Any) -> jax.Array:
        value = self.function(params, *arguments)
        if not isinstance(value, jax.Array) or value.shape or not _is_floating(value):
            found = jax.typeof(value) if isinstance(value, jax.Array) else type(value).__name__
            raise UserError(f"the loss must return one floating-point JAX number, not {found}")
        return value

    def observe(self, params: Pytree) -> Draw:
        return {
            name: _as_array(f"the result of the observable {name!r}", observable(params))
            for name, observable in self.observables
        }


class Prepared(NamedTuple):
    target: Target
    draw: Draw  # at w*
    convolves: bool


def prepare(loss: UserLoss, params: Pytree, data: Pytree, mask: Pytree, key: jax.Array) -> Prepared:
    """The target around `params`, once each argument is seen to be sound."""
    centre = jax.tree.map_with_path(_as_weights, params)
    data = jax.tree.map_with_path(lambda path, x: _as_array(f"data{keystr(path)}", x), data)
    for each in filter(None, (loss.estimate, loss)):
        _check(each, centre, data)
    free = None if mask is None else _free(mask, centre)

    def target(loss: UserLoss, data: Pytree, centre: Pytree, free: jax.Array | None) -> Target:
        return Target(
            loss=Partial(_draw_and_gradient, loss, data, centre),
            centre=centre,
            free=free,
            value=None if loss.is_random else Partial(_exact_draw, loss, data),
            cheap=_cheap(loss, data),
        )

    def at_centre(key: jax.Array, *arrays: Any) -> tuple[Draw, jax.Array]:
        probe = target(loss, *arrays)
        draw, gradient = probe.evaluate(key, probe.origin)
        if probe.cheap:
            gradient += probe.cheap_gradient(jax.random.clone(key), probe.origin)
        return draw, jnp.isfinite(gradient).all()

    lowered = jax.jit(at_centre).lower(key, data, centre, free)
    draw, smooth = lowered.compile()(key, data, centre, free)
    if not math.isfinite(draw["loss"]):
        raise UserError(f"the loss at params must be one finite number, not {draw['loss']}")
    if not smooth:
        raise UserError("the loss's gradient at params is not finite: is a root of 0 taken?")
    text = lowered.as_text()
    traced = replace(loss, program=hashlib.sha256(text.encode()).hexdigest())
    return Prepared(target(traced, data, centre, free), draw, "stablehlo.convolution" in text)


def _draw_and_gradient(
    loss: UserLoss, data: Pytree, centre: Pytree, key: jax.Array, params: Pytree
) -> tuple[Draw, Pytree]:
    """A random loss is also taken at w*, on the same batch, so most of its noise cancels."""

    def evaluate() -> tuple[Draw, Pytree]:
        same_key = jax.random.clone(key)
        value, gradient = jax.value_and_grad(loss.value)(params, *loss.arguments(key, data))
        draw = loss.observe(params) | {"loss": value}
        if loss.is_random:
            draw["centre_loss"] = loss.value(centre, *loss.arguments(same_key, data))
        return draw, gradient

    return with_fast_convolutions(evaluate)


def _exact_draw(loss: UserLoss, data: Pytree, params: Pytree) -> Draw:
    arguments = () if data is None else (data,)
    return with_fast_convolutions(
        lambda: loss.observe(params) | {"loss": loss.value(params, *arguments)}
    )


def _gradient(loss: UserLoss, data: Pytree, key: jax.Array, params: Pytree) -> Pytree:
    """That of the loss's estimate."""
    cheap = loss.estimate
    assert cheap is not None
    return with_fast_convolutions(
        lambda: jax.grad(cheap.value)(params, *cheap.arguments(key, data))
    )


def _cheap(loss: UserLoss, data: Pytree) -> CheapGradient | None:
    if loss.estimate is None:
        return None
    size = loss.estimate.batch_size
    saving = len(jax.tree.leaves(data)[0]) / size if size else float(ASSUMED_SAVING)
    return CheapGradient(Partial(_gradient, loss, data), saving)


def _is_floating(array: jax.Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def _as_array(name: str, leaf: Any) -> jax.Array:
    try:
        return jnp.asarray(leaf)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} is not an array of numbers: {first_line(error)}") from error


def _as_weights(path: Any, leaf: Any) -> jax.Array:
    """Half precision is too coarse for a chain's steps, so it becomes float32."""
    array = _as_array(f"params{keystr(path)}", leaf)
    if not _is_floating(array):
        raise UserError(f"params{keystr(path)} is {array.dtype}, not floating-point")
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _free(mask: Pytree, centre: Pytree) -> jax.Array:
    if any(isinstance(x, str) or callable(x) for x in jax.tree.leaves(mask)):
        raise UserError("mask must hold booleans in the form of params, not names or functions")
    try:
        free = free_weights(mask, centre)
    except (ValueError, TypeError) as error:
        raise UserError(f"mask does not have the form of params: {first_line(error)}") from error
    if not free.any():
        raise UserError("mask leaves no weight to sample")
    return free


def _check(loss: UserLoss, centre: Pytree, data: Pytree) -> None:
    if not any(x.size for x in jax.tree.leaves(centre)):
        raise UserError("params holds no weights")
    if loss.batch_size is not None:
        counts = {x.shape[:1] for x in jax.tree.leaves(data)}
        if not counts:
            raise UserError("batch_size needs data")
        if len(counts) > 1 or counts & {(), (0,)}:
            raise UserError("every array of data must have the same number of examples, 1 or more")
    names = ["params", *["batch"] * (data is not None), *["key"] * loss.takes_key]
    _require_call("the loss", loss.function, names, "`data=` adds a batch, `takes_key=True` a key")
    for name, observable in loss.observables:
        if name in RESERVED:
            raise UserError(f"the name {name!r} is taken: call that observable something else")
        _require_call(f"the observable {name!r}", observable, ["params"], "it gets no data")


def _require_call(what: str, function: Any, arguments: list[str], hint: str) -> None:
    if not callable(function):
        raise UserError(f"{what} must be a function, not a {type(function).__name__}")
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise UserError(f"{what} must take ({', '.join(arguments)}): {error}; {hint}") from error
    except ValueError:
        pass  # It has no signature to read.
