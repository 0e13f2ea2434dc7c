import chex
import numpy as np
import pytest

import citc_jax
from citc_jax.config.settings import Settings
from citc_jax.runtime.weights import params_of
from citc_jax.store.weights import read_weights
from tests.oracles import FIGURES, REFERENCE, VALUES

PHASE_1 = REFERENCE / "phase1.npz"


def load(path):
    return params_of(read_weights(path), Settings())


@pytest.mark.parametrize("name", VALUES["weights"])
def test_reference_weights_match_their_values(name):
    for case in VALUES["weights"][name]["cases"]:
        task = {setting: case[setting] for setting in ("alpha", "gamma", "horizon")}
        found = citc_jax.evaluate_weights(REFERENCE / f"{name}.npz", **task)
        for figure in FIGURES:
            assert found[figure] == pytest.approx(case[figure], abs=1e-5), figure
        assert found["phase"] == name.removeprefix("phase")


def test_exported_weights_evaluate_like_their_checkpoint(finished_run, tmp_path):
    assert citc_jax.export(finished_run, tmp_path / "w.npz", step=10) == 10
    assert set(np.load(tmp_path / "w.npz")) == set(np.load(PHASE_1))
    from_file = citc_jax.evaluate_weights(tmp_path / "w.npz", preset="smoke")
    from_run = citc_jax.evaluate(finished_run, step=10)
    assert from_run == from_file | {"step": 10}


def test_compressed_float64_files_read_the_same(tmp_path):
    wide = {k: v if k == "grid_size" else v.astype(float) for k, v in np.load(PHASE_1).items()}
    np.savez_compressed(tmp_path / "w.npz", **wide)
    chex.assert_trees_all_equal(*(load(f) for f in (tmp_path / "w.npz", PHASE_1)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"embed/kernel": np.zeros((32, 256), "f")}, r"embed/kernel has shape \(32, 256\)"),
        ({"logits/bias": None}, "lacks the array logits/bias"),
        ({"value/bias": np.zeros(1, "f")}, "value/bias"),
        ({"logits/bias": np.full(4, np.nan, "f")}, "logits/bias must hold finite"),
        ({"logits/bias": np.array([{}] * 4)}, "not a readable .npz"),
        ({"grid_size": 13.5}, "a whole number as its grid_size"),
        ({"grid_size": 12}, "is for grid_size=12, not 13"),
    ],
)
def test_bad_weights_are_refused(tmp_path, change, message):
    arrays = dict(np.load(PHASE_1)) | change
    np.savez(tmp_path / "w.npz", **{k: v for k, v in arrays.items() if v is not None})
    with pytest.raises(citc_jax.UserError, match=message):
        load(tmp_path / "w.npz")


@pytest.mark.parametrize("length", [0, 100, 400_000])
def test_a_truncated_file_is_refused(tmp_path, length):
    (tmp_path / "w.npz").write_bytes(PHASE_1.read_bytes()[:length])
    with pytest.raises(citc_jax.UserError, match="not a readable"):
        load(tmp_path / "w.npz")
