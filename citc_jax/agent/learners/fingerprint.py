"""What tells one optimiser or schedule from another: the arithmetic that it does.

Unlike a trial run, that is the same on all hardware, and it shows a setting that first matters
after a million steps.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from citc_jax.errors import UserError, first_line

BOOKKEEPING = re.compile("broadcast_in_dim|convert_element_type|copy|reshape|squeeze|debug_.*")
"""Primitives that do no arithmetic, and that come and go between versions of JAX."""


def fingerprint(failure: str, function: Callable[..., Any], *shapes: Any) -> list[Any]:
    """Its operations in order, with their constants. `failure` begins the error if it has one."""
    try:
        program = jax.make_jaxpr(function)(*shapes)
    except Exception as error:
        raise UserError(f"{failure}: {first_line(error)}") from error
    return [*_operations(program), *(str(result.dtype) for result in program.out_avals)]


def _operations(program: Any) -> Iterator[Any]:
    yield from map(_plain, getattr(program, "consts", ()))
    for equation in program.eqns:
        name, parameters = equation.primitive.name, jax.tree.leaves(equation.params)
        inner = [x for x in parameters if isinstance(x, core.Jaxpr | core.ClosedJaxpr)]
        if not (inner or BOOKKEEPING.fullmatch(name)):
            yield f"{name}{[x for x in parameters if type(x) in (int, float)]}"
        yield from _literals(equation.invars)
        for each in inner:
            yield from _operations(each)
    yield from _literals(getattr(program, "jaxpr", program).outvars)


def _literals(variables: list[Any]) -> Iterator[np.ndarray]:
    return (_plain(x.val) for x in variables if isinstance(x, core.Literal))


def _plain(constant: Any) -> np.ndarray:
    if jnp.issubdtype(dtype := jnp.result_type(constant), jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(constant))
    return np.asarray(constant, dtype)
