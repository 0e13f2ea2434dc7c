"""Which weights the policy can depend on, and which serve only a critic or nothing at all.

It is read from the network's program, backwards from the logits. A gradient would not do: that of
a dead ReLU's weights is 0 too, yet they matter once a chain has moved.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from citc_jax.agent.fast.lowering import Native
from citc_jax.agent.network import Network, Params, example_observations
from citc_jax.world.indexed import IndexedWorld

CALLS = {
    "jit": "jaxpr",
    "checkpoint": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
"""Primitives that only run a program on their inputs, and the parameter that holds it."""
SELECTING = {"slice", "split", "unstack"}
INCREASING = SELECTING | {
    *("add", "mul", "dot_general", "tanh", "convert_element_type"),
    *("broadcast_in_dim", "concatenate", "reshape", "squeeze", "transpose"),
}
"""With inputs of 1, these have a positive slope wherever an output depends on an input.

That follows single entries, such as the value's column in a layer that also gives the logits. Any
other primitive is taken to need the whole of every input, which never leaves out too much.
"""


def policy_weights(params: Params, world: IndexedWorld, network: Any) -> np.ndarray:
    """bool [weight], in the order of `ravel_pytree`. The `Network` must be hashable."""
    leaves, structure = jax.tree.flatten(params)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves)
    return _policy_weights(structure, shapes, world, network)


@functools.lru_cache(maxsize=16)
def _policy_weights(
    structure: Any, shapes: tuple[Any, ...], world: IndexedWorld, network: Network
) -> np.ndarray:
    def logits(params: Params) -> jax.Array:
        inputs = example_observations(world, 1), jnp.zeros((1, 1), int)
        return network.apply(params, world, *inputs, Native()).logits

    program = jax.make_jaxpr(logits)(jax.tree.unflatten(structure, shapes))
    needed = _needed_inputs(program.jaxpr, [np.ones(x.shape, bool) for x in program.out_avals])
    return np.concatenate([flags.ravel() for flags in needed])


def _needed_inputs(program: Any, of_outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Flags in the shape of each input, from flags in the shape of each output."""
    found: dict[Any, np.ndarray] = {}

    def read(variables: Sequence[Any]) -> list[np.ndarray]:
        return [found.get(x, np.zeros(_shape(x), bool)) for x in variables]

    def mark(variables: Sequence[Any], flags: Sequence[np.ndarray]) -> None:
        for variable, new in zip(variables, flags, strict=True):
            if not isinstance(variable, core.Literal):
                found[variable] = found.get(variable, False) | new

    mark(program.outvars, of_outputs)
    for equation in reversed(program.eqns):
        wanted = read(equation.outvars)
        if any(flags.any() for flags in wanted):
            mark(equation.invars, _through(equation, wanted))
    return read(program.invars)


def _through(equation: Any, wanted: list[np.ndarray]) -> list[np.ndarray]:
    primitive, name = equation.primitive, equation.primitive.name
    if name in CALLS:
        inner = equation.params[CALLS[name]]
        return _needed_inputs(getattr(inner, "jaxpr", inner), wanted)
    is_partial = name in SELECTING or not all(flags.all() for flags in wanted)
    types = [x.aval.dtype for x in (*equation.invars, *equation.outvars) if name in INCREASING]
    if not (is_partial and types and all(jnp.issubdtype(x, jnp.floating) for x in types)):
        return [np.ones(_shape(x), bool) for x in equation.invars]

    def run(*inputs: jax.Array) -> list[jax.Array]:
        return jax.tree.leaves(primitive.bind(*inputs, **equation.params))

    with jax.core.eval_context():
        outputs, pull = jax.vjp(run, *(jnp.ones(_shape(x), x.aval.dtype) for x in equation.invars))
        slopes = pull([flags.astype(x.dtype) for flags, x in zip(wanted, outputs, strict=True)])
    return [np.asarray(slope) != 0 for slope in slopes]


def _shape(variable: Any) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())
