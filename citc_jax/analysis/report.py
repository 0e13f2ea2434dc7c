"""The report stage: figures and `report.html`, for a run or a sweep."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

from citc_jax.analysis.figures.annealing import annealing_plots
from citc_jax.analysis.figures.arrows import policy_plots
from citc_jax.analysis.figures.branches import branch_plots
from citc_jax.analysis.figures.by_phase import by_phase_plots, nonlinearity_plots
from citc_jax.analysis.figures.calibration import calibration_plots
from citc_jax.analysis.figures.gallery import llc_curve_plots, weight_norm_plots
from citc_jax.analysis.figures.plots import Plot, Section, csv_bytes, plot_files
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
from citc_jax.pacing import under_way
from citc_jax.store.figures import TITLE, Figures
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.world.phases import DELTA, PHASES


def _of_folder(draw: Callable[[RunFolder], Iterable[Plot]]) -> Callable[[Results], Iterable[Plot]]:
    """For figures of a table that lies in the folder being reported."""
    return functools.wraps(draw)(lambda results: draw(RunFolder(results.path)))


SECTIONS = [
    Section("staircase", "Staircases (figures 1 and 5)", staircase_plots),
    Section("branches", "Branches", branch_plots),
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
    figures = Figures(results.path)
    with figures.turn(), under_way("drawing the report"):
        figures.require_page_is_ours()
        policies = viewer_data(results)
        drawn, files = _draw_sections(results)
        sections = {
            "Runs" if results.is_sweep else "Phases": overview.runs(results),
            **({"Policy viewer": [markup.viewer(policies)]} if policies else {}),
            **drawn,
            "Verdicts": overview.verdicts(results),
            "Settings": overview.settings(results),
        }
        figures.write_report(markup.page(TITLE + results.path.resolve().name, sections), files)
    return figures.page


def _draw_sections(results: Results) -> tuple[dict[str, list[str]], dict[str, bytes]]:
    """The HTML under each heading, and the files of `figures/`."""
    files = {"runs.csv": csv_bytes(results.runs), "estimates.csv": csv_bytes(results.estimates)}
    sections: dict[str, list[str]] = {}
    has_commands = not any(run.settings.own_values() for run in results.members)
    for section in SECTIONS:
        if section.needs_all_phases and results.phases != PHASES:
            continue
        for item in section.draw(results):
            if isinstance(item, Plot):
                files |= (own := plot_files(item, section.name))
                sections.setdefault(section.title, []).append(markup.figure(item, own))
            elif has_commands:  # None can name a researcher's Python objects.
                sections.setdefault(section.title, []).append(markup.missing(item))
    return sections, files
