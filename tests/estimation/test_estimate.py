import chex
import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax.slt import driver
from tests.helpers import contents, interrupt_after

pytestmark = pytest.mark.heavy
PUBLISHED = {"protocol": "published"}


def traces(run, row):
    return np.load(run / "chains" / row["traces"])["regret"]


def forbid_sampling(monkeypatch):
    monkeypatch.setattr(driver, "_block", lambda *_: pytest.fail("sampled"))


def test_rows_follow_from_the_traces_and_the_exact_regret(run):
    citc_jax.estimate(run, llc_alpha=0, llc_gamma=0.98, **PUBLISHED)
    table = pd.read_csv(run / "llc.csv")
    assert table["step"].tolist() == [1, 2, 10, 20]
    for _, row in table.iterrows():
        draws = traces(run, row)
        chex.assert_shape(draws, (2, 20))
        exact = citc_jax.evaluate(run, step=row["step"], alpha=0, gamma=0.98)["regret"]
        assert row["llc_regret"] == pytest.approx(exact, abs=1e-6)
        assert row["excess_regret"] == pytest.approx(draws[:, 10:].mean() - exact, abs=1e-6)
        assert row["llc"] == pytest.approx(1000 * row["excess_regret"])
        assert (row["protocol"], row["llc_alpha"], row["llc_gamma"]) == ("published", 0, 0.98)
        assert (row["nbeta_effective"], row["llc_noise"]) == (1000 / 16, "shared")
        assert row["verdict"] != "ok"


def test_finished_work_is_skipped_and_a_new_burn_in_needs_no_sampling(run, monkeypatch):
    first = citc_jax.estimate(run, [10, 20], **PUBLISHED)
    before = contents(run)
    forbid_sampling(monkeypatch)
    pd.testing.assert_frame_equal(citc_jax.estimate(run, [20, 10], **PUBLISHED), first)
    assert contents(run) == before
    (row,) = citc_jax.estimate(run, [20], burn_in=3, **PUBLISHED).to_dict("records")
    excess = traces(run, row)[:, 3:].mean() - row["llc_regret"]
    assert row["excess_regret"] == pytest.approx(excess, abs=1e-6)


def test_each_setting_gets_its_own_rows_and_traces(run):
    citc_jax.estimate(run, [20], **PUBLISHED)
    citc_jax.estimate(run, [20], llc_seed=1, **PUBLISHED)
    citc_jax.estimate(run, [20], sampler_options={"damping": 0.2}, **PUBLISHED)
    assert len(citc_jax.estimate(run, "all", nbeta=1 / 3, **PUBLISHED)) == 6
    table = pd.read_csv(run / "llc.csv")
    assert len(table) == table["traces"].nunique() == table["llc"].nunique() == 9


@pytest.mark.parametrize(("noise", "alike"), [("shared", True), ("independent", False)])
def test_checkpoints_share_their_noise_only_if_told_to(run, noise, alike):
    files = citc_jax.estimate(run, [1, 2], llc_noise=noise, **PUBLISHED)["traces"]
    steps = [np.diff(np.load(run / "chains" / file)["regret"]).ravel() for file in files]
    assert (np.corrcoef(steps)[0, 1] > 0.7) == alike


@pytest.mark.parametrize(
    ("protocol", "blocks"), [("published", 7), ("exact", 7), ("exact", 15)], ids=str
)
def test_interrupted_chains_resume_exactly(protocol, blocks, run, tmp_path, monkeypatch):
    """The default is stopped among its first Gaussian draws, and then among its steps."""
    citc_jax.export(run, weights := tmp_path / "w.npz")
    options = {"chains_dir": tmp_path / "kept", "preset": "smoke", "protocol": protocol}
    sampled = steps_sampled(monkeypatch)
    unbroken, total = citc_jax.estimate_weights(weights, **options), len(sampled)
    with interrupt_after(blocks, monkeypatch), pytest.raises(KeyboardInterrupt):
        citc_jax.estimate(run, [20], protocol=protocol)
    assert len(sampled) == total + blocks
    (row,) = citc_jax.estimate(run, [20], protocol=protocol).to_dict("records")
    assert len(sampled) == 2 * total
    chex.assert_trees_all_equal(traces(run, row), np.load(unbroken["traces"])["regret"])
    assert unbroken["llc"] == row["llc"]
    forbid_sampling(monkeypatch)
    assert str(citc_jax.estimate_weights(weights, **options)) == str(unbroken)


def test_the_default_choice_ignores_where_training_paused(tmp_path):
    for steps in (3, 8, 20):
        citc_jax.train(tmp_path, preset="smoke", steps=steps)
    assert citc_jax.estimate(tmp_path, **PUBLISHED)["step"].tolist() == [1, 2, 10, 20]


def test_diverged_chains_are_named(run):
    (row,) = citc_jax.estimate(run, [20], step_size=1e6, **PUBLISHED).to_dict("records")
    assert row["verdict"] == "diverged"
    assert "chain 1 diverged at step" in row["note"]


def steps_sampled(monkeypatch):
    """A list that collects the number of each step that is sampled from now on."""
    sampled, block = [], driver._block

    def counting(*arguments):
        first, count = arguments[-2:]
        sampled.extend(range(first, first + count))
        return block(*arguments)

    monkeypatch.setattr(driver, "_block", counting)
    return sampled


@pytest.mark.parametrize("protocol", ["published", "exact"])
def test_chains_extend_and_shorten_without_repeating_a_step(protocol, run, monkeypatch):
    citc_jax.export(run, run / "w.npz")
    unbroken = citc_jax.estimate_weights(
        run / "w.npz", run / "kept", "smoke", protocol=protocol, chain_steps=30
    )
    sampled = steps_sampled(monkeypatch)
    for steps in (20, 30, 25):
        rows = citc_jax.estimate(run, [20], protocol=protocol, chain_steps=steps)
        expected = np.load(unbroken["traces"])["regret"][:, :steps]
        chex.assert_trees_all_equal(traces(run, rows.iloc[0]), expected)
    assert sorted(sampled) == sorted([*range(30), *range(unbroken["gaussian_draws"] // 4)])


def test_metropolis_takes_its_own_options_and_starts_at_the_exact_regret(run):
    options = {"sampler": "metropolis", "sampler_options": "tuning_steps=15", "chain_steps": 20}
    (row,) = citc_jax.estimate(run, [20], **options).to_dict("records")
    assert traces(run, row)[:, 0] == pytest.approx(row["llc_regret"], abs=1e-6)
    sizes = np.load(run / "chains" / row["traces"])["step_size"]
    assert (np.diff(sizes) != 0).sum(axis=1).tolist() == [15, 15]
    assert row["verdict"] != "ok"  # Ten steps do not cover that tuning.
