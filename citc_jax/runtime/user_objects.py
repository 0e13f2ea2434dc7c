"""Naming a researcher's own world, network and starts, so that a run can tell when they change."""

from typing import Any

import jax
import numpy as np

from citc_jax.agent.network import param_shapes
from citc_jax.agent.user_network import OwnNetwork
from citc_jax.config.fields import Own
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.runtime.backend import start_backend
from citc_jax.runtime.build import world_of
from citc_jax.store.files import digest
from citc_jax.world.task import weigh_starts
from citc_jax.world.user_world import OwnWorld


def adopt(name: str, value: Any, settings: Settings) -> Own:
    """The setting `name`, from the object given for it. `settings` describe the world it is for.

    The name ends in a digest: of a world's transitions, a network's shapes, or the weights of the
    starts. Real numbers are rounded first, since hardware differs in their last digits.
    """
    start_backend()
    if name == "world":
        world = OwnWorld(value)
        _, starts, successor, reward, done = world.graph
        return _named(type(value), world, [starts, successor, _rounded(reward), done])
    if name == "network":
        network = OwnNetwork(value)
        shapes = jax.tree.leaves_with_path(param_shapes(world_of(settings), network))
        listed = [f"{jax.tree_util.keystr(path)}{leaf.shape}" for path, leaf in shapes]
        return _named(network.kind, network, listed)
    if not callable(value):
        raise UserError(f"{name} must be a function from a state to its weight")
    weights = weigh_starts(world_of(settings), value)
    return Own.of(digest([_rounded(weights / weights.sum())])[:8], value)


def _named(kind: type, value: Any, content: list[Any]) -> Own:
    return Own.of(f"{kind.__name__}-{digest(content)[:8]}", value)


def _rounded(values: np.ndarray) -> np.ndarray:
    """To about three digits, whatever their size."""
    fraction, exponent = np.frexp(np.float64(values))
    return np.ldexp(fraction.round(3), exponent) + 0.0
