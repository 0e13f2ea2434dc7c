"""A result is tied to the weights, the settings and the code that made it."""

import json
import shutil

import flax.linen as nn
import numpy as np
import pytest

import citc_jax
from citc_jax import UserError
from tests.helpers import SMALL, SMALL_FLAGS, contents

pytestmark = pytest.mark.slow


class Net(nn.Module):
    slope: float = 0.01

    @nn.compact
    def __call__(self, x):
        x = nn.leaky_relu(nn.Dense(8)(x.reshape(len(x), -1)), self.slope)
        return nn.Dense(4, kernel_init=nn.initializers.zeros)(x)


@pytest.fixture(scope="module")
def other_seed(tmp_path_factory):
    path = tmp_path_factory.mktemp("other")
    citc_jax.train(path, **SMALL, seed=1)
    return path


def test_another_run_does_not_inherit_estimates(small_run, refusal):
    shutil.rmtree(small_run / "checkpoints")
    for name in ("metrics.csv", "config.json"):
        (small_run / name).unlink()
    assert "but no config.json" in refusal(
        "run", f"--run_dir={small_run}", *SMALL_FLAGS, "--seed=1"
    )


def test_rows_about_other_weights_are_left_out_kept_and_made_anew(small_run, other_seed, tmp_path):
    run = shutil.copytree(other_seed, tmp_path / "other")
    theirs = citc_jax.load(small_run).estimates["llc"].item()
    shutil.copy(small_run / "llc.csv", run)
    results = citc_jax.load(run)
    assert results.estimates.empty
    assert "other weights" in results.problems[0]
    assert citc_jax.status(run)["estimates"].item() == 0
    assert citc_jax.estimate(run, [2])["llc"].item() != theirs
    assert len(citc_jax.load(run).estimates) == 1
    assert repr(theirs) in (run / "llc.csv").read_text()


def test_another_runs_checkpoint_is_refused(small_run, other_seed):
    shutil.rmtree(small_run / "checkpoints/2")
    shutil.copytree(other_seed / "checkpoints/2", small_run / "checkpoints/2")
    with pytest.raises(UserError, match="not the one that this run saved"):
        citc_jax.evaluate(small_run)


@pytest.mark.parametrize("edit", [{"alpha": 0.5}, {"learning_rate": 0.1}, {"seed": 7}])
def test_an_edited_config_is_refused_with_both_values(edit, small_run, refusal):
    config = json.loads((small_run / "config.json").read_text())
    (small_run / "config.json").write_text(json.dumps(config | edit))
    before, ((name, value),) = contents(small_run), edit.items()
    for command in ("train", "estimate", "evaluate", "report"):
        line = refusal(command, f"--run_dir={small_run}")
        assert f"says {name}={value}, but the run was trained with {name}={config[name]}" in line
    assert contents(small_run) == before


def test_networks_of_one_class_and_shape_are_told_apart(tmp_path):
    run, options = tmp_path / "run", {"preset": "smoke", "protocol": "published"}
    citc_jax.train(run, network=Net(), steps=0, **options)  # Its policy is uniform at any slope.
    with pytest.raises(UserError, match="has its code changed"):
        citc_jax.estimate(run, [0], network=Net(0.02))
    citc_jax.export(run, weights := tmp_path / "w.npz")
    files = [
        citc_jax.estimate_weights(weights, tmp_path / "chains", network=Net(slope), **options)
        for slope in (0.01, 0.02, 0.01)
    ]
    assert files[0]["traces"] == files[2]["traces"] != files[1]["traces"]


def test_a_weights_file_that_changed_is_calibrated_anew(small_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = {"nbetas": [10], "localizations": [200], "step_sizes": [1e-6], "protocol": "published"}
    for step in (1, 2):
        citc_jax.export(small_run, "=w.npz", step, force=True)
        (row,) = citc_jax.calibrate_weights(["=w.npz"], "out", "smoke", **grid).to_dict("records")
        assert row["llc_regret"] == pytest.approx(citc_jax.evaluate(small_run, step)["regret"])
    assert row["checkpoint"] == "./=w.npz"  # No spreadsheet takes it for a formula.


def test_another_horizon_is_not_on_distribution(small_run):
    citc_jax.estimate(small_run, [2], horizon=8)
    rows = citc_jax.load(small_run).estimates
    assert rows["on_distribution"].tolist() == [True, False]
    assert rows["setting"].tolist() == ["on distribution", "α=0.4, γ=0.9, horizon 8"]


def test_a_warm_start_takes_its_parents_label(small_run, tmp_path):
    citc_jax.export(small_run, early := tmp_path / "early.npz")
    arrays = dict(np.load(early))
    arrays["logits/bias"][:2] = 1.5  # Mostly up and left, which is just within phase 1.
    np.savez(tmp_path / "one.npz", **arrays)
    parent = tmp_path / "parent"
    fast = SMALL | {"steps": 20, "learning_rate": 3e-3, "checkpoints_per_decade": 1}
    labels = citc_jax.train(parent, **fast, init_weights=tmp_path / "one.npz")["phase"]
    assert (labels[0], labels[20]) == ("1", "between")
    citc_jax.export(parent, late := tmp_path / "late.npz")
    for weights, label in [(early, "0"), (late, "between")]:
        child = tmp_path / weights.stem
        citc_jax.train(child, **SMALL | {"steps": 1}, init_weights=weights)
        assert citc_jax.evaluate_weights(weights, "smoke")["phase"] == label
        weights.unlink()
        assert citc_jax.train(child, steps=2)["phase"][0] == label
        assert citc_jax.evaluate(child, 0)["phase"] == label
        assert citc_jax.load(child).metrics["phase"][0] == label
