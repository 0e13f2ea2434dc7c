"""Opening a set of weights, for the settings and the network that the caller has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from citc_jax.agent.network import VALUE_HEAD, BuiltIn, Params, param_shapes
from citc_jax.config.fields import is_own
from citc_jax.config.presets import preset_settings
from citc_jax.config.scopes import Scope
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.runtime.build import shapes_of
from citc_jax.runtime.inputs import with_inputs
from citc_jax.runtime.learning import network_of
from citc_jax.runtime.worlds import world_of
from citc_jax.store.files import PathLike
from citc_jax.store.weights import PAPER_NETWORK, Weights, read_weights

WeightsSource = PathLike | Mapping[str, Any]


def open_weights(
    source: WeightsSource, preset: str | None, changes: Mapping[str, Any], scope: Scope
) -> tuple[Weights, Settings]:
    """Weights, with a preset's settings, their own and `changes`."""
    weights = read_weights(source)
    names_its_grid = "grid_size" in weights.needs or {"grid_size", "layout"} & changes.keys()
    base = preset_settings(preset or "paper").changed(weights.needs)
    if "grid_size" in weights.needs:  # An own world would otherwise bring its default network.
        changes = {"network": base.training.network, **changes}
    settings = with_inputs(base, changes, scope)
    if not (names_its_grid or isinstance(source, Mapping) or settings.own_values()):
        raise UserError(f"{weights.name} does not say its grid_size: give that setting")
    return weights, settings


def params_of(weights: Weights, settings: Settings) -> Params:
    """Weights for any other grid size or network are refused, but a value head is optional."""
    values, network = settings.values(), settings.training.network
    is_ours = "grid_size" in weights.needs and not is_own(network)
    for name, value in ((PAPER_NETWORK if is_ours else {}) | weights.needs).items():
        if value != values[name]:
            raise UserError(f"{weights.name} is for {name}={value}, not {values[name]}")
    stored = network_of(settings.training)
    if isinstance(stored, BuiltIn):
        stored = replace(stored, value_head=f"{VALUE_HEAD}/kernel" in weights.arrays)
    return with_value_head(weights.params(param_shapes(world_of(settings.task), stored)), settings)


def with_value_head(params: Params, settings: Settings) -> Params:
    """If the learner needs one that a built-in network's weights lack, they get one of zeros."""
    if is_own(settings.training.network) or VALUE_HEAD in params:
        return params
    head = shapes_of(settings).get(VALUE_HEAD, {})
    zeros = {name: np.zeros(x.shape, x.dtype) for name, x in head.items()}
    return params | {VALUE_HEAD: zeros} if zeros else params
