"""What saved chains were sampled from, so that they are never resumed with anything else."""

import hashlib
import math
from typing import Any

import jax
import numpy as np

from citc_jax.slt.adapters.arrays import by_path
from citc_jax.slt.adapters.program import Program

Identity = dict[str, Any]
"""Settings and digests, under the names by which a user knows them."""
MAX_MAPPED_BYTES = 2**28
"""A larger memory map is known by its shape, and by evenly spaced rows that take this much."""


def digest(tree: Any) -> str:
    """Of the names, shapes, types and values of a pytree's arrays."""
    whole = hashlib.sha256()
    for name, leaf in by_path(tree).items():
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(
            leaf.dtype, jax.dtypes.prng_key
        )
        array = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
        whole.update(f"{name} {array.shape} {array.dtype}".encode())
        if isinstance(leaf, np.memmap):
            array = array[:: math.ceil(array.nbytes / MAX_MAPPED_BYTES) or 1]
        whole.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
    return f"sha256:{whole.hexdigest()}"


def programs_digest(programs: list[Program], values: Any) -> str:
    """Code with a callback cannot be compared, so its `values` at w* stand in for it."""
    if any(x.is_opaque for x in programs):
        return digest(values)
    return digest([x.fingerprint + str(x.results) for x in programs])


def difference(saved: Identity, asked: Identity) -> str:
    """The first, in words, or nothing."""
    for name, value in asked.items():
        if (old := saved.get(name)) != value:
            is_digest = str(value).startswith("sha256:")
            return f"a change of {name}" if is_digest else f"{name}={value} in place of {old}"
    return ""
