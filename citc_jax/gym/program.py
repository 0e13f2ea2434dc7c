"""A JAX function as a flat list of operations, which shows what each result depends on.

Whatever is constant is worked out at once. So a branch that an environment's parameters turn off
is gone, and with it any random draw or field that only that branch reads.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

_WHOLE = "_uniform", "_randint", "_normal", "_gumbel", "searchsorted"
"""The inner names of JAX's functions that stay one operation. Each draw takes its key first."""
UNIFORM, INTEGER, NORMAL, GUMBEL, SEARCH = _WHOLE
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_GENERATORS = ("random_bits", "random_gamma", "threefry2x32", "rng_bit_generator", "rng_uniform")


@dataclass(frozen=True, eq=False)
class Slot:
    """An array that is known only when the program runs. Any other value is a constant."""

    shape: tuple[int, ...]
    dtype: Any


class Operation(NamedTuple):
    name: str  # a primitive's, or one of `_WHOLE`
    apply: Callable[..., list[jax.Array]]
    arguments: list[Any]
    results: list[Slot]
    is_random: bool


class Program(NamedTuple):
    """Its inputs and outputs are the leaves of the function's own."""

    inputs: list[Slot]
    operations: list[Operation]
    outputs: list[Any]
    structure: Any  # of the outputs

    def needed_for(self, outputs: Iterable[Any]) -> tuple[list[Operation], set[Slot]]:
        """The operations, in order, and the slots that these outputs depend on."""
        live, operations = slots_among(outputs), []
        for operation in reversed(self.operations):
            if live.intersection(operation.results):
                live |= slots_among(operation.arguments)
                operations.append(operation)
        return operations[::-1], live


def trace(function: Callable[..., Any], *examples: Any) -> Program:
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    inputs = list(map(_slot_for, closed.jaxpr.invars))
    operations: list[Operation] = []
    outputs = _inline(closed, inputs, operations)
    return Program(inputs, operations, outputs, jax.tree.structure(shapes))


def slots_among(values: Iterable[Any]) -> set[Slot]:
    return {x for x in values if isinstance(x, Slot)}


def _slot_for(variable: Any) -> Slot:
    return Slot(variable.aval.shape, variable.aval.dtype)


def _inline(closed: Any, arguments: Sequence[Any], operations: list[Operation]) -> list[Any]:
    """The results of a call. What cannot be worked out yet joins `operations`."""
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

    def read(x: Any) -> Any:
        return np.asarray(x.val, _slot_for(x).dtype) if isinstance(x, core.Literal) else known[x]

    for equation in jaxpr.eqns:
        name, values = equation.primitive.name, list(map(read, equation.invars))
        if name == "jit" and equation.params["name"] in _WHOLE:
            name = equation.params["name"]
        if name in _CALLS:
            results = _inline(equation.params[_CALLS[name]], values, operations)
        else:
            slots = list(map(_slot_for, equation.outvars))
            apply = functools.partial(_apply, equation)
            operation = Operation(name, apply, values, slots, _is_random(equation))
            if (results := _worked_out(operation)) is None:
                operations.append(operation)
                results = slots
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _worked_out(operation: Operation) -> Any:
    """Its results, if its constant arguments settle them, and else None."""
    name, apply, arguments, results, is_random = operation
    constants = [x for x in arguments if not isinstance(x, Slot)]
    if len(constants) == len(arguments) and not is_random:
        return apply(*arguments)
    if name == "select_n" and not isinstance(arguments[0], Slot):
        cases = np.unique(np.asarray(arguments[0]))
        return [arguments[1 + int(cases[0])]] if len(cases) == 1 else None
    if name in ("mul", "and") and any(not np.asarray(x).any() for x in constants):
        return [np.zeros(results[0].shape, results[0].dtype)]
    if name == "or" and any(x.dtype == bool and np.asarray(x).all() for x in constants):
        return [np.ones(results[0].shape, bool)]
    return None


def _apply(equation: core.JaxprEqn, *arguments: Any) -> list[jax.Array]:
    results = equation.primitive.bind(*arguments, **equation.params)
    return results if equation.primitive.multiple_results else [results]


def _is_random(equation: core.JaxprEqn) -> bool:
    inner = (each for jaxpr in core.jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return equation.primitive.name in _GENERATORS or any(map(_is_random, inner))
