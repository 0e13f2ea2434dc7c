"""A run's results as small tables, for the terminal and the report."""

import pandas as pd

from citc_jax.world.phases import PHASES


def phase_table(metrics: pd.DataFrame) -> pd.DataFrame:
    """When each phase was entered, if it was, and how near the policy came to it."""
    rows = []
    for phase in PHASES:
        steps = metrics["step"][metrics["phase"] == phase]
        entered = str(steps.iloc[0]) if len(steps) else "not reached"
        rows.append((phase, entered, metrics[f"distance_{phase}"].min()))
    return pd.DataFrame(rows, columns=["phase", "entered", "least_distance"])


def estimate_table(estimates: pd.DataFrame, metrics: pd.DataFrame) -> pd.DataFrame:
    """Rows of `llc.csv` with their phases, and without their settings."""
    figures = ["llc", "llc_stderr", "llc_regret", "llc_ceiling", "ceiling_share", "r_hat"]
    joined = estimates.merge(metrics[["step", "phase"]], on="step", how="left")
    return joined[["step", "phase", *figures, "verdict", "note"]]
