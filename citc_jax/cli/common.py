"""The flags and the printing that commands share."""

import json
import math
from typing import Any

from citc_jax.cli.flags import Flag, Options
from citc_jax.errors import UserError
from citc_jax.runs.settings import COMPUTE, PRESETS, SAMPLING, TRAINING, WORLD

ALL_GROUPS = (WORLD, TRAINING, SAMPLING, COMPUTE)
DEVICE = {
    "device": Flag(str, "One of: auto, cpu, gpu, tpu. One that is missing is an error. [auto]"),
    "deterministic": Flag(bool, "Repeat results bit for bit on a GPU too, at a cost in speed."),
}
PRESET = {"preset": Flag(str, f"One of: {', '.join(PRESETS)}. Other flags override it.")}
NEW_RUN = {"run_dir": Flag(str, "The run folder. [runs/PRESET]"), **PRESET}
RUN = {"run_dir": Flag(str, "The run folder, whose settings are used.")}
SOURCE = {**RUN, "weights": Flag(str, "A weights file, in place of a run."), **PRESET}
STEP = {"step": Flag(int, "The checkpoint. [the latest]")}
CHECKPOINTS = {
    "checkpoints": Flag(str, "`phases` for two in each, `all`, or steps such as 100,200. [phases]")
}


def require(options: Options, *names: str) -> None:
    for name in names:
        if name not in options:
            raise UserError(f"--{name} is required")


def print_table(table: Any) -> None:
    print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)


def print_json(result: dict[str, Any]) -> None:
    """JSON has no NaN, so a figure that does not exist is null."""
    missing = [k for k, v in result.items() if isinstance(v, float) and not math.isfinite(v)]
    print(json.dumps(result | dict.fromkeys(missing)))
