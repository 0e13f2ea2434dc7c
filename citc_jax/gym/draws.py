"""A random function's results as a finite list with chances: exactly, or from sampled keys."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.gym.program import INTEGER, NORMAL, UNIFORM, Operation, Slot, slots_among, trace
from citc_jax.gym.weighted import WEIGHTED, count_indices, with_weighted_choices

RandomFunction = Callable[..., tuple[Any, jax.Array]]
"""From a key and further arguments to a state and a reward."""
_READABLE = (UNIFORM, INTEGER, NORMAL, WEIGHTED)
_COMPARISONS = ("lt", "le", "gt", "ge")
_LINEAR = ("add", "sub", "neg", "mul", "div", "select_n", "reshape", "squeeze", "broadcast_in_dim")


class Draws(NamedTuple):
    """The ways in which a `RandomFunction` can turn out. Several may give the same results."""

    size: int
    is_exact: bool
    run: Callable[..., tuple[Any, jax.Array, jax.Array]]  # from a way's number and the arguments

    def all(self, *arguments: Any) -> tuple[Any, jax.Array, jax.Array]:
        """The states, the rewards and the chances, as arrays [way]."""
        return jax.vmap(lambda way: self.run(way, *arguments))(jnp.arange(self.size))


def fixed_key(number: Any) -> jax.Array:
    """The same in every process, whichever generator JAX is set to use."""
    return jax.random.fold_in(jax.random.key(0, impl="threefry2x32"), number)


def sampled_draws(function: RandomFunction, samples: int) -> Draws:
    def run(way: jax.Array, *arguments: Any) -> tuple[Any, jax.Array, jax.Array]:
        return *function(fixed_key(way), *arguments), jnp.float32(1 / samples)

    return Draws(samples, False, run)


def exact_draws(function: RandomFunction, *examples: Any, most: int) -> Draws | None:
    """Every way, or None if there are over `most` or the function's code does not show them.

    A weighted choice, or a whole number from a fixed range, branches on each value. A uniform
    number branches wherever it is compared. Gaussian noise that is only added to the reward is left
    out, which keeps its mean.
    """
    program = trace(lambda *arguments: function(fixed_key(0), *arguments), *examples)
    operations, _ = with_weighted_choices(program).needed_for(program.outputs)
    uniform = {each.results[0] for each in operations if each.name == UNIFORM}
    if not (
        _are_independent([each for each in operations if each.is_random])
        and _are_only_compared(uniform, operations, program.outputs)
        and _is_noise_only_added(operations, program.outputs)
    ):
        return None
    branches = [_branches(each, uniform) for each in operations]
    size = math.prod(
        count ** math.prod(each.results[0].shape)
        for each, count in zip(operations, branches, strict=True)
    )
    if size > most:
        return None

    def run(way: jax.Array, *arguments: Any) -> tuple[Any, jax.Array, jax.Array]:
        path = _Path(way, dict(zip(program.inputs, jax.tree.leaves(arguments), strict=True)))
        for operation, count in zip(operations, branches, strict=True):
            path.follow(operation, count)
        state, reward = jax.tree.unflatten(program.structure, map(path.read, program.outputs))
        return state, reward, path.chance

    return Draws(size, True, run)


class _Path:
    """One way through a program. Each digit of the way's number settles one branch."""

    def __init__(self, way: jax.Array, values: dict[Slot, Any]) -> None:
        self.chance = jnp.float32(1)
        self._way, self._values = way, values
        self._ranges: dict[Slot, list[Any]] = {}  # where each uniform number is known to lie

    def read(self, value: Any) -> Any:
        return self._values[value] if isinstance(value, Slot) else value

    def follow(self, operation: Operation, branches: int) -> None:
        name, apply, arguments, (result, *_), _ = operation
        if name == UNIFORM:
            self._ranges[result] = list(map(self.read, arguments[1:]))
        elif name == NORMAL:
            self._values[result] = jnp.zeros(result.shape, result.dtype)
        elif name == INTEGER:
            offset = self._digits(branches, result.shape)
            self._values[result] = (arguments[1] + offset).astype(result.dtype)
            self.chance /= branches**offset.size
        elif name == WEIGHTED:
            self._values[result] = index = self._digits(branches, result.shape).astype(result.dtype)
            self.chance *= apply(*map(self.read, arguments[1:]))[0][index.reshape(())]
        elif branches > 1:
            self._values[result] = self._compare(operation)
        else:
            results = apply(*map(self.read, arguments))
            self._values.update(zip(operation.results, results, strict=True))

    def _compare(self, operation: Operation) -> jax.Array:
        first, second = operation.arguments
        is_first = isinstance(first, Slot) and first in self._ranges
        number, bound = (first, second) if is_first else (second, first)
        low, high = self._ranges[number]
        cut, is_below = jnp.clip(self.read(bound), low, high), self._digits(2, number.shape) == 0
        narrower = [jnp.where(is_below, low, cut), jnp.where(is_below, cut, high)]
        share = (narrower[1] - narrower[0]) / (high - low)
        self.chance *= jnp.prod(jnp.where(high > low, share, is_below))
        self._ranges[number] = narrower
        return is_below == (is_first == (operation.name in ("lt", "le")))

    def _digits(self, base: int, shape: tuple[int, ...]) -> jax.Array:
        count = math.prod(shape)
        digits = self._way // base ** np.arange(count) % base
        self._way //= base**count
        return digits.reshape(shape)


def _branches(operation: Operation, uniform: set[Slot]) -> int:
    """For each element of its result."""
    if operation.name == WEIGHTED:
        return count_indices(operation)
    if operation.name == INTEGER:
        _, low, high = operation.arguments
        return max(int(np.max(high)) - int(np.max(low)), 1)
    return 2 if slots_among(operation.arguments) & uniform else 1


def _are_independent(draws: list[Operation]) -> bool:
    """Whether all are of known kinds, each with a key of its own and whole numbers in one range."""
    keys = set()
    for draw in draws:
        if draw.name not in _READABLE or isinstance(key := draw.arguments[0], Slot):
            return False
        limits = draw.arguments[1:] if draw.name == INTEGER else []
        if any(isinstance(x, Slot) or np.unique(np.asarray(x)).size != 1 for x in limits):
            return False
        keys.add(np.asarray(jax.random.key_data(key)).tobytes())
    return len(keys) == len(draws)


def _are_only_compared(uniform: set[Slot], operations: list[Operation], outputs: list[Any]) -> bool:
    for operation in operations:
        used = [x for x in operation.arguments if isinstance(x, Slot) and x in uniform]
        shapes = [x.shape for x in used]
        if used and (operation.name not in _COMPARISONS or shapes != [operation.results[0].shape]):
            return False
    return not slots_among(outputs) & uniform


def _is_noise_only_added(operations: list[Operation], outputs: list[Any]) -> bool:
    """Whether Gaussian numbers reach only the last output, and that linearly."""
    noisy: set[Slot] = set()
    for name, _, arguments, results, _ in operations:
        places = [at for at, x in enumerate(arguments) if isinstance(x, Slot) and x in noisy]
        is_cast = name == "convert_element_type" and jnp.issubdtype(results[0].dtype, jnp.floating)
        is_curved = (name == "mul" and len(places) == 2) or (name == "div" and 1 in places)
        if places and (is_curved or not (is_cast or name in _LINEAR)):
            return False
        if places or name == NORMAL:
            noisy.update(results)
    return not slots_among(outputs[:-1]) & noisy
