import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax import load
from citc_jax.analysis.results import IDENTITY
from citc_jax.analysis.summary import estimate_table, phase_table
from citc_jax.sweeps.plan import make_plan
from tests.analysis.synthetic import add_estimates, write_run


def test_a_trained_run_loads_with_the_labels_that_it_stored(finished_run):
    results, stored = load(finished_run), pd.read_csv(finished_run / "metrics.csv", dtype=str)
    assert results.metrics["phase"].tolist() == stored["phase"].tolist()
    assert list(results.metrics) == [*IDENTITY, *stored]
    assert results.runs[["last_step", "finished"]].to_numpy().tolist() == [[20, True]]
    assert results.estimates.empty


def test_a_sweep_is_tidy_and_known_by_its_configs_not_its_names(tmp_path):
    add_estimates(write_run(tmp_path / "alpha0.1_gamma0.1_seed9", alpha=0.6, seed=2))
    write_run(tmp_path / "z", {"1": 10, "3": 60}, seed=1)
    write_run(tmp_path / "short", last=50, seed=0)
    results = load(tmp_path)
    assert results.runs[["alpha", "seed", "finished"]].to_numpy().tolist() == [
        [0.4, 0, False],
        [0.4, 1, True],
        [0.6, 2, True],
    ]
    assert results.metrics.groupby("seed").size().tolist() == [51, 101, 101]
    assert results.estimates["phase"].tolist() == ["1", "1", "2b", "2b", "3", "3"]
    assert results.transitions[["outcome", "step"]].to_numpy().tolist()[:6] == [
        *(["entered", 10], ["entered", 40], ["censored", 50]),
        *(["entered", 10], ["skipped", 60], ["entered", 60]),
    ]


def test_delta_relabels_from_the_stored_distances(tmp_path):
    add_estimates(write_run(tmp_path))
    strict = load(tmp_path, delta=0.1)
    assert set(strict.metrics["phase"]) == set(strict.estimates["phase"]) == {"0"}
    assert set(strict.transitions["outcome"]) == {"censored"}
    assert load(tmp_path, delta=0.3).transitions["outcome"].tolist()[:2] == ["skipped"] * 2


@pytest.mark.parametrize("delta", [0, -1, 1, float("nan"), "0.1"])
def test_a_bad_delta_is_refused(delta, tmp_path):
    with pytest.raises(citc_jax.UserError, match="delta must be"):
        load(tmp_path, delta)


def test_settings_are_never_pooled_but_on_distribution_is_one(tmp_path):
    for name, alpha in (("a", 0.4), ("b", 0.5)):
        folder = write_run(tmp_path / name, alpha=alpha)
        add_estimates(folder, {20: 1.0}, llc_alpha=0, llc_gamma=0.98)
        add_estimates(folder, {20: 2.0})
    add_estimates(folder, {20: 3.0}, llc_alpha=0.4)  # Where the other run was trained.
    add_estimates(folder, {20: 4.0}, nbeta=30)
    add_estimates(folder, {20: 5.0}, protocol="published")
    found = {e.label: e.rows["llc"].tolist() for e in load(tmp_path).estimations}
    assert next(iter(found)) == "on distribution"
    assert found == {
        "on distribution": [2, 2],
        "α=0, γ=0.98": [1, 1],
        "α=0.4, γ=0.9": [2, 3],
        "on distribution, nbeta=30.0": [4],
        "on distribution, protocol=published, chain_length=6000 (burn-in 1000)": [5],
    }


def test_runs_that_were_trained_differently_are_different_conditions(tmp_path):
    write_run(tmp_path / "a", learning_rate=1e-4)
    write_run(tmp_path / "b", learning_rate=2e-4)
    write_run(tmp_path / "copy", learning_rate=2e-4, steps=90)
    results = load(tmp_path)
    assert results.runs["condition"].value_counts().to_dict() == {
        "α=0.4, γ=0.9, learning_rate=0.0001": 1,
        "α=0.4, γ=0.9, learning_rate=0.0002": 2,
    }
    assert results.problems == ["copy repeats the seed of b: statistics count both"]


@pytest.mark.parametrize(
    ("name", "damage", "trained"),
    [
        ("config.json", lambda text: text[:20], 1),
        ("metrics.csv", lambda text: text.replace("distance_3", "other"), 1),
        ("metrics.csv", lambda text: text.replace("0.11", "x"), 1),
        ("metrics.csv", lambda text: text + text.split("\n", 1)[1], 1),
        ("metrics.csv", lambda text: text.splitlines()[0], 1),
        ("llc.csv", lambda text: text.replace("500.0", "x"), 2),
        ("llc.csv", lambda text: text[:-70], 2),
    ],
)
def test_damage_is_an_error_in_a_run_and_a_note_in_a_sweep(name, damage, trained, tmp_path):
    add_estimates(write_run(tmp_path / "good"))
    file = add_estimates(write_run(tmp_path / "bad", seed=1)).path / name
    file.write_text(damage(file.read_text()))
    with pytest.raises(citc_jax.UserError, match=f"{name} is damaged"):
        load(file.parent)
    results = load(tmp_path)
    assert [str(file) in problem for problem in results.problems] == [True]
    assert (len(results.trained), set(results.estimates["run"])) == (trained, {"good"})


def test_runs_that_have_not_begun_are_counted_and_a_diverged_one_is_censored(tmp_path):
    with pytest.raises(citc_jax.UserError, match="not a run folder or a sweep"):
        load(tmp_path)
    make_plan(tmp_path, "smoke", seeds="0-3").record()
    write_run(tmp_path / "alpha0.4_gamma0.9_seed0").metrics_file.unlink()
    with pytest.raises(citc_jax.UserError, match="readable metrics yet"):
        load(tmp_path)
    folder = write_run(tmp_path / "alpha0.4_gamma0.9_seed1", seed=1)
    metrics = folder.metrics()
    metrics.loc[30:, "regret"] = np.nan
    metrics.to_csv(folder.metrics_file, index=False)
    results = load(tmp_path)
    assert results.problems == ["2 of the sweep's 4 runs have not begun"]
    assert results.runs["last_step"].tolist() == [pd.NA, 29]
    assert results.transitions["outcome"].tolist() == ["entered", "censored", "censored"]


def test_the_terminals_tables(tmp_path):
    folder = add_estimates(write_run(tmp_path / "a", {"1": 10, "3": 60}), columns={"ess": 40.0})
    assert phase_table(folder.metrics())["entered"].tolist() == ["10", "skipped", "60"]
    assert phase_table(folder.metrics()[:50])["entered"].tolist()[1:] == ["not reached"] * 2
    table = estimate_table(folder.table().frame(), folder.metrics())
    assert table["phase"].tolist() == ["1"] * 3 + ["3"] * 3
    assert "ess" in table
    assert "drift" not in table
