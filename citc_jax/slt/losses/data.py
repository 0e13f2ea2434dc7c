"""Users' data: held on the device, or streamed from the host a block of batches at a time."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax.tree_util import keystr

from citc_jax import machine
from citc_jax.errors import UserError
from citc_jax.slt.adapters.arrays import as_array, bytes_of, gathered
from citc_jax.slt.target import Pytree

MAX_RESIDENT_SHARE = 0.25
"""Data that would take more of the device's memory than this are streamed, if they can be."""


@dataclass(frozen=True)
class Stream:
    """Batches that the host makes."""

    batch: Callable[[int, int], Pytree]  # from the numbers of a step and a chain

    @cached_property
    def example(self) -> Pytree:
        """The first batch. Every other must have its form."""
        first = on_device("data(0)", self.batch(0, 0))
        if not jax.tree.leaves(first):
            raise UserError("data(0) holds no array: a function of the step must return a batch")
        return first

    def __call__(self, chains: range, steps: range, capacity: int) -> Pytree:
        """[chain, capacity, ...], of which the places past `steps` are not filled."""
        examples, structure = jax.tree.flatten(self.example)
        form = structure, [x.shape for x in examples]
        block = [np.zeros((len(chains), capacity, *x.shape), x.dtype) for x in examples]
        for column, step in enumerate(steps):
            for row, chain in enumerate(chains):
                arrays, found = jax.tree.flatten(self.batch(step, chain))
                if (found, [np.shape(x) for x in arrays]) != form:
                    raise UserError(f"data({step}) does not have the form and shapes of data(0)")
                for whole, array in zip(block, arrays, strict=True):
                    whole[row, column] = array
        return jax.tree.unflatten(structure, block)


def stream_of(data: Any, batch_size: int | None, seed: int, is_corrected: bool) -> Stream | None:
    """None for data that go to the device whole, as a corrected sampler's must."""
    arrays = jax.tree.leaves(data)
    if callable(data) and len(arrays) == 1 and arrays[0] is data:
        return Stream(_of_step_and_chain(data, batch_size, is_corrected))
    if is_corrected or batch_size is None or not all(isinstance(x, np.ndarray) for x in arrays):
        return None
    is_large = bytes_of(arrays) > MAX_RESIDENT_SHARE * machine.usable_memory()
    if is_large or any(isinstance(x, np.memmap) for x in arrays):
        return Stream(partial(_drawn_rows, data, count_examples(data), batch_size, seed))
    return None


def on_device(name: str, data: Pytree) -> Pytree:
    size = bytes_of([x for x in jax.tree.leaves(data) if isinstance(x, np.ndarray)])
    machine.require_memory(size, name, "SGLD and PSGLD can stream it, given a batch_size")
    return jax.tree.map_with_path(lambda path, x: as_array(name + keystr(path), gathered(x)), data)


def count_examples(data: Pytree, asker: str = "batch_size") -> int:
    counts = {x.shape[:1] for x in jax.tree.leaves(data)}
    if not counts:
        raise UserError(f"{asker} needs data")
    if len(counts) > 1 or counts & {(), (0,)}:
        raise UserError("every array of data must have the same number of examples, 1 or more")
    return counts.pop()[0]


def rows_of(data: Pytree, rows: jax.Array) -> Pytree:
    return jax.tree.map(lambda x: jax.numpy.take(x, rows, axis=0, mode="clip"), data)


def resized(data: Pytree, examples: int) -> Pytree:
    """The shapes of a batch of so many examples."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((examples, *x.shape[1:]), x.dtype), data)


def _drawn_rows(data: Pytree, count: int, size: int, seed: int, step: int, chain: int) -> Pytree:
    """With replacement, and in order, which a disk reads faster."""
    rows = np.sort(np.random.default_rng([step, chain, seed]).integers(count, size=size))
    return jax.tree.map(lambda x: np.asarray(x[rows]), data)


def _of_step_and_chain(
    function: Callable[..., Pytree], batch_size: int | None, is_corrected: bool
) -> Callable[[int, int], Pytree]:
    if is_corrected:
        raise UserError("a corrected sampler tests all the data: give arrays, or use SGLD or PSGLD")
    if batch_size is not None:
        raise UserError("data is a function, which makes its own batches: leave batch_size out")
    try:
        signature = inspect.signature(function)
    except ValueError:  # It has none to read.
        return lambda step, _: function(step)
    named = {"chain": 0} if "chain" in signature.parameters else {}
    try:
        signature.bind(0, **named)
    except TypeError as error:
        raise UserError(f"data must take (step) or (step, chain): {error}") from error
    return lambda step, chain: function(step, **dict.fromkeys(named, chain))
