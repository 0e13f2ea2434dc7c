"""The report stage: figures and `report.html`, for a run or a sweep."""

from collections.abc import Callable, Iterable
from pathlib import Path

import filelock

from citc_jax.analysis.figures.annealing import annealing_plots
from citc_jax.analysis.figures.arrows import policy_plots
from citc_jax.analysis.figures.by_phase import by_phase_plots, nonlinearity_plots
from citc_jax.analysis.figures.calibration import calibration_plots
from citc_jax.analysis.figures.gallery import llc_curve_plots, weight_norm_plots
from citc_jax.analysis.figures.plots import Plot, Section, csv_bytes, save_plot, write_files
from citc_jax.analysis.figures.refined import refined_plots, susceptibility_plots
from citc_jax.analysis.figures.regression import regression_plots
from citc_jax.analysis.figures.sensitivity import sensitivity_plots
from citc_jax.analysis.figures.staircase import staircase_plots
from citc_jax.analysis.figures.states import state_plots
from citc_jax.analysis.figures.traces import trace_plots
from citc_jax.analysis.figures.transitions import transition_plots
from citc_jax.analysis.page import markup, overview
from citc_jax.analysis.page.viewer import viewer_data
from citc_jax.analysis.results import Results, load
from citc_jax.store.files import PathLike, write_text
from citc_jax.store.folder import RunFolder
from citc_jax.world.phases import DELTA, PHASES


def _of_folder(draw: Callable[[RunFolder], Iterable[Plot]]) -> Callable[[Results], Iterable[Plot]]:
    """For figures of a table that lies in the folder being reported."""
    return lambda results: draw(RunFolder(results.path))


SECTIONS = [
    Section("staircase", "Staircases (figures 1 and 5)", staircase_plots),
    Section("policies", "Policy arrows (figure 1)", policy_plots),
    Section("states", "States and observations (figure 2)", state_plots),
    Section("transitions", "Transition times (figure 3)", transition_plots),
    Section("llc_by_phase", "LLC by phase (figures 4 and 6)", by_phase_plots),
    Section(
        "regression", "Predicting transitions (figure 7)", regression_plots, needs_all_phases=True
    ),
    Section("llc_curves", "LLC curves (figures 9 to 11)", llc_curve_plots),
    Section("weight_norms", "Weight norms (figure 12)", weight_norm_plots),
    Section("nonlinearity", "Non-linearity (figure 13)", nonlinearity_plots, needs_all_phases=True),
    Section(
        "sensitivity", "Sensitivity to δ (figure 14)", sensitivity_plots, needs_all_phases=True
    ),
    Section("annealing", "Annealing and the free energy (section 5.2)", annealing_plots),
    Section("traces", "Traces of the chains", trace_plots),
    Section("calibration", "Calibration", _of_folder(calibration_plots)),
    Section("refined", "Weight-refined LLCs", _of_folder(refined_plots)),
    Section("susceptibilities", "Susceptibilities", _of_folder(susceptibility_plots)),
]
"""The report's figures, in order. A section that yields nothing gets no heading."""


def report(run_dir: PathLike, delta: float = DELTA) -> Path:
    """Draws every figure that a run or a sweep has the data for. Returns `report.html`'s path.

    Phases are detected at the threshold `delta`, from the stored distances.
    """
    results = load(run_dir, delta)
    folder = RunFolder(run_dir)
    with filelock.FileLock(folder.path / ".report.lock"):  # A second report waits its turn.
        policies = viewer_data(results)
        figures = _draw_sections(results, folder.figures)
        sections = {
            "Runs" if results.is_sweep else "Phases": overview.runs(results),
            **({"Policy viewer": [markup.viewer(policies)]} if policies else {}),
            **figures,
            "Verdicts": overview.verdicts(results),
            "Settings": overview.settings(results),
        }
        title = f"Regret and complexity: {folder.path.resolve().name}"
        write_text(folder.report_file, markup.page(title, sections))
    return folder.report_file


def _draw_sections(results: Results, folder: Path) -> dict[str, list[str]]:
    """Saves the figures, and returns their HTML under each heading."""
    frames = {"runs.csv": results.runs, "estimates.csv": results.estimates}
    write_files(folder, {name: csv_bytes(frame) for name, frame in frames.items()})
    written = set(frames)
    sections: dict[str, list[str]] = {}
    has_commands = not any(run.settings.own_values for run in results.members)
    for section in SECTIONS:
        if section.needs_all_phases and results.phases != PHASES:
            continue
        for item in section.draw(results):
            if isinstance(item, Plot):
                files = save_plot(item, folder, section.name)
                written.update(files)
                sections.setdefault(section.title, []).append(markup.figure(item, files))
            elif has_commands:  # None can name a researcher's Python objects.
                sections.setdefault(section.title, []).append(markup.missing(item))
    _clear_stale(folder, written)
    return sections


def _clear_stale(folder: Path, written: set[str]) -> None:
    """Deletes what the last report wrote and this one did not, which would pass for current."""
    record = folder / ".written"
    earlier = set(record.read_text(errors="replace").split()) if record.exists() else set()
    for file in folder.iterdir():
        if file.name in earlier - written:
            file.unlink()
    write_text(record, "\n".join(sorted(written)))
