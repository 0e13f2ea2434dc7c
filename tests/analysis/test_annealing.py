import numpy as np
import pytest

from citc_jax import load
from citc_jax.analysis.figures.annealing import annealing_plots
from tests.analysis.synthetic import add_estimates, write_run

NBETAS = np.array([1.0, 4, 16, 64])


def caption(path, free_energies, error=0.01):
    """Phases 1, 2b and 3 have regrets of 0.5, 0.3 and 0, and here constant free energies."""
    folder = write_run(path)
    for step, energy in zip((20, 50, 90), free_energies, strict=True):
        figures = {"free_energy": energy, "free_energy_stderr": error}
        for nbeta in NBETAS:
            add_estimates(folder, {step: 1.0}, figures, "annealing", nbeta=nbeta)
    (plot,) = annealing_plots(load(path))
    assert len(plot.data) == 12
    return plot.caption


@pytest.mark.parametrize(
    ("free_energies", "findings"),
    [
        ((0, 2, 14), ["2b comes to be favoured over phase 1 near nβ=10,", "2b near nβ=40,"]),
        ((0, 0.1, 30), ["2b is favoured over phase 1 at every nβ", "3 is not favoured over"]),
    ],
)
def test_the_caption_says_where_the_next_phase_wins(free_energies, findings, tmp_path):
    text = caption(tmp_path, free_energies)
    assert all(finding in text for finding in findings)
    assert "within two" not in text


def test_a_crossing_within_the_errors_is_said_to_be(tmp_path):
    assert "within two standard errors" in caption(tmp_path, (0, 2, 14), error=1)
