"""We write only into what we own, and a save counts once it is known to be readable."""

import json
import os
import shutil
import threading

import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax import UserError
from citc_jax.cli.main import execute
from citc_jax.store import locks, orbax_trees
from citc_jax.store.folder import RunFolder
from citc_jax.sweeps.plan import make_plan
from tests.helpers import SMALL, SMALL_FLAGS, contents


@pytest.mark.parametrize("name", ["lr[1e-3]", "a*b?#c%20d\\e", "s3:x $y$ 'é'", "~nobody_at_all"])
def test_any_legal_name_holds_a_run(name, finished_small_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    citc_jax.train(f"{name}/r", **SMALL)
    assert citc_jax.evaluate(f"{name}/r") == citc_jax.evaluate(finished_small_run)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (os.fsdecode(b"caf\xe9"), "not valid UTF-8"),
        ("x" * 300, "too long"),
        ("file/r", "directory"),
    ],
    ids=["latin-1", "long", "under a file"],
)
def test_any_other_name_is_refused_before_any_work(name, cause, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=cause):
        citc_jax.train(tmp_path / name, **SMALL)
    assert os.listdir(tmp_path) == ["file"]  # noqa: PTH208


def test_a_save_that_does_not_read_back_does_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr("orbax.checkpoint.Checkpointer.restore", lambda *_: {"x": np.zeros(2)})
    with pytest.raises(OSError, match="does not read back"):
        orbax_trees.write_tree(tmp_path / "5", {"x": np.ones(2)})
    assert not list(tmp_path.iterdir())


def test_export_replaces_a_file_only_by_force(small_run, tmp_path, refusal):
    (thesis := tmp_path / "thesis.tex").write_text("mine")
    command = ["export", f"--run_dir={small_run}", f"--out={thesis}"]
    assert "add --force" in refusal(*command)
    assert thesis.read_text() == "mine"
    assert execute([*command, "--force"]) == 0
    assert np.load(thesis)["grid_size"] == 5
    assert "not a plain file" in refusal(*command, f"--out={tmp_path}", "--force")


@pytest.mark.parametrize(
    "name", ["metrics.csv", "refined.csv", "policies/2.npz", "checkpoints/9", "figures/../llc.csv"]
)
def test_export_never_writes_a_runs_own_files(name, small_run, finished_small_run, refusal):
    (link := small_run.parent / "link").symlink_to(small_run)
    before = contents(small_run)
    for source, place in [(small_run, small_run), (finished_small_run, link)]:
        line = refusal("export", f"--run_dir={source}", f"--out={place / name}", "--force")
        assert "belongs to the results" in line
    assert contents(small_run) == before


@pytest.mark.parametrize(
    "name",
    ["report.html", "figures/mine.png", "latest.json", "failure.json", "llc.csv", "chains/a"],
)
def test_a_run_does_not_begin_among_files_that_it_would_take_over(name, tmp_path, refusal):
    places = {"run": tmp_path / "run", "sweep": tmp_path / "sweep/alpha0.4_gamma0.9_seed0"}
    for command, place in places.items():
        (place / name).parent.mkdir(parents=True)
        (place / name).write_text("mine")
        before = contents(tmp_path)
        assert name.split("/")[0] in refusal(
            command, f"--run_dir={tmp_path / command}", *SMALL_FLAGS
        )
        assert contents(tmp_path) == before


def test_a_run_does_not_begin_on_a_sweep_or_around_or_inside_runs(small_run, tmp_path, refusal):
    make_plan(tmp_path / "sweep", "smoke").record()
    causes = {
        tmp_path / "sweep": "holds a sweep",
        tmp_path: "which it would hide",
        small_run / "checkpoints/7": "belongs to the results",
    }
    for place, cause in causes.items():
        assert cause in refusal("train", f"--run_dir={place}", *SMALL_FLAGS)


@pytest.mark.parametrize("name", ["report.html", "figures/staircase.png", "figures/runs.csv"])
def test_a_report_replaces_only_its_own_files(name, small_run, tmp_path, refusal, monkeypatch):
    from citc_jax.analysis import report

    monkeypatch.setattr(report, "SECTIONS", report.SECTIONS[:1])
    (tmp_path / "figures").mkdir()
    for mine in (name, "figures/mine.png"):
        (tmp_path / mine).write_text("mine")
    before = contents(tmp_path)
    assert f"{name} was not written by citc" in refusal("report", f"--run_dir={tmp_path}")
    assert contents(tmp_path) == before
    (tmp_path / name).unlink()
    assert citc_jax.report(tmp_path) == citc_jax.report(tmp_path)
    assert (tmp_path / "figures/mine.png").read_text() == "mine"


def test_a_second_calibration_adds_to_the_first(small_run):
    grid = {"localizations": [200], "step_sizes": [1e-6]}
    first = citc_jax.calibrate(small_run, [2], nbetas=[10, 100], **grid)
    assert citc_jax.calibrate(small_run, [2], nbetas=[100, 30], **grid)["nbeta"].tolist() == [
        30,
        100,
    ]
    stored = pd.read_csv(small_run / "calibration.csv")
    assert stored["nbeta"].tolist() == [10, 100, 30]
    assert stored["llc"][:2].tolist() == pytest.approx(first["llc"].tolist())


def test_the_recorded_software_and_device_are_kept(small_run):
    file = small_run / "config.json"
    theirs = {"device": "gpu (A100)", "versions": {"jax": "0.1"}, "my_note": "kept"}
    file.write_text(json.dumps(json.loads(file.read_text()) | theirs))
    before = contents(small_run)
    citc_jax.train(small_run)
    assert contents(small_run) == before
    for steps in (3, 4):
        citc_jax.train(small_run, steps=steps, chains=3)
    config = json.loads(file.read_text())
    assert config.items() >= theirs.items()
    assert [(x["step"], x["versions"]["citc_jax"]) for x in config["resumed"]] == [
        (2, citc_jax.__version__)
    ]


def test_a_look_at_the_lock_does_not_turn_a_writer_away(small_run):
    with (small_run / ".lock").open("a") as file:
        locks.fcntl.flock(file, locks.fcntl.LOCK_SH)
        threading.Timer(0.3, locks.fcntl.flock, (file, locks.fcntl.LOCK_UN)).start()
        with RunFolder(small_run).lock():
            assert locks.has_writer(small_run)
    assert not locks.has_writer(small_run)


def test_tensorboard_leaves_other_files_in_its_folder(small_run):
    from citc_jax.sweeps.boards import Board

    board = Board(RunFolder(small_run))
    board.path.mkdir(parents=True)
    mine = shutil.copy(small_run / "llc.csv", board.path / "events.out.tfevents.1.host")
    board.update(RunFolder(small_run).metrics())
    assert mine.exists()
