"""The LLC and the local free energy over nβ, and section 5.2's Bayesian antecedent."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from citc_jax.analysis.estimations import played_name
from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.plots import Plot
from citc_jax.analysis.results import Results
from citc_jax.config.settings import ESTIMATE_SETTINGS
from citc_jax.world.phases import PHASES

_SETTING = [name for name in ESTIMATE_SETTINGS if name != "nbeta"]
_CURVES = {"llc": "LLC", "free_energy": "local free energy"}
_SHOWN = ["step", "phase", "nbeta", "llc_regret", "llc", "llc_stderr"]
_SHOWN += ["free_energy", "free_energy_stderr", "verdict", "note"]


def annealing_plots(results: Results) -> Iterator[Plot]:
    """One for each setting of the run that shows the most, among those that were annealed."""
    for run in [run for run in results.ranked() if run.folder.table("annealing").file.exists()][:1]:
        with run.problems.tolerated():
            table = run.folder.table("annealing").frame()
            table["phase"] = table["step"].map(run.metrics.set_index("step")["phase"])
            table["other_horizon"] = table["horizon"] != run.settings.task.horizon
            groups = table.sort_values(["step", "nbeta"]).groupby(_SETTING, sort=False)
            for number, (_, rows) in enumerate(groups, start=1):
                yield _plot(rows, run.title)._replace(number=number)


def advantages(rows: pd.DataFrame) -> pd.DataFrame:
    """How far nβ G(w*) + F falls from each phase to the next, at the nβ that both have.

    A phase's latest checkpoint stands for it. A positive `advantage` favours the later phase.
    """
    latest = rows[rows["step"] == rows.groupby("phase")["step"].transform("max")]
    latest = latest.assign(total=latest["nbeta"] * latest["llc_regret"] + latest["free_energy"])
    curves = [own for phase in PHASES if len(own := latest[latest["phase"] == phase])]
    tables = []
    for earlier, later in itertools.pairwise(curves):
        both = earlier.merge(later, on="nbeta").sort_values("nbeta")
        columns = {
            "transition": both["phase_x"] + " to " + both["phase_y"],
            "nbeta": both["nbeta"],
            "advantage": both["total_x"] - both["total_y"],
            "stderr": np.hypot(both["free_energy_stderr_x"], both["free_energy_stderr_y"]),
            "verdict": both["verdict_x"].where(both["verdict_x"] != "ok", both["verdict_y"]),
        }
        tables.append(pd.DataFrame(columns).dropna(subset="advantage"))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["transition"])


def finding(transition: str, rows: pd.DataFrame) -> str:
    """Whether, and at which nβ, one transition's `advantages` come to favour the later phase."""
    nbeta, advantage = rows["nbeta"].to_numpy(), rows["advantage"].to_numpy()
    sure = np.abs(advantage) > 2 * rows["stderr"].to_numpy()
    earlier, later = (f"phase {phase}" for phase in transition.split(" to "))
    against = np.flatnonzero(advantage <= 0)
    if not len(against):
        text = f"{later} is favoured over {earlier} at every nβ tried, from {nbeta[0]:.3g}"
        decisive = sure
    elif (last := against[-1]) == len(nbeta) - 1:
        text = f"{later} is not favoured over {earlier} at nβ={nbeta[-1]:.3g}, the coldest tried"
        decisive = sure[-1:]
    else:
        crossing = np.interp(0, advantage[last : last + 2], nbeta[last : last + 2])
        text = (
            f"{later} comes to be favoured over {earlier} near nβ={crossing:.3g}, between the "
            f"rungs at {nbeta[last]:.3g} and {nbeta[last + 1]:.3g}"
        )
        decisive = np.array([sure[against].any(), sure[last + 1 :].any()])
    if not decisive.all():
        text += ", though partly within two standard errors"
    if (rows["verdict"] != "ok").any():
        text += " (some of these estimates are in doubt)"
    return f"{text[0].upper()}{text[1:]}."


def _plot(rows: pd.DataFrame, run: str) -> Plot:
    first, gains = rows.iloc[0], advantages(rows)
    setting = f"{played_name(first)}, localization {first['localization']:g}"
    figure, panels = style.panels(f"Annealing: {run} ({setting})", 2 + bool(len(gains)), 3, 3.2)
    for axes, (column, name) in zip(panels, _CURVES.items(), strict=False):
        axes.set_prop_cycle(color=style.CYCLE)
        for step, own in rows.groupby("step"):
            label = f"update {step:,} (phase {own['phase'].iloc[0]})"
            _draw_curve(axes, own, column, f"{column}_stderr", label)
        axes.set_ylabel(name)
    findings = []
    for index, (transition, own) in enumerate(gains.groupby("transition", sort=False)):
        line = {"color": "0.15", "ls": ("-", "--")[index % 2]}
        _draw_curve(panels[2], own, "advantage", "stderr", f"phase {transition}", **line)
        panels[2].set_ylabel("fall in nβ G(w*) + free energy")
        panels[2].set_yscale("symlog", linthresh=0.1)
        findings.append(finding(str(transition), own))
    style.add_legend(figure)
    caption = (
        "The LLC and the local free energy, ± their standard errors. The posterior favours the "
        "checkpoint with the lower nβ G(w*) + free energy. "
    ) + (" ".join(findings) or "To compare phases, anneal a checkpoint in two or more of them.")
    return Plot(figure, rows[_SHOWN], caption, {"advantages": gains} if len(gains) else {})


def _draw_curve(
    axes: Axes, rows: pd.DataFrame, column: str, error: str, label: str, **line: Any
) -> None:
    axes.errorbar(rows["nbeta"], rows[column], rows[error], marker="o", ms=4, label=label, **line)
    style.mark_verdicts(axes, rows["nbeta"], rows[column], rows["verdict"])
    axes.axhline(0, color="0.6", lw=0.6)
    axes.set(xscale="log", xlabel="nβ")
