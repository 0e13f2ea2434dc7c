"""A user's loss and observables, as programs of `(weights, buffers, *arguments)`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import Mesh

from citc_jax.errors import UserError
from citc_jax.slt.adapters.arrays import as_array, by_path, is_floating
from citc_jax.slt.adapters.model import Arrays, Model
from citc_jax.slt.adapters.program import Program, reads_first_argument, trace
from citc_jax.slt.target import RESERVED, Draw


@dataclass(frozen=True)
class ModelLoss:
    """A loss, and what it is called with."""

    function: Callable[..., jax.Array]
    model: Model
    mesh: Mesh | None
    arguments: tuple = ()  # examples of those after the model
    takes_key: bool = False  # as the last of them

    def __post_init__(self) -> None:
        batches = len(self.arguments) - self.takes_key
        names = ["params", *["batch"] * batches, *["key"] * self.takes_key]
        hint = "`data=` adds a batch, `takes_key=True` a key"
        _require_call("the loss", self.function, names, hint)
        if self.model.has_streams and not self.takes_key and self._uses_streams():
            raise UserError(
                "the model draws random numbers, as dropout does, in a loss with no key: call "
                "model.eval(), or give takes_key=True to draw them afresh at each step"
            )

    def value(self) -> Program:
        return trace(lambda *inputs: self._draw(*inputs)["loss"], self._inputs, self.mesh)

    def draw(self) -> Program:
        """It gives the `loss`, and each auxiliary value."""
        return trace(self._draw, self._inputs, self.mesh)

    def draw_and_gradient(self) -> Program:
        def loss_and_draw(*inputs: Any) -> tuple[jax.Array, Draw]:
            return (draw := self._draw(*inputs))["loss"], draw

        differentiate = jax.grad(loss_and_draw, has_aux=True)
        return trace(lambda *inputs: differentiate(*inputs)[::-1], self._inputs, self.mesh)

    @property
    def _inputs(self) -> tuple:
        return self.model.weights, self.model.buffers, *self.arguments

    def _draw(self, weights: Arrays, buffers: Arrays, *arguments: Any) -> Draw:
        key = arguments[-1] if self.takes_key else None
        return self._seeded(key, weights, buffers, *arguments)

    def _seeded(
        self, key: jax.Array | None, weights: Arrays, buffers: Arrays, *arguments: Any
    ) -> Draw:
        result = self.function(self.model.whole(weights, buffers, key), *arguments)
        value, auxiliary = result if type(result) is tuple and len(result) == 2 else (result, None)
        batch = jax.tree.leaves(arguments[: len(arguments) - self.takes_key])
        shapes = (), *(x.shape[:1] for x in batch[:1])
        if not isinstance(value, jax.Array) or value.shape not in shapes or not is_floating(value):
            found = jax.typeof(value) if isinstance(value, jax.Array) else type(value).__name__
            wanted = "one floating-point JAX number" + ", or one for each example" * bool(batch)
            raise UserError(f"the loss must return {wanted}, not {found}")
        return _named(auxiliary) | {"loss": value.mean() if value.shape else value}

    def _uses_streams(self) -> bool:
        inputs = jax.random.key(0), *self._inputs
        return reads_first_argument(self._seeded, inputs, self.mesh)


def observer(observables: Mapping[str, Callable], model: Model, mesh: Mesh | None) -> Program:
    """It gives an array for each name."""
    for name, observable in observables.items():
        _require_call(f"the observable {name!r}", observable, ["params"], "it gets no data")

    def observe(weights: Arrays, buffers: Arrays) -> dict[str, jax.Array]:
        results = {name: each(model.whole(weights, buffers)) for name, each in observables.items()}
        return {k: as_array(f"the result of the observable {k!r}", x) for k, x in results.items()}

    return trace(observe, (model.weights, model.buffers), mesh)


def require_free_names(names: Iterable[Any], taken: Iterable[str], what: str) -> None:
    for name in names:
        if not isinstance(name, str) or name in taken:
            fault = "is taken" if isinstance(name, str) else "is not text"
            raise UserError(f"the name {name!r} {fault}: call that {what} something else")


def _named(auxiliary: Any) -> Draw:
    """By their keys, joined with `/`. Those with no name of their own come under `aux`."""
    tree = auxiliary if isinstance(auxiliary, dict) else {"aux": auxiliary}
    require_free_names(named := by_path(tree), RESERVED, "auxiliary value")
    return {name: as_array(f"the auxiliary value {name!r}", x) for name, x in named.items()}


def _require_call(what: str, function: Any, arguments: list[str], hint: str) -> None:
    if not callable(function):
        raise UserError(f"{what} must be a function, not a {type(function).__name__}")
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise UserError(f"{what} must take ({', '.join(arguments)}): {error}; {hint}") from error
    except ValueError:
        pass  # It has no signature to read.
