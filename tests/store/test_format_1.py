"""tests/reference/format_1 is a smoke sweep's one run, as commit c188a10 wrote it.

It lacks its early checkpoints, its chains' states and most figures.
"""

import json
import shutil

import chex
import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax.cli.main import execute
from citc_jax.config.presets import preset_settings
from citc_jax.store.folder import RunFolder
from citc_jax.store.manifest import read_manifest
from tests.helpers import contents, interrupt_after
from tests.oracles import REFERENCE

pytestmark = pytest.mark.slow
AS_IT_WAS = {"llc_noise": "shared", "chain_steps": 20}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(REFERENCE / "format_1", tmp_path / "old")


def published_traces(old):
    return old / "chains" / pd.read_csv(old / "llc.csv")["traces"][0]


def test_it_opens_resumes_and_reports(old):
    metrics, stored = pd.read_csv(old / "metrics.csv"), pd.read_csv(old / "llc.csv")["llc"][0]
    assert citc_jax.evaluate(old)["regret"] == pytest.approx(metrics["regret"].iloc[-1], abs=1e-6)
    longer = citc_jax.train(old, steps=10)
    assert longer["step"].tolist() == list(range(11))
    assert longer["regret"][:6].tolist() == pytest.approx(metrics["regret"].tolist(), abs=1e-7)
    assert citc_jax.estimate(old, [5, 10])["llc"][0] == stored
    assert citc_jax.load(old).estimates["sampler"].tolist() == ["psgld", "psgld", "metropolis"]
    assert citc_jax.status(old)["state"].item() != "failed"
    assert f"{stored:.4g}" in citc_jax.report(old).read_text()


def test_its_traces_serve_another_burn_in(old, monkeypatch):
    monkeypatch.setattr("citc_jax.slt.driver._block", lambda *_: pytest.fail("sampled"))
    file = published_traces(old)
    assert citc_jax.estimate(old, [5], burn_in=3)["traces"].item() == file.name


def test_its_unfinished_chains_resume(old, monkeypatch):
    file = published_traces(old)
    whole = np.load(file)["regret"]
    file.unlink()
    (old / "llc.csv").unlink()
    with interrupt_after(7, monkeypatch), pytest.raises(KeyboardInterrupt):
        citc_jax.estimate(old, [5])
    (state,) = (old / "chains").glob("*.state")
    arrays = {name: np.load(state)[name] for name in ("regret", "position", "mean_square")}
    arrays["regret"][:, 0] = whole[:, 0] = 0.123  # It would be lost if the chains began again.
    with state.open("wb") as stored:
        np.savez(stored, **arrays)
    citc_jax.estimate(old, [5])
    chex.assert_trees_all_close(np.load(file)["regret"], whole, atol=0.02)


def test_published_chains_still_give_its_draws(old):
    file = published_traces(old)
    citc_jax.export(old, old / "w.npz")
    row = citc_jax.estimate_weights(old / "w.npz", old / "new", "smoke", protocol="published")
    chex.assert_trees_all_close(
        np.load(row["traces"])["regret"], np.load(file)["regret"], atol=0.02
    )


def test_its_uncorrected_rows_keep_their_numbers_and_are_marked(old):
    stored = pd.read_csv(old / "llc.csv").assign(verdict="ok", note="")
    stored.to_csv(old / "llc.csv", index=False)
    rows = citc_jax.load(old).estimates
    assert rows["llc"].tolist() == stored["llc"].tolist()
    assert rows["verdict"].tolist() == ["unchecked", "ok"]
    assert citc_jax.status(old)["not_ok"].item() == 1
    assert "uncorrected" in citc_jax.report(old).read_text()


def test_asking_it_for_the_exact_protocol_gives_todays_defaults(old):
    asked = RunFolder(old).settings().changed({"protocol": "exact"}).of_estimate()
    assert asked == preset_settings("smoke").of_estimate()


def test_its_exact_protocol_stays_with_metropolis(old):
    config = json.loads((old / "config.json").read_text()) | {"sampler": "auto"}
    (old / "config.json").write_text(json.dumps(config | {"protocol": "exact", "nbeta": 15.625}))
    asked = {"checkpoints": "phases", "changes": {"protocol": "exact"}, "runs": []}
    sweep = json.loads((REFERENCE / "format_1_sweep.json").read_text()) | {"llc": [asked]}
    (old / "sweep.json").write_text(json.dumps(sweep))
    manifest = read_manifest(old)
    of_sweep = manifest.settings.changed(manifest.estimations[0][0].changes).of_estimate()
    assert of_sweep == RunFolder(old).settings().of_estimate()
    expected = {
        "sampler": "metropolis",
        "nbeta": 15.625,
        "localization": 200,
        "llc_noise": "shared",
    }
    assert of_sweep.items() >= (expected | {"chain_length": "20 (burn-in 10)"}).items()


def test_its_other_tables_are_drawn_and_found_finished(old, monkeypatch):
    monkeypatch.setattr("citc_jax.slt.driver._block", lambda *_: pytest.fail("sampled"))
    grid = {"nbetas": [100, 1000], "localizations": [200], "step_sizes": [1e-6]}
    tables = {
        "calibration": citc_jax.calibrate(old, [5], **grid),
        "refined": citc_jax.refine(old, [5], "logits"),
        "susceptibilities": citc_jax.susceptibilities(
            old, [5], "logits", sampler="metropolis", nbeta=15.625, localization=200, **AS_IT_WAS
        ),
    }
    page = citc_jax.report(old).read_text()
    for name, table in tables.items():
        assert table["llc"].tolist() == pytest.approx(pd.read_csv(old / f"{name}.csv")["llc"])
        assert f"{name}.png" in page


def test_its_sweep_has_nothing_left_and_changes_nothing(old, tmp_path):
    run = old.rename(tmp_path / "alpha0.4_gamma0.9_seed0")
    shutil.copy(REFERENCE / "format_1_sweep.json", tmp_path / "sweep.json")
    before = contents(run)
    assert citc_jax.sweep(tmp_path, checkpoints=[5])["state"].tolist() == ["done"]
    assert len(citc_jax.train(run)) == 6
    assert contents(run) == before


def test_a_checkpoint_that_it_saved_under_brackets_opens(old):
    expected = citc_jax.evaluate(old)
    (old / "checkpoints/5/manifest.ocdbt").unlink()
    shutil.rmtree(old / "checkpoints/5/d")
    assert citc_jax.evaluate(old) == expected


@pytest.mark.parametrize("edit", [{"alpha": 0.5}, {"gamma": 0.95}, {"horizon": 8}])
def test_an_edited_config_is_refused(edit, old, capsys):
    config = json.loads((old / "config.json").read_text())
    (old / "config.json").write_text(json.dumps(config | edit))
    assert execute(["train", f"--run_dir={old}", "--steps=6"]) == 2
    assert "undo any edit" in capsys.readouterr().err


def test_its_rows_are_left_out_once_other_weights_are_trained_there(old):
    shutil.rmtree(old / "checkpoints")
    config = json.loads((old / "config.json").read_text())
    (old / "config.json").write_text(json.dumps(config | {"seed": 1}))
    citc_jax.train(old)
    assert citc_jax.load(old).estimates.empty
