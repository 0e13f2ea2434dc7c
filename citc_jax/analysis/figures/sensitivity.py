"""Figure 14: how the detected phases depend on the threshold δ."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.plots import Plot
from citc_jax.analysis.results import Results
from citc_jax.analysis.stats.survival import ENTERED, Entry, entry_statistics, phase_entries
from citc_jax.config.training import TrainingSettings
from citc_jax.training.schedule import scheduled_steps
from citc_jax.world.phases import PHASES, label_phases

DELTAS = np.arange(2, 25) / 100
"""An untrained policy is 0.25 from every phase."""
_GAPS = {"1_to_2b": ("1", "2b"), "2b_to_3": ("2b", "3")}
_LINES = {"1": (style.BLUE, "o-"), "2b": (style.ORANGE, "s--"), "3": (style.PURPLE, "^-.")}


def sensitivity_table(results: Results) -> pd.DataFrame:
    """For each condition and δ: the mean gaps between entries, and each phase's median entry.

    As in appendix I, the gaps are over the `complete` runs, which enter all three phases. They are
    in updates, and in checkpoints of the default schedule. The medians are over all runs.
    """
    deltas, rows = sorted({*DELTAS, results.delta}), []
    for run in (run for run in results.trained if run.phases == PHASES):
        columns = {name: values.to_numpy() for name, values in run.metrics.items()}
        for delta in deltas:
            found = phase_entries(columns["step"], label_phases(columns, delta=delta))  # type: ignore[arg-type]
            rows += [(run.condition, delta, run.name, *entry) for entry in found]
    keys = ["condition", "delta"]
    entries = pd.DataFrame(rows, columns=[*keys, "run", *Entry._fields])
    reached = entries.assign(step=entries["step"].where(entries["outcome"] == ENTERED))
    steps = reached.pivot(index=[*keys, "run"], columns="phase", values="step")
    complete = steps.notna().all(axis="columns")

    schedule = scheduled_steps(TrainingSettings(steps=int(results.runs["steps"].max())))
    figures = {"complete": complete}
    for name, (first, second) in _GAPS.items():
        figures[f"updates_{name}"] = (steps[second] - steps[first]).where(complete)
        gaps = np.searchsorted(schedule, steps[second]) - np.searchsorted(schedule, steps[first])
        figures[f"checkpoints_{name}"] = pd.Series(gaps, steps.index).where(complete)
    groups = pd.DataFrame(figures).groupby(keys)
    table = groups.mean().assign(complete=groups["complete"].sum())
    table.insert(0, "runs", groups.size())
    statistics = entry_statistics(entries, [*keys, "phase"])
    medians = statistics.pivot(index=keys, columns="phase", values="median")
    return table.join(medians.add_prefix("median_entry_")).reset_index()


def sensitivity_plots(results: Results) -> Iterator[Plot]:
    table = sensitivity_table(results)
    current = table[table["delta"] == results.delta].set_index("condition")
    condition = current.sort_values(["complete", "runs"], kind="stable").index[-1]
    rows = table[table["condition"] == condition]
    title = f"Sensitivity to the threshold δ: {condition}"
    figure, (gaps, counts, medians) = style.panels(title, count=3, columns=3, height=2.8)
    marks = [(style.GREEN, "D-"), (style.VERMILION, "v--")]
    for name, (colour, line) in zip(_GAPS, marks, strict=True):
        label = f"phase {name.replace('_', ' ')}"
        gaps.plot(rows["delta"], rows[f"checkpoints_{name}"], line, c=colour, ms=4, label=label)
    gaps.set(ylabel="mean checkpoints between entries", ylim=(0, None))
    total = rows["runs"].max()
    counts.plot(rows["delta"], rows["complete"], "k.-")
    counts.set(ylabel=f"runs with all three phases, of {total}", ylim=(-0.05 * total, 1.05 * total))
    counts.locator_params(axis="y", integer=True)
    for phase in PHASES:
        colour, line = _LINES[phase]
        entry = rows[f"median_entry_{phase}"]
        medians.plot(rows["delta"], entry, line, c=colour, ms=4, label=f"entry into {phase}")
    medians.set_yscale("symlog", linthresh=10, linscale=0.3)
    medians.set(ylabel="median update, over all runs", ylim=(0, None))
    medians.yaxis.set_major_formatter("{x:,.0f}")
    for axes in (gaps, counts, medians):
        axes.axvline(results.delta, color="0.4", lw=1, ls=":", label="this report's δ")
        axes.set(xlabel="δ", xlim=(0, max(0.25, results.delta + 0.01)))
    style.add_legend(figure)
    caption = (
        "Left, as in the paper: the gaps between entries, in log-spaced checkpoints, over only the "
        "runs that enter all three phases. Middle: how many those are. Right: the median entry, "
        "which allows for skipped and censored runs. A missing point has too few runs that enter."
    )
    if len(current) > 1:
        caption += " This is the condition with the most such runs, and the CSV has all."
    yield Plot(figure, table, caption)
