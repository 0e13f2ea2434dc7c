"""Runs beside their branches, with regret on one common task."""

import contextlib
from collections.abc import Iterator

import pandas as pd

from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.plots import Plot
from citc_jax.analysis.results import Results
from citc_jax.config.settings import FIXED
from citc_jax.errors import UserError
from citc_jax.store.folder import RunFolder, find_branches
from citc_jax.training.family import common_curve, common_task

MAX_FAMILIES, MAX_NAMED = 12, 12


def branch_plots(results: Results) -> Iterator[Plot]:
    """One for each run that is reported and has branches, or is the parent of one that is."""
    families = _families(results)
    for number, branches in enumerate(families[:MAX_FAMILIES], start=1):
        plot = _plot(branches)._replace(number=number)
        more = f" These are the first {MAX_FAMILIES} of {len(families)} parents."
        yield plot._replace(caption=plot.caption + more * (len(families) > MAX_FAMILIES))


def _families(results: Results) -> list[list[RunFolder]]:
    """The branches of each parent. A single run's are looked for in its folder and beside it."""
    root = results.path.resolve()
    nearby = find_branches(root) + ([] if results.is_sweep else find_branches(root.parent))
    by_parent: dict[str, list[RunFolder]] = {}
    for folder in nearby:
        with contextlib.suppress(UserError):  # Its own report names the damage.
            if (parent := folder.parent()) and common_curve(folder) is not None:
                by_parent.setdefault(parent.run_id, []).append(folder)
    if results.is_sweep or not by_parent:
        return list(by_parent.values())
    own = RunFolder(root)
    related = [parent.run_id] if (parent := own.parent()) else []
    return [by_parent[name] for name in (*related, own.run_id()) if name in by_parent]


def _plot(branches: list[RunFolder]) -> Plot:
    parent, curve = _parent_and_curve(branches)
    common = common_task(branches[0])
    place = f"α={common.alpha:g}, γ={common.gamma:g}, {common.world_name}"
    figure, (axes,) = style.panels(f"Branches, with regret at {place}", 1, 1, height=4)
    axes.plot(curve.index, curve, color=style.BLACK, lw=2, label="parent")
    axes.set_prop_cycle(color=style.CYCLE[:-1] * 2, ls=["-"] * 6 + ["--"] * 6)
    tables = {"(parent)": curve}
    for index, folder in enumerate(branches):
        origin, whole = folder.parent(), common_curve(folder)
        assert origin and whole is not None
        tables[folder.path.name] = own = whole[whole.index >= origin.step]
        name = f"{folder.path.name[:30]}: {_changes(parent, folder)}".rstrip(": ")
        label = f"branch {name[:70]}".replace("$", r"\$") if index < MAX_NAMED else None
        axes.plot(own.index, own, marker="o", markevery=[0], label=label)
    style.update_axis(axes, max(own.index.max() for own in tables.values()))
    axes.set(xlabel="update", ylabel="exact regret", ylim=(0, None))
    style.add_legend(figure)
    data = pd.concat(tables, names=["run", "step"]).rename("regret").reset_index()
    caption = (
        "A dot marks where a branch leaves its parent. Whatever each trains on, all are measured "
        f"on one task ({place})."
    )
    return Plot(figure, data, caption)


def _parent_and_curve(branches: list[RunFolder]) -> tuple[RunFolder | None, pd.Series]:
    """The parent may have trained on since, or may no longer be where it was."""
    recorded = max((folder.parent_curve() for folder in branches), key=lambda x: x.index.max())
    for folder in branches:
        origin = folder.parent()
        assert origin
        with contextlib.suppress(UserError):
            if (parent := RunFolder(folder.path / origin.path)).run_id() == origin.run_id:
                curve = common_curve(parent)
                return parent, recorded if curve is None else curve
    return None, recorded


def _changes(parent: RunFolder | None, branch: RunFolder) -> str:
    if parent is None:
        return ""
    old, new = parent.settings().values(), branch.settings().values()
    changed = [name for name in FIXED if old[name] != new[name]]
    words = ["other walls" if name == "layout" else f"{name}={new[name]}" for name in changed]
    return ", ".join(words) or "unchanged"
