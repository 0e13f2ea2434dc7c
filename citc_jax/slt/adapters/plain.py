"""A traced function, traced again in float32 at least and without its mesh.

The user's own code runs only on the types that it was written for, so strict operations such as
`lax.conv` and constraints that name a mesh's axes both work. Gradients must be taken before this,
since custom rules for them are dropped.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from citc_jax.errors import UserError
from citc_jax.slt.adapters.arrays import cast, gathered, wide_dtype, widened

PLACEMENTS = {"sharding_constraint", "reshard", "mesh_cast", "device_put"}
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
"""Primitives that only call a program, and the parameter that holds it."""
FIXED_TYPES = {"bitcast_convert_type", "pure_callback", "io_callback", "ffi_call"}
"""Primitives that must see the user's own types."""


def made_plain(program: core.ClosedJaxpr, had_mesh: bool) -> core.ClosedJaxpr:
    """Its constants are copies, which later changes to the user's arrays do not reach."""
    copies = [x.copy() if isinstance(x, np.ndarray) else gathered(x) for x in program.consts]
    program = core.ClosedJaxpr(program.jaxpr, copies)
    return _retraced(program) if had_mesh or not _is_plain(program.jaxpr) else program


def _is_plain(jaxpr: core.Jaxpr) -> bool:
    return not any(
        equation.primitive.name in PLACEMENTS | {"shard_map"}
        or not all(_has_plain_type(x.aval) for x in (*equation.invars, *equation.outvars))
        for equation in _equations(jaxpr)
    ) and all(_has_plain_type(x.aval) for x in (*jaxpr.invars, *jaxpr.outvars))


def _equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _has_plain_type(aval: Any) -> bool:
    if not isinstance(aval, jax.core.ShapedArray):
        return True
    return aval.dtype == wide_dtype(aval.dtype) and aval.sharding.mesh.empty


def _retraced(program: core.ClosedJaxpr) -> core.ClosedJaxpr:
    shapes = [
        jax.ShapeDtypeStruct(x.shape, wide_dtype(x.dtype), weak_type=x.weak_type)
        for x in program.in_avals
    ]
    return jax.make_jaxpr(functools.partial(_evaluate, program))(*shapes)


def _evaluate(program: core.ClosedJaxpr, *arguments: Any) -> list[Any]:
    jaxpr, constants = program.jaxpr, map(_plain_constant, program.consts)
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [_plain_literal(x) if isinstance(x, core.Literal) else values[x] for x in variables]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, _apply(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)


def _plain_constant(value: Any) -> Any:
    with jax.ensure_compile_time_eval():
        return widened(gathered(value))


def _plain_literal(literal: core.Literal) -> Any:
    """A NumPy number stays a literal, which a program inside an equation needs."""
    kind = _dtype(literal)
    if jax.dtypes.issubdtype(kind, jax.dtypes.extended):
        return _plain_constant(literal.val)
    return np.asarray(literal.val, wide_dtype(kind))


def _dtype(variable: Any) -> Any:
    return variable.aval.dtype


def _apply(equation: core.JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
    primitive, params = equation.primitive, equation.params
    if primitive.name == "shard_map":
        raise UserError("chains use the devices themselves: give a loss without jax.shard_map")
    if primitive.name in PLACEMENTS:
        return inputs
    if primitive.name in CALLS:
        return _evaluate(params[CALLS[primitive.name]], *inputs)
    if primitive.name in FIXED_TYPES:
        inputs = [cast(x, _dtype(old)) for x, old in zip(inputs, equation.invars, strict=True)]
    else:
        params = {name: _plain_parameter(value) for name, value in params.items()}
    results = primitive.bind(*inputs, **params)
    return list(map(widened, results if primitive.multiple_results else [results]))


def _plain_parameter(value: Any) -> Any:
    if isinstance(value, core.ClosedJaxpr):
        return _retraced(value)
    if isinstance(value, core.Jaxpr):
        return _retraced(core.ClosedJaxpr(value, ())).jaxpr
    if isinstance(value, np.dtype):
        return wide_dtype(value)
    if isinstance(value, jax.sharding.NamedSharding):
        return None
    if type(value) is tuple:
        return tuple(map(_plain_parameter, value))
    return value
