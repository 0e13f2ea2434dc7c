"""Weights files: a flat `.npz` of the network's arrays, and the settings that they are for."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from citc_jax.config.settings import WEIGHTS_NEED
from citc_jax.errors import UserError, as_path
from citc_jax.store.files import PathLike, open_arrays, replacing
from citc_jax.store.ownership import require_not_a_result

PAPER_NETWORK = {"network": "conv", "activation": "relu"}
"""A file leaves these values out."""
_UNSTARTED = json.dumps({"phase": "0"}).encode()
"""The archive's comment, where no phase had yet held. NumPy passes over it."""


class Weights(NamedTuple):
    name: str  # for messages
    arrays: dict[str, np.ndarray]  # by their paths
    needs: dict[str, Any]  # the values of `WEIGHTS_NEED` that the source names
    started: bool = True  # whether a phase had held in the run that they come from

    def params(self, shapes: Mapping[str, Any]) -> dict[str, Any]:
        """As float32, in the tree of the network whose weights have `shapes`."""
        expected, name = flatten_dict(shapes, sep="/"), self.name
        if missing := sorted(expected.keys() - self.arrays.keys()):
            raise UserError(f"{name} lacks the array {missing[0]}")
        for key, array in self.arrays.items():
            if key not in expected:
                raise UserError(f"{name} has an array that the network does not: {key!r}")
            if array.shape != expected[key].shape:
                raise UserError(f"{name}: {key} has shape {array.shape}, not {expected[key].shape}")
            if array.dtype.kind != "f" or not np.all(np.abs(array) <= np.finfo(np.float32).max):
                raise UserError(f"{name}: {key} must hold finite floating-point numbers")
        return unflatten_dict({k: v.astype(np.float32) for k, v in self.arrays.items()}, sep="/")


def read_weights(source: PathLike | Mapping[str, Any], name: str = "weights") -> Weights:
    """From a file, or from a mapping such as Flax's `params`, with or without that outer key."""
    if isinstance(source, Mapping):
        arrays, comment = flatten_dict(_plain(source), sep="/"), b""
    else:
        path = as_path(name, source)
        if path.is_dir():
            raise UserError(f"{path} is a folder: write a weights file from it with `citc export`")
        with open_arrays(path) as archive:
            arrays, comment = {key: archive[key] for key in archive}, archive.zip.comment
        name = str(path)
    needs = {key: _need(name, key, arrays.pop(key)) for key in WEIGHTS_NEED if key in arrays}
    if all(key.startswith("params/") for key in arrays):
        arrays = {key.removeprefix("params/"): x for key, x in arrays.items()}
    widened = {key: _widened(name, key, x) for key, x in arrays.items()}
    return Weights(name, widened, needs, started=comment != _UNSTARTED)


def write_weights(path: Path, params: Any, needs: Mapping[str, Any], started: bool = True) -> None:
    named = {name: value for name, value in needs.items() if value != PAPER_NETWORK.get(name)}
    with replacing(path) as file:
        np.savez(file, **flatten_dict(jax.device_get(params), sep="/"), **named)
        if not started:
            with zipfile.ZipFile(file, "a") as archive:
                archive.comment = _UNSTARTED


def require_writable(path: Path, force: bool) -> None:
    require_not_a_result(path)
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a plain file: name one for the weights, such as w.npz")
    if not force and (path.exists() or path.is_symlink()):
        raise UserError(f"{path} exists: add --force to replace it")


def _plain(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {str(key): _plain(value) for key, value in tree.items()}
    leaves = jax.tree.leaves(tree)  # Flax boxes some arrays.
    return leaves[0] if len(leaves) == 1 and not isinstance(tree, list | tuple) else tree


def _need(name: str, key: str, value: Any) -> Any:
    stored = np.asarray(value)
    kinds, noun = ("iu", "a whole number") if key == "grid_size" else ("U", "a text")
    if stored.size != 1 or stored.dtype.kind not in kinds:
        raise UserError(f"{name} needs {noun} as its {key}")
    return stored.item()


def _widened(name: str, key: str, value: Any) -> np.ndarray:
    """NumPy knows bfloat16 only as two bytes of no type."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise UserError(f"{name}: {key} is not an array") from error
    is_bfloat16 = array.dtype.kind == "V" and array.dtype.itemsize == 2 and not array.dtype.names
    return array.view(jax.numpy.bfloat16).astype(np.float32) if is_bfloat16 else array
