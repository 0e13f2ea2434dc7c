"""Weights files: a flat `.npz` of the network's arrays, and the grid size they are for."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from citc_jax.agent.network import Params, param_shapes
from citc_jax.errors import UserError
from citc_jax.runs.files import PathLike, read_arrays, write_arrays
from citc_jax.runs.settings import Settings, preset_settings
from citc_jax.world.grid import World


def save_weights(path: PathLike, params: Params, grid_size: int) -> None:
    arrays = flatten_dict(jax.device_get(params), sep="/")
    write_arrays(Path(path).expanduser(), arrays | {"grid_size": np.int32(grid_size)})


def load_weights(path: PathLike, grid_size: int | None = None) -> tuple[Params, int]:
    """The weights and their grid size. A file for any other `grid_size` is refused."""
    arrays = read_arrays(Path(path).expanduser())
    stored = arrays.pop("grid_size", np.array([]))
    if stored.size != 1 or stored.dtype.kind not in "iu":
        raise UserError(f"{path} needs a whole number named grid_size")
    size = Settings(grid_size=stored.item()).grid_size
    if grid_size not in (None, size):
        raise UserError(f"{path} is for grid_size={size}, not {grid_size}")

    expected = flatten_dict(param_shapes(World(size)), sep="/")
    if missing := sorted(expected.keys() - arrays.keys()):
        raise UserError(f"{path} lacks the array {missing[0]}")
    for name, array in arrays.items():
        if name not in expected:
            raise UserError(f"{path} has an array that the network does not: {name!r}")
        if array.shape != expected[name].shape:
            raise UserError(
                f"{path}: {name} has shape {array.shape}, and grid_size={size} needs "
                f"{expected[name].shape}"
            )
        if array.dtype.kind != "f" or not np.all(np.abs(array) <= np.finfo(np.float32).max):
            raise UserError(f"{path}: {name} must hold finite floating-point numbers")
    return unflatten_dict({k: v.astype(np.float32) for k, v in arrays.items()}, sep="/"), size


def weights_and_settings(
    path: PathLike, preset: str | None, changes: dict[str, Any]
) -> tuple[Params, Settings]:
    """A file's weights, with a preset's settings, the file's grid size and `changes`."""
    settings = preset_settings(preset or "paper").changed(changes)
    params, size = load_weights(path, changes.get("grid_size"))
    return params, settings.changed({"grid_size": size})
