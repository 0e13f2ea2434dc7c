"""A run's results as small tables, for the terminal and the report."""

import pandas as pd

from citc_jax.analysis.stats.survival import CENSORED, SKIPPED, phase_entries
from citc_jax.store.estimates import DIAGNOSTICS, FIGURES
from citc_jax.world.phases import measured_phases


def phase_table(metrics: pd.DataFrame) -> pd.DataFrame:
    """When each phase was entered, if it was, and how near the policy came to it."""
    words = {SKIPPED: "skipped", CENSORED: "not reached"}
    entries = phase_entries(
        metrics["step"].to_numpy(), metrics["phase"].to_numpy(), measured_phases(metrics)
    )
    rows = [
        (phase, words.get(outcome, str(step)), metrics[f"distance_{phase}"].min())
        for phase, outcome, step in entries
    ]
    return pd.DataFrame(rows, columns=["phase", "entered", "least_distance"])


def estimate_table(estimates: pd.DataFrame, metrics: pd.DataFrame) -> pd.DataFrame:
    """Rows of `llc.csv` with their phases, and without their settings."""
    phases = estimates["step"].map(metrics.set_index("step")["phase"])
    return estimates.assign(phase=phases)[estimate_columns(estimates)].reset_index(drop=True)


def estimate_columns(estimates: pd.DataFrame) -> list[str]:
    """The columns that say what an estimate came to, and how far to trust it."""
    measured = [name for name in DIAGNOSTICS if estimates[name].count()]
    effort = ["chain_steps", "gaussian_draws"]
    return ["step", "phase", *FIGURES, *measured, *effort, "verdict", "note"]
