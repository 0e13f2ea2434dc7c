"""Run folders written directly, whose transitions and LLCs are known."""

import numpy as np
import pandas as pd

from citc_jax.config.settings import Settings
from citc_jax.store.files import write_arrays
from citc_jax.store.folder import RunFolder
from citc_jax.store.metrics import write_table
from experiments.benchmarks.report_scaling import invented_row
from tests import oracles

REGRETS = {"0": 0.7, "1": 0.5, "2b": 0.3, "3": 0.0}
ENTRIES = {"1": 10, "2b": 40, "3": 80}
LLCS = {20: 30.0, 30: 32.0, 50: 100.0, 70: 110.0, 90: 500.0, 100: 520.0}


def write_run(path, entries=ENTRIES, last=None, policies=(), **changes):
    """A run that is 0.11 from each phase from its entry until the next, and else 0.25."""
    settings = Settings.of(**{"grid_size": 5, "alpha": 0.4, "gamma": 0.9, "steps": 100} | changes)
    folder = RunFolder(path)
    folder.write_config(settings, {})
    steps = np.arange((settings.training.steps if last is None else last) + 1)
    phases = pd.Series({0: "0"} | {step: p for p, step in entries.items()}).reindex(steps).ffill()
    metrics = pd.DataFrame({"step": steps, "regret": phases.map(REGRETS), "phase": phases})
    for phase in ("1", "2a", "2b", "3"):
        metrics[f"distance_{phase}"] = np.where(phases == phase, 0.11, 0.25)
    write_table(folder.metrics_file, metrics.assign(weight_norm=17 + steps / 50))
    side = settings.task.grid_size - 2
    for step in policies:
        policy = oracles.written_out_policy(side, phases[step])[:, :, 4].astype(np.float16)
        cells = np.argwhere(np.ones((side, side))) + 1
        write_arrays(folder.policy_file(step), {"policy": policy, "cells": cells})
    return folder


def add_estimates(folder, llcs=LLCS, columns=None, table="llc", **changes):
    """Rows at the run's setting with `changes`. `columns` replace or add to the usual ones."""
    settings, regrets = folder.settings().changed(changes), folder.metrics()["regret"]
    rows = pd.DataFrame({"step": list(llcs), "llc": list(llcs.values())})
    usual = {
        "llc_stderr": 2.0,
        "llc_ceiling": 700.0,
        "llc_regret": regrets[rows["step"]].to_numpy(),
    }
    figures = rows.assign(**usual | (columns or {})).to_dict("records")
    folder.table(table).append(invented_row(settings, **row) for row in figures)
    return folder
