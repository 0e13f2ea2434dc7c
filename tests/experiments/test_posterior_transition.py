import importlib
import io
from pathlib import Path

import chex
import jax
import numpy as np
import pandas as pd
import pytest

from citc_jax.agent.importance import collect, importance_regret
from tests import oracles

pytestmark = pytest.mark.heavy
EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.fixture
def experiment(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS / "studies")
    return importlib.import_module("posterior_transition")


def test_a_quick_run_shows_the_transition(experiment, tmp_path, capsys):
    experiment.main([str(tmp_path / "figure.png"), "--datasets=4", "--volume_samples=65536"])
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="quantity")["value"]
    recorded = pd.read_csv(EXPERIMENTS / "results/posterior_transition.csv", index_col="quantity")
    assert (tmp_path / "figure.png").stat().st_size > 0
    assert table["habit_llc"] == pytest.approx(experiment.toy.HABIT_LLC, rel=0.05)
    assert table["sight_llc"] == pytest.approx(experiment.toy.SIGHT_LLC, rel=0.05)
    assert 0.5 < table["n_sampled_50%"] / table["n_with_constant"] < 2
    exact = ["delta_regret", "constant", "n_predicted", "n_with_constant", "n_annealed"]
    pd.testing.assert_series_equal(table[exact], recorded["value"][exact], rtol=2e-3)


def test_the_two_solutions_have_the_derived_regrets(experiment):
    toy = experiment.toy
    for w, expected in (toy.HABIT, toy.DELTA_REGRET), (toy.SIGHT, 0):
        table = np.asarray(toy.policy(w), np.float64)
        chex.assert_trees_all_close(table.sum(axis=-1), np.ones((4, 4, 5)))
        regret = oracles.regret(2, table, toy.ALPHA, toy.GAMMA, toy.HORIZON)
        assert regret == pytest.approx(expected, abs=1e-9)


def test_the_nodes_determine_the_sampled_regret(experiment):
    toy, grid = experiment.toy, (9, 5, 6)
    data = collect(jax.random.key(0), toy.toy_task(), toy.policy(np.full(3, 0.5)), 200)
    points = np.concatenate([experiment.NODES, experiment.mesh(grid)])
    values = jax.jit(jax.vmap(lambda w: importance_regret(data, toy.policy(w)).regret))(points)
    at_nodes, direct = np.split(np.asarray(values), [len(experiment.NODES)])
    chex.assert_trees_all_close(experiment.refine(at_nodes, grid).ravel(), direct, atol=1e-5)


def test_the_constant_explains_the_gap_up_to_terms_in_one_over_n(experiment):
    toy, n = experiment.toy, experiment.SIZES[[-9, -5, -1]]
    energies = experiment.exact_energies()[[-9, -5, -1]]
    odds = experiment.log_odds(experiment.marginals(energies))
    finer = experiment.log_odds(experiment.marginals(energies, (256, 80, 80)))
    chex.assert_trees_all_close(odds, finer, atol=0.01)

    gap = odds - (n * toy.DELTA_REGRET - toy.DELTA_LLC * np.log(n) + toy.constant_term())
    assert abs(gap[-1]) < 0.1
    assert np.polyfit(np.log(n), np.log(np.abs(gap)), 1)[0] == pytest.approx(-1, abs=0.3)
