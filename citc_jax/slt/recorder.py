"""What a block of steps records, and so how many steps it can hold."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from citc_jax.slt.target import Draw, Target

MAX_BLOCK = 1024
"""The most steps in one dispatch."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Recorder:
    """A sampler's draw is recorded at each step, and observables at steps 0, `every` and so on."""

    measure: Partial | None = None  # from weights to the observables
    names: tuple[str, ...] = field(default=(), metadata={"static": True})  # of the observables
    every: int = field(default=1, metadata={"static": True})
    capacity: int = field(default=MAX_BLOCK, metadata={"static": True})  # of a block, in steps

    @property
    def strides(self) -> dict[str, int]:
        return dict.fromkeys(self.names, self.every)

    def blank(self, draw: Draw, target: Target) -> Draw:
        """Room for a block of steps, each of which gives arrays shaped like `draw`."""
        observed = jax.eval_shape(self.measure, target.centre) if self.measure else {}
        return {
            name: jnp.zeros((entries(self.capacity, self.strides.get(name, 1)), *x.shape), x.dtype)
            for name, x in (draw | observed).items()
        }

    def observed(
        self, block: Draw, first: jax.Array, index: jax.Array, position: jax.Array, target: Target
    ) -> Draw:
        """`block`, with the observables of its step `index` if they are due."""

        def record(own: Draw) -> Draw:
            assert self.measure
            values = self.measure(target.weights(position))
            return {name: x.at[index // self.every].set(values[name]) for name, x in own.items()}

        own, is_due = {name: block[name] for name in self.names}, (first + index) % self.every == 0
        return block | (record(own) if self.every == 1 else jax.lax.cond(is_due, record, dict, own))

    def filled(self, name: str, steps: range) -> int:
        """The entries that these steps add to a trace."""
        stride = self.strides.get(name, 1)
        return entries(steps.stop, stride) - entries(steps.start, stride)


def entries(steps: int, stride: int) -> int:
    """The length of a trace after `steps` steps."""
    return math.ceil(steps / stride)
