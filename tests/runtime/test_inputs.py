"""Weights, paths and processes as users bring them."""

import logging
import subprocess
import sys
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import citc_jax
from citc_jax import UserError, machine, pacing
from citc_jax.store.folder import RunFolder
from tests import oracles
from tests.helpers import SMALL


class Linear(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = x.reshape(len(x), -1)
        return nn.Dense(4)(x), nn.Dense(1)(x)


@pytest.mark.slow
def test_own_weights_need_only_their_arrays_and_a_value_is_passed_over(tmp_path):
    variables = jax.tree.map(np.zeros_like, Linear().init(jax.random.key(0), np.ones((1, 5, 5, 3))))
    variables["params"]["Dense_0"]["bias"][:] = np.log(chances := [0.4, 0.3, 0.2, 0.1])
    expected = oracles.regret(3, np.broadcast_to(chances, (9, 9, 5, 4)), 0.4, 0.9, 16)
    np.savez(tmp_path / "w.npz", **flatten_dict(variables["params"], sep="/"))
    for source in (variables, variables["params"], tmp_path / "w.npz"):
        found = citc_jax.evaluate_weights(source, "smoke", network=Linear())
        assert found["regret"] == pytest.approx(expected, abs=1e-5)
    options = SMALL | {"network": Linear(), "init_weights": tmp_path / "w.npz"}
    regrets = citc_jax.train(tmp_path / "run", **options)["regret"]
    assert regrets[2] < regrets[0] == pytest.approx(expected, abs=1e-5)


def test_bfloat16_weights_read_as_their_values(small_run, tmp_path):
    citc_jax.export(small_run, tmp_path / "w.npz")
    found = []
    for kind in (jnp.bfloat16, np.float32):
        arrays = dict(np.load(tmp_path / "w.npz"))
        rounded = {k: x.astype(jnp.bfloat16).astype(kind) for k, x in arrays.items() if x.ndim}
        np.savez(tmp_path / "half.npz", **arrays | rounded)
        found.append(citc_jax.evaluate_weights(tmp_path / "half.npz", "smoke"))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: citc_jax.evaluate_weights([1, 2]), "weights must be a path, not a list"),
        (lambda run: citc_jax.evaluate_weights({"w": np.ones(2)}), "lacks the array"),
        (lambda run: citc_jax.evaluate_weights(run / "none.npz"), "No such file"),
        (lambda run: citc_jax.train(run / "b", **SMALL, init_weights=run), "with `citc export`"),
        (lambda run: citc_jax.train(run / "b", **SMALL, init_weights={}), "must be text"),
        (lambda run: citc_jax.train(run / "b", **SMALL, layout=3), "layout must be a path"),
        (lambda run: citc_jax.train(run / "b", preset=["smoke"]), "unknown preset"),
        (lambda run: citc_jax.train(None), "run_dir must be a path"),
        (lambda run: citc_jax.export(run, None), "out must be a path"),
        (lambda run: citc_jax.evaluate(run, "2"), "must be a whole number"),
        (lambda run: citc_jax.estimate(run, ["2"]), "a list of steps"),
        (lambda run: citc_jax.refine(run, [2], parts=3), "parts must name"),
        (lambda run: citc_jax.calibrate_weights(run, run), "a list of one or more"),
        (lambda run: citc_jax.load(3), "must be a path"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, message, finished_small_run):
    with pytest.raises(UserError, match=message):
        call(finished_small_run)


def test_a_global_mesh_changes_nothing(finished_small_run, tmp_path):
    with jax.set_mesh(mesh := jax.make_mesh((jax.device_count(),), ("data",))):
        citc_jax.train(tmp_path, **SMALL)
        citc_jax.estimate(tmp_path, [2])
        assert jax.sharding.get_mesh() == mesh
    for name in ("metrics.csv", "llc.csv"):
        assert (tmp_path / name).read_text() == (finished_small_run / name).read_text()


@pytest.mark.slow
def test_the_package_lists_its_api_and_leaves_logging_alone(finished_small_run):
    program = """
import logging, sys, citc_jax
assert {"train", "estimate", "slt"} <= set(dir(citc_jax))
citc_jax.evaluate(sys.argv[1])
assert not logging.root.handlers
"""
    command = [sys.executable, "-c", program, finished_small_run]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_job_that_cannot_fit_is_refused_with_the_figure(small_run, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "usable_memory", lambda: 1e9)
    with pytest.raises(UserError, match=r"an update needs at least \d+\.\d GB .* has 1\.0 GB"):
        citc_jax.train(tmp_path / "big", **SMALL, num_envs=2**22, horizon=32)
    assert not (tmp_path / "big").exists()
    with pytest.raises(UserError, match="a step of a chain needs at least"):
        citc_jax.estimate(small_run, llc_num_envs=2**22, horizon=32)
    assert len(RunFolder(small_run).table().rows()) == 1


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text("12345\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert list(machine._cgroup_limits()) == [12345]


def test_slow_work_says_what_it_is_and_quick_work_does_not(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "citc_jax")
    with pacing.under_way("quick"):
        pass
    monkeypatch.setattr(pacing, "QUIET_SECONDS", (0, 60))
    with pacing.under_way("slow"):
        deadline = time.monotonic() + 30
        while not caplog.messages and time.monotonic() < deadline:
            time.sleep(0.01)
    assert [message.split()[0] for message in caplog.messages] == ["slow"]
