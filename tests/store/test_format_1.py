"""tests/reference/format_1 is a smoke run as version 0.1.0 wrote it, less its early checkpoints."""

import json
import shutil

import chex
import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax.config.presets import preset_settings
from citc_jax.config.settings import SPECS
from citc_jax.store.folder import RunFolder
from citc_jax.store.manifest import read_manifest
from tests.helpers import interrupt_after
from tests.oracles import REFERENCE


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(REFERENCE / "format_1", tmp_path / "old")


def test_it_opens_resumes_and_reports(old):
    metrics, (stored,) = pd.read_csv(old / "metrics.csv"), pd.read_csv(old / "llc.csv")["llc"]
    assert citc_jax.evaluate(old)["regret"] == pytest.approx(metrics["regret"].iloc[-1], abs=1e-6)
    longer = citc_jax.train(old, steps=10)
    assert longer["step"].tolist() == list(range(11))
    assert longer["regret"][:6].tolist() == pytest.approx(metrics["regret"].tolist(), abs=1e-7)
    assert citc_jax.estimate(old, [5, 10])["llc"][0] == stored
    assert citc_jax.load(old).estimates["sampler"].tolist() == ["psgld"] * 2
    assert citc_jax.status(old)["state"].item() != "failed"
    assert f"{stored:.4g}" in citc_jax.report(old).read_text()


def test_its_traces_serve_another_burn_in(old, monkeypatch):
    monkeypatch.setattr("citc_jax.slt.driver._block", lambda *_: pytest.fail("sampled"))
    (file,) = (old / "chains").iterdir()
    assert citc_jax.estimate(old, [5], burn_in=3)["traces"].item() == file.name


def test_its_unfinished_chains_resume(old, monkeypatch):
    (file,) = (old / "chains").iterdir()
    whole = np.load(file)["regret"]
    file.unlink()
    (old / "llc.csv").unlink()
    with interrupt_after(7, monkeypatch), pytest.raises(KeyboardInterrupt):
        citc_jax.estimate(old, [5])
    (state,) = (old / "chains").iterdir()
    arrays = {name: np.load(state)[name] for name in ("regret", "position", "mean_square")}
    arrays["regret"][:, 0] = whole[:, 0] = 0.123  # It would be lost if the chains began again.
    with state.open("wb") as stored:
        np.savez(stored, **arrays)
    citc_jax.estimate(old, [5])
    chex.assert_trees_all_close(np.load(file)["regret"], whole, atol=0.02)


def test_published_chains_still_give_its_draws(old):
    (file,) = (old / "chains").iterdir()
    citc_jax.export(old, old / "w.npz")
    row = citc_jax.estimate_weights(
        old / "w.npz", old / "new", "smoke", protocol="published", llc_goals=3
    )
    chex.assert_trees_all_close(
        np.load(row["traces"])["regret"], np.load(file)["regret"], atol=0.02
    )


def test_its_uncorrected_rows_keep_their_numbers_and_are_marked(old):
    stored = pd.read_csv(old / "llc.csv").assign(verdict="ok", note="")
    stored.to_csv(old / "llc.csv", index=False)
    (row,) = citc_jax.load(old).estimates.to_dict("records")
    assert (row["llc"], row["verdict"]) == (stored["llc"].item(), "unchecked")
    assert citc_jax.status(old)["not_ok"].item() == 1
    assert "uncorrected" in citc_jax.report(old).read_text()


def test_asking_it_for_the_exact_protocol_gives_todays_defaults(old):
    asked = RunFolder(old).settings(protocol="exact", llc_goals=1).estimation()
    assert asked == preset_settings("smoke").estimation()


def test_its_exact_protocol_stays_with_metropolis(old):
    config = json.loads((old / "config.json").read_text()) | {"sampler": "auto"}
    (old / "config.json").write_text(json.dumps(config | {"protocol": "exact", "nbeta": 15.625}))
    settings = {name: x for name, x in config.items() if name in SPECS}
    asked = {"checkpoints": "phases", "changes": {"protocol": "exact"}, "runs": []}
    sweep = {"format_version": 1, "settings": settings, "runs": [], "llc": [asked]}
    (old / "sweep.json").write_text(json.dumps(sweep))
    manifest = read_manifest(old)
    of_sweep = manifest.settings.changed(manifest.estimations[0][0].changes).estimation()
    assert of_sweep == RunFolder(old).settings().estimation()
    expected = {
        "sampler": "metropolis",
        "nbeta": 15.625,
        "localization": 200,
        "llc_noise": "shared",
    }
    assert of_sweep.items() >= (expected | {"chain_length": "20 (burn-in 10)"}).items()
