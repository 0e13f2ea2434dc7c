"""Planning, which trains nothing."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import citc_jax
from citc_jax import UserError
from citc_jax.cli import flags, sweeps
from citc_jax.cli.main import execute
from citc_jax.config.axes import Point, grid_points, read_axis, share_of
from citc_jax.sweeps.plan import make_plan

PAPER = Path(__file__).parents[2] / "experiments" / "paper"
POINTS = st.builds(Point, st.floats(0, 1), st.floats(0, 1), st.integers(0, 2**32 - 1))


def test_lists_and_ranges():
    assert read_axis("seed", "7, 0-2,1") == read_axis("seed", (7, 2, 1, 0)) == [0, 1, 2, 7]
    assert read_axis("alpha", "1e-3,0.50,.5,1") == [0.001, 0.5, 1.0]
    assert Point(*read_axis("alpha", "-0"), 0.95, 10).name == "alpha0_gamma0.95_seed10"


@given(POINTS)
def test_a_name_gives_back_its_point(point):
    alpha, gamma, seed = (word.lstrip("alphgmsed") for word in point.name.split("_"))
    assert (float(alpha), float(gamma), int(seed)) == point


@given(st.integers(0, 30), st.integers(1, 9))
def test_shares_cover_the_sweep_once_and_evenly(runs, count):
    shares = [share_of(range(runs), f"{k}/{count}") for k in range(count)]
    assert sorted(run for share in shares for run in share) == list(range(runs))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_an_axis_that_is_left_out_comes_from_the_sweep():
    known = [Point(0.4, 0.9, 0), Point(0.4, 0.9, 1), Point(0.6, 0.99, 0)]
    assert grid_points({}, known) == known
    assert grid_points({"alpha": [0.6]}, known) == known[2:]
    assert grid_points({"seed": [5]}, known) == [Point(0.4, 0.9, 5), Point(0.6, 0.99, 5)]


def test_the_papers_flagfiles_plan_its_experiments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = []
    for file in sorted(PAPER.glob("*.flags")):
        options = flags.parse(sweeps.COMMANDS["sweep"], [f"--flagfile={file}"])
        plan = make_plan(**sweeps.keywords(options))
        plan.record()
        values = plan.estimation and plan.settings.changed(plan.estimation.changes).of_estimate()
        found.append((len(plan.runs), values and (values["llc_alpha"], values["llc_gamma"])))
    on, corner, mixed = (0.68, 0.975), (0, 0.98), (0.5, 0.98)
    assert found == [(200, None), (23, on), (23, corner), (4, on), (8, corner), (8, mixed)]
    table = citc_jax.status("runs/paper_sweep")
    assert table.value_counts(["state", "steps"]).to_dict() == {("waiting", 8138): 200}


def test_unlike_runs_are_not_mixed_in_a_sweep(tmp_path):
    late = make_plan(tmp_path, "smoke", seeds=[1], num_envs=7)
    make_plan(tmp_path, "smoke").record()
    for attempt in (late.record, lambda: make_plan(tmp_path, seeds=[1], num_envs=7)):
        with pytest.raises(UserError, match="num_envs=128, not 7"):
            attempt()
    assert make_plan(tmp_path, seeds=[1]).runs[0].settings.training.num_envs == 128


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sweep --seeds=5-2", "cannot hold '5-2'"),
        ("sweep --seeds=1,,2", "cannot hold ''"),
        ("sweep --seeds=0.5", "cannot hold '0.5'"),
        ("sweep --seeds=0-99999999999", "from 1 to 100,000 values"),
        ("sweep --seeds=0-999 --alphas=" + ",".join(f"0.{i:03}" for i in range(101)), "100,000"),
        ("sweep --alphas=0.1-0.3", "such as 0.5,0.68"),
        ("sweep --alphas=0.5,2", "alpha must be a number from 0 to 1, not 2"),
        ("sweep --gammas=nan", "gamma must be"),
        ("sweep --seed=1 --seeds=2", "either --seed or --seeds"),
        ("sweep --stages=trian", "did you mean train?"),
        ("sweep --stages=estimate", "add train to --stages"),
        ("sweep --checkpoints=7", "no checkpoint at 7: the nearest is 5"),
        ("sweep --share=2/2", "share must be K/N"),
        ("sweep --run_dir={run}", "holds a single run"),
        ("sweep --slurm_cpus=2", "needs --slurm_jobs"),
        ("sweep --slurm_jobs=0", "slurm_jobs must be"),
        ("sweep --slurm_jobs=2 --share=0/2", "does not go with"),
        ("sweep --slurm_jobs=2 --slurm_minutes=1", "at least 5"),
        ("sweep --slurm_jobs=2 --slurm_qos=a\nb --dry_run", "line break"),
        ("sweep --slurm_jobs=2 --run_dir=a\nb --dry_run", "line break"),
        ("sweep --slurm_jobs=2 --run_dir=a%j --dry_run", "as patterns"),
        ("status", "--run_dir is required"),
        ("status --run_dir=nowhere", "holds no run"),
    ],
    ids=lambda value: value[:40],
)
@pytest.mark.slow
def test_bad_input_gets_one_line(line, cause, finished_small_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")  # Whatever goes wrong, no sbatch is found.
    assert execute(line.format(run=finished_small_run).split(" ")) == 2
    out, error = capsys.readouterr()
    assert cause in error
    assert (out, error.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
