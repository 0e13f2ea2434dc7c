"""Weights files: a flat `.npz` of the network's arrays, and the settings that they are for."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from citc_jax.agent.network import Params
from citc_jax.config.presets import preset_settings
from citc_jax.config.settings import IMPLIED, WEIGHTS_NEED, Settings
from citc_jax.errors import UserError
from citc_jax.runtime.backend import shapes_of
from citc_jax.store.files import PathLike, read_arrays, write_arrays


def save_weights(path: PathLike, params: Params, settings: Settings) -> None:
    needs = {name: getattr(settings, name) for name in WEIGHTS_NEED}
    named = {name: value for name, value in needs.items() if value != IMPLIED.get(name)}
    write_arrays(Path(path).expanduser(), flatten_dict(jax.device_get(params), sep="/") | named)


def load_weights(path: PathLike, settings: Settings) -> Params:
    """A file for any other grid size or network is refused."""
    return _checked(path, *_read(path), settings)


def _checked(
    path: PathLike, arrays: dict[str, np.ndarray], needs: dict[str, Any], settings: Settings
) -> Params:
    for name, value in needs.items():
        if value != getattr(settings, name):
            raise UserError(f"{path} is for {name}={value}, not {getattr(settings, name)}")
    expected = flatten_dict(shapes_of(settings), sep="/")
    if missing := sorted(expected.keys() - arrays.keys()):
        raise UserError(f"{path} lacks the array {missing[0]}")
    for name, array in arrays.items():
        if name not in expected:
            raise UserError(f"{path} has an array that the network does not: {name!r}")
        if array.shape != expected[name].shape:
            raise UserError(f"{path}: {name} has shape {array.shape}, not {expected[name].shape}")
        if array.dtype.kind != "f" or not np.all(np.abs(array) <= np.finfo(np.float32).max):
            raise UserError(f"{path}: {name} must hold finite floating-point numbers")
    return unflatten_dict({k: v.astype(np.float32) for k, v in arrays.items()}, sep="/")


def weights_and_settings(
    path: PathLike, preset: str | None, changes: dict[str, Any]
) -> tuple[Params, Settings]:
    """A file's weights, with a preset's settings, the file's own and `changes`."""
    arrays, needs = _read(path)
    settings = preset_settings(preset or "paper").changed(needs | changes)
    return _checked(path, arrays, needs, settings), settings


def _read(path: PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The network's arrays, and the values of `WEIGHTS_NEED`."""
    arrays, needs = read_arrays(Path(path).expanduser()), {}
    for name in WEIGHTS_NEED:
        stored = np.asarray(arrays.pop(name, IMPLIED.get(name, [])))
        kinds, noun = ("iu", "a whole number") if name == "grid_size" else ("U", "a text")
        if stored.size != 1 or stored.dtype.kind not in kinds:
            raise UserError(f"{path} needs {noun} named {name}")
        needs[name] = stored.item()
    return arrays, needs
