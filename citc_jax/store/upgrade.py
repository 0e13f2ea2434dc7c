"""What format 1 stored, in today's terms. Its settings and numbers keep their meaning."""

from collections.abc import Mapping
from typing import Any

from citc_jax.config.estimation import EstimationSettings
from citc_jax.config.fields import NO_OPTIONS
from citc_jax.config.protocols import length_name
from citc_jax.config.settings import Settings

_FORMAT_1_SETTINGS = """
    grid_size alpha gamma horizon layout favoured wall_density levels world starts seed steps
    num_envs learning_rate network activation init init_weights checkpoints_per_decade protocol
    sampler llc_alpha llc_gamma llc_layout llc_favoured llc_wall_density llc_starts chains
    chain_steps burn_in burn_in_fraction llc_num_envs llc_goals nbeta localization step_size
    llc_seed llc_noise path precision
"""
_NEW_SETTINGS = {
    k: v for k, v in Settings().values().items() if k not in _FORMAT_1_SETTINGS.split()
}
"""Format 1 behaved as their defaults do."""
_NEW_COLUMNS = {
    **{"sampler_options": NO_OPTIONS, "localization_scale": "absolute", "llc_tolerance": 0.0},
    **{"gaussian_draws": 0, "gaussian_share": 0.0, "weights_id": "", "version": "0.3.0"},
}
FORMAT_2_COLUMNS = frozenset([*_NEW_COLUMNS, "chain_length", "setting_id"])
_DEFAULTS = {
    "published": {"nbeta": 1000.0, "localization": 200.0},
    "exact": {"nbeta": 15.625, "localization": 200.0},
}
_UNCHECKED = "stored by a version that did not check the bias of uncorrected chains"


def upgraded_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """From all the settings of a run or a sweep."""
    new = _NEW_SETTINGS | {"published_steps": values.get("chain_steps")}
    return _with_sampler(new | dict(values))


def upgraded_changes(changes: Mapping[str, Any], base: EstimationSettings) -> dict[str, Any]:
    """From the changes that a sweep's estimation made to its settings, `base`."""
    protocol = changes.get("protocol", base.protocol)
    if protocol == base.protocol:
        return _with_sampler(dict(changes), protocol)
    kept = {name: getattr(base, name) for name in ("chain_steps", "step_size", "llc_noise")}
    return _with_sampler({"sampler": "auto"} | _DEFAULTS[protocol] | kept | dict(changes))


def upgraded_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """From a row of estimates. Uncorrected chains lose their `ok`."""
    new = {**row, **_NEW_COLUMNS, "chain_length": length_name(row["chain_steps"], row["burn_in"])}
    if row["verdict"] == "ok" and row["sampler"] != "metropolis":
        new |= {"verdict": "unchecked", "note": _UNCHECKED}
    return new


def _with_sampler(values: dict[str, Any], protocol: str | None = None) -> dict[str, Any]:
    """`auto` meant Metropolis in the exact protocol."""
    if (values.get("protocol", protocol), values.get("sampler")) == ("exact", "auto"):
        values["sampler"] = "metropolis"
    return values
