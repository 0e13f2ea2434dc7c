"""What format 1 stored, in today's terms. Its settings and numbers keep their meaning."""

from collections.abc import Mapping
from typing import Any

from citc_jax.config.protocols import length_name
from citc_jax.config.settings import IMPLIED, SPECS, Settings

_DEFAULTS = {
    "published": {"nbeta": 1000.0, "localization": 200.0},
    "exact": {"nbeta": 15.625, "localization": 200.0},
}
_UNCHECKED = "stored by a version that did not check the bias of uncorrected chains"


def upgraded_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """From all the settings of a run or a sweep."""
    new = {"published_steps": values.get("chain_steps"), "llc_tolerance": None}
    implied = {name: x for name, x in IMPLIED.items() if name in SPECS}
    return _with_sampler(implied | new | dict(values))


def upgraded_changes(changes: Mapping[str, Any], base: Settings) -> dict[str, Any]:
    """From the changes that a sweep's estimation made to its settings, `base`."""
    protocol = changes.get("protocol", base.protocol)
    if protocol == base.protocol:
        return _with_sampler(dict(changes), protocol)
    kept = {name: getattr(base, name) for name in ("chain_steps", "step_size", "llc_noise")}
    return _with_sampler({"sampler": "auto"} | _DEFAULTS[protocol] | kept | dict(changes))


def upgraded_row(row: Mapping[Any, Any]) -> dict[str, Any]:
    """From a row of estimates, as numbers or as text. Uncorrected chains lose their `ok`."""
    length = length_name(int(row["chain_steps"]), int(row["burn_in"]))
    new = {**row, "chain_length": length, "llc_tolerance": 0.0}
    if row["verdict"] == "ok" and row.get("sampler") != "metropolis":
        new |= {"verdict": "unchecked", "note": _UNCHECKED}
    return new


def _with_sampler(values: dict[str, Any], protocol: str | None = None) -> dict[str, Any]:
    """`auto` meant Metropolis in the exact protocol."""
    if (values.get("protocol", protocol), values.get("sampler")) == ("exact", "auto"):
        values["sampler"] = "metropolis"
    return values
