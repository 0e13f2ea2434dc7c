"""A run folder: where each result lies, and how the tables are read and written."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from citc_jax.config.fields import SAMPLING
from citc_jax.config.presets import preset_settings
from citc_jax.config.settings import IMPLIED, SPECS, WEIGHTS_NEED, Settings
from citc_jax.errors import BusyError, UserError, first_line
from citc_jax.store.files import PathLike, write_text
from citc_jax.store.upgrade import upgraded_row, upgraded_settings

FORMAT_VERSION = 2
_TEXT_COLUMNS = (
    "phase",
    "protocol",
    "sampler",
    "sampler_options",
    "localization_scale",
    "chain_length",
    "llc_noise",
    "llc_world",
    "precision",
    "verdict",
    "note",
    "traces",
    "part",
    "checkpoint",
)
DIAGNOSTICS = ("ess", "drift", "distance", "acceptance", "diverged_chains")
"""The columns of an estimate that older tables lack."""


class RunFolder:
    """It stores no path of its own, so it can be moved or copied."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.json"
        self.metrics_file = self.path / "metrics.csv"
        self.llc_file = self.path / "llc.csv"
        self.annealing_file = self.path / "annealing.csv"
        self.refined_file = self.path / "refined.csv"
        self.susceptibilities_file = self.path / "susceptibilities.csv"
        self.calibration_file = self.path / "calibration.csv"
        self.report_file = self.path / "report.html"
        self.checkpoints = self.path / "checkpoints"
        self.chains = self.path / "chains"
        self.policies = self.path / "policies"
        self.figures = self.path / "figures"

    def policy_file(self, step: int) -> Path:
        return self.policies / f"{step}.npz"

    def policy_steps(self) -> list[int]:
        names = (file.stem for file in self.policies.glob("*.npz"))
        return sorted(int(name) for name in names if name.isdecimal())

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other writers out. The system frees the lock when its holder dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise BusyError(f"{self.path} is in use by another process") from None
        with held:
            yield

    def config(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no config.json")
        try:
            config = json.loads(self.config_file.read_bytes())
            version = int(config["format_version"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.config_file} is damaged: {error!r}") from error
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this citc_jax reads up to "
                f"{FORMAT_VERSION}: upgrade it"
            )
        return config

    def write_config(self, settings: Settings, provenance: Mapping[str, Any]) -> None:
        config = {"format_version": FORMAT_VERSION, **dataclasses.asdict(settings), **provenance}
        write_text(self.config_file, json.dumps(config, indent=2) + "\n")

    def settings(self, preset: str | None = None, **changes: Any) -> Settings:
        """The run's settings, then a preset's for estimation if one is named, then `changes`."""
        config = self.config()
        if int(config["format_version"]) == 1:
            config = upgraded_settings(config)
        try:
            saved = Settings(**{name: config[name] for name in SPECS})
        except (KeyError, UserError) as error:
            raise UserError(f"{self.config_file} has a bad or missing setting: {error}") from error
        sampling = preset_settings(preset).group(SAMPLING) if preset else {}
        settings = saved.changed(sampling).changed(changes)
        self.require_same(["world", *WEIGHTS_NEED], saved, settings)
        return settings

    def require_same(self, names: list[str], saved: Settings, asked: Settings) -> None:
        for name in names:
            if (old := getattr(saved, name)) != (new := getattr(asked, name)):
                raise UserError(
                    f"{self.path} was trained with {name}={old}, not {new}: "
                    "keep that value, or use another --run_dir"
                )

    def metrics(self) -> pd.DataFrame:
        """`metrics.csv`."""
        if not self.metrics_file.exists():
            raise UserError(f"{self.path} has no metrics.csv yet: run `citc train` on it")
        return _read_table(self.metrics_file, ["step", "regret", "phase", "distance_1"])

    def estimates(self, file: Path | None = None) -> pd.DataFrame:
        """`llc.csv` or another table of estimates, or else a table with no rows."""
        file = file or self.llc_file
        columns = ["step", "llc", "llc_stderr", "verdict", "traces", *Settings().estimation()]
        if not file.exists():
            return pd.DataFrame(columns=[*columns, *DIAGNOSTICS])
        return _read_estimates(file, columns)

    def annealing(self) -> pd.DataFrame:
        """`annealing.csv`."""
        figures = ["step", "llc", "llc_stderr", "llc_regret", "free_energy", "free_energy_stderr"]
        columns = [*figures, "verdict", "note", *Settings().estimation()]
        table = _read_estimates(self.annealing_file, columns)
        if not all(map(pd.api.types.is_numeric_dtype, table[figures].dtypes)):
            raise UserError(f"{self.annealing_file} is damaged: a figure is not a number")
        return table

    def calibration(self) -> pd.DataFrame:
        """`calibration.csv`."""
        figures = ["checkpoint", "recommended", "llc", "llc_stderr", "verdict", "note"]
        return _read_estimates(self.calibration_file, [*figures, *Settings().estimation()])


def find_runs(path: PathLike) -> list[RunFolder]:
    """The run at `path`, or else the runs directly under it, as a sweep lays them out."""
    folder = RunFolder(path)
    if folder.config_file.exists():
        return [folder]
    return [RunFolder(config.parent) for config in sorted(folder.path.glob("*/config.json"))]


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_text(path, table.to_csv(index=False, lineterminator="\n"))


def made_with(estimates: pd.DataFrame, estimation: Mapping[str, Any]) -> pd.Series:
    """Which rows of `llc.csv` have these values of `Settings.estimation`."""
    return (estimates[list(estimation)] == pd.Series(estimation)).all(axis="columns")


def is_healthy(estimates: pd.DataFrame) -> pd.Series:
    """Which rows have the best verdict that their protocol can give."""
    best = estimates["protocol"].map({"exact": "ok", "published": "unchecked"})
    return estimates["verdict"] == best


def _read_estimates(path: Path, columns: list[str]) -> pd.DataFrame:
    """With the columns that an older table lacks."""
    optional = {name: IMPLIED[name] for name in columns if name in IMPLIED}
    optional |= dict.fromkeys(DIAGNOSTICS, math.nan)
    required = [
        name for name in columns if name not in (*optional, "chain_length", "llc_tolerance")
    ]
    table = _read_table(path, [*required, "chain_steps", "burn_in"])
    if "chain_length" not in table:
        try:
            rows = [upgraded_row(row) for row in table.to_dict("records")]
        except ValueError as error:
            raise UserError(f"{path} is damaged: {first_line(error)}") from error
        table = pd.DataFrame(rows, columns=[*table, "chain_length", "llc_tolerance"])
    return table.assign(**{name: optional[name] for name in optional if name not in table})


def _read_table(path: Path, required: list[str]) -> pd.DataFrame:
    types = {"step": int} | dict.fromkeys(_TEXT_COLUMNS, str)
    # Settings are compared for equality, and pandas' own parser can miss the last digit.
    exact = {name: float for name, spec in SPECS.items() if spec.kind is float}
    try:
        table = pd.read_csv(path, dtype=types, converters=exact)
    except ValueError as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error
    if missing := [column for column in required if column not in table]:
        raise UserError(f"{path} is damaged: it has no comma-separated column {missing[0]!r}")
    return table.fillna({"note": ""})
