import json
import signal
import subprocess
import sys

import chex
import filelock
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import UserError, slt
from citc_jax.slt import driver, memory
from citc_jax.slt.saving import files

X = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")
SGLD, CORRECTED = slt.SGLD(100, 10, 1e-3), slt.CorrectedLangevin(100, 10)


def squares(w, x):
    return jnp.mean((x @ w) ** 2) / 2


def sample(**changes):
    usual = {"loss": squares, "params": np.zeros(3), "sampler": SGLD, "data": X, "steps": 300}
    return slt.sample(**usual | {"observables": {"w": lambda w: w}, "observe_every": 7} | changes)


def interrupt_at(block, patch):
    """A real Ctrl-C, while that block runs."""
    run, calls = driver._block, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == block:
            signal.raise_signal(signal.SIGINT)
        return run(*arguments)

    patch.setattr(driver, "_block", interrupted)


def assert_same(found, expected):
    chex.assert_trees_all_equal((found.traces, found.pairs), (expected.traces, expected.pairs))
    np.testing.assert_equal(found.llc(), expected.llc())


def contents(folder):
    return {x.name: x.read_bytes() for x in folder.iterdir() if x.name != files.LOCK}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "block"),
    [
        ({"sampler": slt.PSGLD(100, 10, 1e-4), "batch_size": 8}, 1),
        ({"sampler": slt.Metropolis(100, 10)}, 1),
        ({"data": lambda step: X[step % 5 :: 5]}, 1),
        ({"sampler": CORRECTED, "steps": None}, 0),
        ({"sampler": CORRECTED, "steps": None}, 4),
    ],
)
def test_resuming_after_ctrl_c_equals_an_unbroken_run(options, block, tmp_path, monkeypatch):
    unbroken = sample(**options)
    with monkeypatch.context() as patch, pytest.raises(slt.Interrupted) as stop:
        interrupt_at(block, patch)
        sample(save_to=tmp_path, **options)
    kept, saved = stop.value.chains, slt.load(tmp_path)
    assert (0, 0) < kept.length < unbroken.length
    chex.assert_trees_all_equal((saved.traces, saved.pairs), (kept.traces, kept.pairs))
    assert_same(sample(save_to=tmp_path, **options), unbroken)
    assert_same(slt.load(tmp_path), unbroken)


def test_ctrl_c_keeps_the_draws_with_no_folder(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        interrupt_at(1, patch)
        sample()
    kept = stop.value.chains
    assert 0 < kept.steps < 300
    assert_same(kept.extend(300 - kept.steps), sample())


def test_saved_chains_extend_and_shorten_and_are_not_sampled_twice(tmp_path, monkeypatch):
    short, long = sample(steps=50), sample()
    first = sample(steps=50, save_to=tmp_path)
    assert_same(first.extend(250), long)
    monkeypatch.setattr(driver, "_block", lambda *_: pytest.fail("sampled"))
    assert_same(sample(steps=50, save_to=tmp_path), short)
    assert_same(first, short)
    assert_same(slt.load(tmp_path), long)


def test_a_crash_between_saves_loses_only_the_unsaved_steps(tmp_path, monkeypatch):
    sample(steps=50, save_to=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(files, "write_record", lambda *_: 1 / 0)
        sample(steps=200, save_to=tmp_path)
    assert slt.load(tmp_path).steps == 50
    assert_same(sample(save_to=tmp_path), sample())
    assert not list(tmp_path.glob("state_[25]*"))


def test_stopped_chains_are_not_ok_until_their_gradient_is_checked(tmp_path):
    assert sample(steps=10_000, save_to=tmp_path).llc().verdict == "ok"
    record = json.loads((tmp_path / files.RECORD).read_text())
    (tmp_path / files.RECORD).write_text(json.dumps(record | {"ending": None}))
    assert slt.load(tmp_path).llc().verdict == "unchecked"


@pytest.mark.slow
def test_another_process_resumes_them(tmp_path):
    script = (
        "import numpy, jax.numpy as jnp; from citc_jax import slt\n"
        "x = numpy.random.default_rng(0).normal(size=(40, 3)).astype('f4')\n"
        "slt.sample(lambda w, x: jnp.mean((x @ w) ** 2) / 2, numpy.zeros(3), "
        "slt.SGLD(100, 10, 1e-3), data=x, "
        f"observables={{'w': lambda w: w}}, observe_every=7, steps=20, save_to={str(tmp_path)!r})"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert slt.load(tmp_path).steps == 20
    assert_same(sample(save_to=tmp_path), sample())


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"params": np.ones(3)}, "change of weights"),
        ({"data": X[::-1]}, "change of data"),
        ({"loss": lambda w, x: 2 * squares(w, x)}, "change of loss"),
        ({"observables": {"w": jnp.sin}}, "change of observables"),
        ({"mask": np.array([True, True, False])}, "change of mask"),
        ({"sampler": SGLD._replace(nbeta=50)}, "nbeta=50.0 in place of 100.0"),
        ({"sampler": slt.with_gaussian_noise(SGLD)}, "sampler=GaussianSGLD"),
        ({"seed": 1}, "seed=1"),
        ({"batch_size": 4}, "batch_size=4"),
    ],
)
def test_anything_else_is_refused_by_name_and_changes_nothing(changes, name, tmp_path):
    sample(steps=5, save_to=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=name):
        sample(save_to=tmp_path, **changes)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("file", ["notes.txt", files.RECORD])
def test_what_is_not_ours_is_left_alone(file, tmp_path):
    (tmp_path / file).write_text("[]")
    for path in (tmp_path, tmp_path / file):
        with pytest.raises(UserError, match="left alone"):
            sample(save_to=path)
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [(file, "[]")]


def test_a_folder_that_is_missing_busy_or_damaged_is_named(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        slt.load(tmp_path / "none")
    sample(save_to=tmp_path)
    with (
        filelock.FileLock(tmp_path / files.LOCK),
        pytest.raises(UserError, match="another process"),
    ):
        sample(save_to=tmp_path)
    (tmp_path / "trace_0.bin").write_bytes(b"short")
    for read in (slt.load, lambda path: sample(save_to=path)):
        with pytest.raises(UserError, match="is damaged"):
            read(tmp_path)


def test_traces_too_large_for_memory_stream_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MAX_RECORDED", 10**5)
    options = {"observables": {"wide": lambda w: jnp.tile(w, 100)}, "observe_every": 1}
    with pytest.raises(UserError, match="save them to disk"):
        sample(**options)
    wide = sample(save_to=tmp_path, **options).traces["wide"]
    chex.assert_trees_all_equal(wide[:, ::7, -3:], sample().traces["w"])
    assert not wide.flags.owndata and not wide.flags.writeable


@pytest.mark.parametrize(("progress", "is_shown"), [(None, False), (False, False), (True, True)])
def test_the_bar_reaches_its_total_where_it_is_asked_for(progress, is_shown, capsys):
    sample(progress=progress)
    shown = capsys.readouterr().err
    assert "300/300" in shown if is_shown else not shown


@pytest.mark.slow
def test_annealing_resumes(tmp_path, monkeypatch):
    def anneal(**options):
        return slt.anneal(squares, np.zeros(3), [5, 40], 10, data=X, steps=40, **options)

    unbroken = anneal()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(9, patch)
        anneal(save_to=tmp_path)
    assert anneal(save_to=tmp_path).equals(unbroken)
