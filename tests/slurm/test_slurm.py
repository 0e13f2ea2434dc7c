"""Against a real Slurm: `tests/slurm/with_cluster pytest tests/slurm`. No other cluster is used."""

import os
import re
import subprocess
import time

import pytest
import submitit  # noqa: F401 (It resets logging, which under `capsys` closes pytest's stream.)

import citc_jax
from citc_jax.cli.main import execute
from experiments.studies.kills import results

pytestmark = pytest.mark.skipif(
    "CITC_TEST_CLUSTER" not in os.environ, reason="needs tests/slurm/with_cluster"
)
SETTINGS = {"preset": "smoke", "steps": 300, "checkpoints_per_decade": 1, "stages": "train"}
FLAGS = [f"--{name}={value}" for name, value in SETTINGS.items()]


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, slurm("scontrol", "show", "job")
        time.sleep(0.05)


def state(job):
    return re.search(r"JobState=(\w+)", slurm("scontrol", "show", "job", job))[1]


def start_at_once(job):
    """Slurm holds a requeued job back for a while."""
    wait_until(lambda: state(job) == "PENDING")
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")


def test_killed_and_requeued_jobs_resume(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep = tmp_path / """it's "$(touch ran)" `touch ran`; #1"""
    command = ["sweep", f"--run_dir={sweep}", *FLAGS, "--seeds=0,1", "--slurm_jobs=2"]
    assert execute([*command, "--slurm_cpus=2"]) == 0
    array = re.search(r"submitted as job (\d+)", capsys.readouterr().out)[1]
    jobs = [f"{array}_0", f"{array}_1"]

    # One job is killed outright. The other gets the warning that comes before its time limit.
    signals = {0: "KILL", 1: "USR2"}

    def signal_those_under_way():
        for seed in list(signals):
            if any(sweep.glob(f"*seed{seed}/checkpoints/100")):
                slurm("scancel", f"--signal={signals.pop(seed)}", f"{jobs[seed]}.0")
        return not signals

    wait_until(signal_those_under_way)
    wait_until(lambda: state(jobs[0]) in ("CANCELLED", "FAILED") and state(jobs[1]) == "PENDING")
    saved = citc_jax.status(sweep)["step"].tolist()
    assert 100 == saved[0] < saved[1] < SETTINGS["steps"]
    slurm("scontrol", "requeue", jobs[0])
    for job in jobs:
        start_at_once(job)
    wait_until(lambda: not slurm("squeue", "--noheader"))

    for seed, job in enumerate(jobs):
        assert state(job) == "COMPLETED"
        log = (sweep / "slurm" / f"{job}_0_log.out").read_text()
        left = re.findall(r"train: (\d+) updates left", log)
        assert left == [str(SETTINGS["steps"] - step) for step in (0, saved[seed])]
        citc_jax.sweep("unbroken", **SETTINGS, seeds="0,1", share=f"{seed}/2")
    assert results(sweep) == results(tmp_path / "unbroken")
    assert not list(tmp_path.rglob("ran"))
    assert execute(command) == 0
    assert "slurm: 0 jobs with work left" in capsys.readouterr().out


def test_slurms_refusal_is_one_line(tmp_path, capsys):
    flags = f"--run_dir={tmp_path}", "--slurm_jobs=1", "--slurm_partition=no such"
    assert execute(["sweep", *FLAGS, *flags]) == 2
    assert re.fullmatch("citc: error: Slurm refused .*partition.*\n", capsys.readouterr().err)
