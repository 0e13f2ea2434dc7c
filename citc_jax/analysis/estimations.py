"""Estimation settings. Estimates are only ever compared or pooled within one."""

from typing import Any, NamedTuple

import pandas as pd

from citc_jax.config.settings import ESTIMATE_SETTINGS, Settings
from citc_jax.config.task import ROOM

Target = tuple[float, float] | None
"""The α and γ of the chains, or None for each run's own."""
ON_DISTRIBUTION: Target = None
CORNER_ONLY = (0.0, 0.98)
HALF_UNIFORM = (0.5, 0.98)

DISTRIBUTION = ["llc_alpha", "llc_gamma", "llc_world", "horizon"]
"""The columns that say what the chains played."""
_SAMPLING = [*(name for name in ESTIMATE_SETTINGS if name not in DISTRIBUTION), "horizon"]
_WITH_PROTOCOL = ("sampler", "nbeta", "localization", "step_size", "llc_noise", "llc_tolerance")


class Estimation(NamedTuple):
    number: int  # from 1, as in the names of its figures
    label: str
    target: Target
    sampling: dict[str, Any]  # the rest of `Settings.of_estimate`
    rows: pd.DataFrame  # of `Results.estimates`

    @property
    def scale(self) -> str:
        """The label of an axis of these LLCs."""
        return scale_name(self.sampling)


def scale_name(setting: Any) -> str:
    """What the LLCs of a setting, or of a row, are."""
    if setting["protocol"] == "published":
        return "LLC, published scale, uncorrected"
    return "LLC, uncorrected" if setting["sampler"] in ("sgld", "psgld") else "LLC"


def target_name(target: Target) -> str:
    return "on distribution" if target is None else "α={:.12g}, γ={:.12g}".format(*target)


def played_name(row: pd.Series) -> str:
    """What an estimate's chains played."""
    name = target_name((row["llc_alpha"], row["llc_gamma"]))
    name += f", horizon {row['horizon']}" * bool(row.get("other_horizon"))
    goes_unsaid = row["llc_world"] == ROOM and not row.get("other_world")
    return name if goes_unsaid else f"{name}, {row['llc_world']}"


def name_settings(estimates: pd.DataFrame) -> pd.Series:
    """A name for each row's setting: its target, and how it differs from the first row's."""
    names = pd.Series("", estimates.index, dtype=str)
    for _, rows in estimates.groupby(["on_distribution", "other_horizon", "setting_id"]):
        row, first = rows.iloc[0], estimates.iloc[0]
        usual = dict(first) | ({"horizon": row["horizon"]} if _names_horizon(row, first) else {})
        if row["protocol"] != first["protocol"]:  # What comes with a protocol goes unsaid.
            defaults = Settings.of(protocol=row["protocol"]).of_estimate()
            usual |= {key: defaults[key] for key in _WITH_PROTOCOL}
        changed = [f"{key}={row[key]}" for key in _SAMPLING if str(row[key]) != str(usual[key])]
        names.loc[rows.index] = ", ".join(
            [target_name(None) if row["on_distribution"] else played_name(row), *changed]
        )
    return names


def split_settings(estimates: pd.DataFrame) -> list[Estimation]:
    """The settings of `Results.estimates`, in the order of their first rows.

    A run that was trained at a fixed setting's α and γ is both in that one and on distribution.
    """
    same_values = estimates["setting_id"]
    settings = []
    for number, (label, rows) in enumerate(estimates.groupby("setting", sort=False), start=1):
        row = rows.iloc[0]
        if not row["on_distribution"]:
            rows = estimates[same_values == same_values[rows.index[0]]]
        sampling = {key: row[key] for key in _SAMPLING}
        rows = rows.sort_values(["alpha", "gamma", "seed", "run", "step"])
        settings.append(Estimation(number, str(label), _target(row), sampling, rows))
    return settings


def _target(row: pd.Series) -> Target:
    return None if row["on_distribution"] else (float(row["llc_alpha"]), float(row["llc_gamma"]))


def _names_horizon(row: pd.Series, first: pd.Series) -> bool:
    """Whether the name of what one of them played tells their horizons apart."""
    return bool(row["other_horizon"] or first["other_horizon"])
