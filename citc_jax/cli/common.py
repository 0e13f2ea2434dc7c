"""The flags and the printing that commands share."""

import json
import math
from pathlib import Path
from typing import Any

from citc_jax.cli.flags import Flag, Options, steps_or_word
from citc_jax.config.presets import PRESETS
from citc_jax.errors import UserError

DEVICE = {
    "device": Flag(str, "One of: auto, cpu, gpu, tpu. One that is missing is an error. [auto]"),
    "deterministic": Flag(bool, "Repeat results bit for bit on a GPU too, at a cost in speed."),
}
PRESET = {"preset": Flag(str, f"One of: {', '.join(PRESETS)}. Other flags override it.")}
RUN = {"run_dir": Flag(str, "The run folder, whose settings are used.")}
SOURCE = {**RUN, "weights": Flag(str, "A weights file, in place of a run."), **PRESET}
STEP = {"step": Flag(int, "The checkpoint. [the latest]")}
CHAINS_DIR = {"chains_dir": Flag(str, "With --weights: a folder to keep and resume chains in.")}
CHECKPOINTS = {
    "checkpoints": Flag(
        str,
        "`phases` for two in each, `staircase` for twelve, `all`, or steps such as 100,200. "
        "[phases; for run, staircase]",
        steps_or_word,
    )
}


def require(options: Options, *names: str) -> None:
    for name in names:
        if name not in options:
            raise UserError(f"--{name} is required")


def reads_weights(options: Options, with_run: str, with_weights: str = "") -> bool:
    """Whether the source is a weights file, not a run. Refuses a flag meant for the other."""
    if ("weights" in options) == ("run_dir" in options):
        raise UserError("give either --run_dir or --weights")
    source, misplaced = ("weights", with_run) if "weights" in options else ("run_dir", with_weights)
    if misplaced in options:
        raise UserError(f"--{misplaced} does not go with --{source}")
    return source == "weights"


def print_estimates(run_dir: Path, estimates: Any) -> None:
    from citc_jax.analysis.summary import estimate_table
    from citc_jax.store.folder import RunFolder

    table = estimate_table(estimates, RunFolder(run_dir).metrics())
    places = "update " + table["step"].astype(str)
    if "part" in estimates:
        table.insert(2, "part", estimates["part"].to_numpy())
        places += ", " + table["part"]
    print_table(table.drop(columns="note"))
    for place, note in zip(places, table["note"], strict=True):
        if note:
            print(f"{place}: {note}")


def print_table(table: Any) -> None:
    print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)


def print_json(result: dict[str, Any] | list[dict[Any, Any]]) -> None:
    """JSON has no NaN, so a figure that does not exist is null."""

    def strict(row: dict[str, Any]) -> dict[str, Any]:
        missing = [k for k, v in row.items() if isinstance(v, float) and not math.isfinite(v)]
        return row | dict.fromkeys(missing)

    print(json.dumps(list(map(strict, result)) if isinstance(result, list) else strict(result)))
