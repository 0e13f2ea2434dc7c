"""tests/reference/format_1 is a smoke run as version 0.1.0 wrote it, less its early checkpoints."""

import shutil

import chex
import numpy as np
import pandas as pd
import pytest

import citc_jax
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
    monkeypatch.setattr("citc_jax.runs.traces.advance_chains", lambda *_: pytest.fail("sampled"))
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
    state.unlink()
    with file.with_suffix(".partial").open("wb") as partial:
        np.savez(partial, **arrays)
    citc_jax.estimate(old, [5])
    chex.assert_trees_all_close(np.load(file)["regret"], whole, atol=0.02)
