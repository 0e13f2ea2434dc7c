"""What tells one optimiser or schedule from another: the arithmetic that it does.

Unlike a trial run, that is the same on all hardware, and it shows a setting that first matters
after a million steps.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from citc_jax.errors import UserError, first_line

BOOKKEEPING = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze"}
"""Primitives that do no arithmetic, and that come and go between versions of JAX."""


def fingerprint(failure: str, function: Callable[..., Any], *shapes: Any) -> list[str]:
    """A hash of each result's formula, and its type. `failure` begins the error, if it has one."""
    try:
        program = jax.make_jaxpr(function)(*shapes)
    except Exception as error:
        raise UserError(f"{failure}: {first_line(error)}") from error
    return [*_formulas(program), *(str(result.dtype) for result in program.out_avals)]


def _formulas(program: Any, inputs: Sequence[str] | None = None) -> list[str]:
    """The hashes of the program's results, from those of its inputs, or else from their places."""
    jaxpr = getattr(program, "jaxpr", program)
    known = {variable: str(place) for place, variable in enumerate(jaxpr.invars)}
    known |= zip(jaxpr.invars, inputs or (), strict=False)
    known |= zip(jaxpr.constvars, map(_constant, getattr(program, "consts", ())), strict=True)

    def read(variables: Sequence[Any]) -> list[str]:
        return [_constant(x.val) if isinstance(x, core.Literal) else known[x] for x in variables]

    for equation in jaxpr.eqns:
        known |= zip(equation.outvars, _results(equation, read(equation.invars)), strict=True)
    return read(jaxpr.outvars)


def _results(equation: Any, operands: list[str]) -> list[str]:
    name, parameters = equation.primitive.name, jax.tree.leaves(equation.params)
    if name in BOOKKEEPING:
        return operands[:1]
    if name == "jit":
        return _formulas(equation.params["jaxpr"], operands)
    numbers = [x for x in parameters if type(x) in (int, float)]
    inner = [_formulas(x) for x in parameters if isinstance(x, core.Jaxpr | core.ClosedJaxpr)]
    formula = f"{name}{operands}{numbers}{inner}"
    return [_hash(f"{formula}{place}".encode()) for place in range(len(equation.outvars))]


def _constant(value: Any) -> str:
    if jnp.issubdtype(dtype := jnp.result_type(value), jax.dtypes.prng_key):
        return _constant(jax.random.key_data(value))
    return _hash(np.asarray(value, dtype).tobytes())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
