import shutil

import chex
import jax
import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax import UserError
from citc_jax.agent.updates import train_block
from citc_jax.analysis.figures.branches import branch_plots
from citc_jax.cli.main import execute
from citc_jax.config.presets import PRESETS
from citc_jax.runtime.build import curriculum_of
from citc_jax.runtime.worlds import task_of
from citc_jax.store.folder import RunFolder
from citc_jax.world.task import task_at
from tests import oracles
from tests.helpers import SMALL, contents, interrupt_after

pytestmark = pytest.mark.slow
LONGER = SMALL | {"steps": 20, "learning_rate": 2e-3}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = tmp_path_factory.mktemp("family") / "parent"
    citc_jax.train(path, **LONGER)
    return path


@pytest.fixture
def parent(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "parent")


def test_an_unchanged_branch_equals_the_unbroken_run(parent, tmp_path, monkeypatch):
    before, child = contents(parent), tmp_path / "child"
    with interrupt_after(3, monkeypatch), pytest.raises(KeyboardInterrupt):
        citc_jax.branch(parent, child, step=5)
    assert execute(["branch", f"--run_dir={parent}", "--step=5", f"--out={child}"]) == 0
    assert (child / "metrics.csv").read_text() == (parent / "metrics.csv").read_text()
    ours, theirs = RunFolder(child).checkpoints, RunFolder(parent).checkpoints
    assert ours.steps() == theirs.steps()
    chex.assert_trees_all_equal(ours.restore(20), theirs.restore(20))
    assert contents(parent) == before


def test_branches_are_drawn_on_their_parents_task(parent, tmp_path):
    history = RunFolder(parent).metrics()
    own = citc_jax.branch(parent, tmp_path / "wide", 5, alpha=1, num_envs=64, steps=10)
    pd.testing.assert_frame_equal(own[list(history)][:5], history[:5])
    assert own["regret"][5] == pytest.approx(citc_jax.evaluate(parent, 5, alpha=1)["regret"])
    assert own["env_steps"][10] == 16 * (5 * 128 + 5 * 64)
    assert RunFolder(tmp_path / "wide").checkpoints.steps() == [5, 10]
    citc_jax.branch(tmp_path / "wide", tmp_path / "$later", gamma=0.5, steps=12)

    def drawn(path):
        plots = branch_plots(citc_jax.load(path))
        return [plot.data.set_index(["run", "step"])["regret"] for plot in plots]

    (of_parent,), (of_later,) = drawn(parent), drawn(tmp_path / "$later")
    assert of_parent["(parent)"].tolist() == history["regret"].tolist()
    assert of_parent["wide", 5] == history["regret"][5]
    for curves, name, step in [(of_parent, "wide", 10), (of_later, "$later", 12)]:
        expected = citc_jax.evaluate(tmp_path / name, step, alpha=0.4, gamma=0.9)["regret"]
        assert curves[name, step] == pytest.approx(expected, abs=1e-6)
    assert citc_jax.load(tmp_path).runs["condition"].nunique() == 3
    shutil.rmtree(parent)
    assert drawn(tmp_path / "wide")[0].tolist() == pytest.approx(of_parent.tolist())


@pytest.mark.parametrize(
    ("changes", "keeps"),
    [
        ({"learning_rate": 1e-4, "optimizer": "adamw", "slip": 0.1}, True),
        ({"optimizer": "adamax"}, False),
        ({"learner": "ppo"}, False),
    ],
)
def test_the_optimisers_state_is_kept_where_it_means_the_same(changes, keeps, unbroken, tmp_path):
    citc_jax.branch(unbroken, tmp_path, 5, steps=5, **changes)
    ours, theirs = (RunFolder(path).checkpoints.restore(5) for path in (tmp_path, unbroken))
    chex.assert_trees_all_equal({name: ours.params[name] for name in theirs.params}, theirs.params)
    assert ("value" in ours.params) == ("learner" in changes)
    assert np.array_equal(ours.learner[1], theirs.learner[1]) == keeps


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": 7}, "no checkpoint at step 7"),
        ({"step": 10, "steps": 5}, "give 10 or more"),
        ({"network": "conv"}, "trained with network=mlp"),
        ({"grid_size": 6}, "trained with grid_size=5"),
        ({"init": "lecun"}, "no effect on a branch"),
        ({"alpha_schedule": "0:2"}, "values from 0 to 1"),
        ({"alpha_schedule": "0:1,0:0"}, "different steps"),
    ],
)
def test_a_bad_branch_is_refused_and_makes_no_folder(changes, message, unbroken, tmp_path):
    with pytest.raises(UserError, match=message):
        citc_jax.branch(unbroken, tmp_path / "child", **changes)
    assert not list(tmp_path.iterdir())


def test_a_branch_does_not_write_into_another_run_or_start_from_nothing(parent, tmp_path):
    citc_jax.branch(parent, child := tmp_path / "child", 5, alpha=1, steps=5)
    for out, step in [(parent, 5), (child, 10)]:
        with pytest.raises(UserError, match="holds another run"):
            citc_jax.branch(parent, out, step, alpha=1)
    shutil.rmtree(child / "checkpoints")
    with pytest.raises(UserError, match="repeat its `citc branch`"):
        citc_jax.train(child, steps=6)
    assert len(citc_jax.branch(parent, child, alpha=1, steps=6)) == 7


@pytest.mark.parametrize(("step", "alpha"), [(0, 0), (10, 0), (15, 0.25), (30, 1), (99, 0.5)])
def test_a_schedule_gives_the_starts_of_its_alpha(step, alpha):
    settings = PRESETS["smoke"].changed({"alpha": 0, "alpha_schedule": {40: 0.5, 10: 0, 30: 1}})
    task = jax.jit(task_at)(task_of(settings.task), curriculum_of(settings), step)
    starts = task.goals.weights[:, None] * task.cell_weights / task.cell_totals[:, -1:]
    np.testing.assert_allclose(starts, oracles.start_distribution(3, alpha), atol=1e-7)


def test_a_schedule_changes_what_is_played_and_compiles_once(unbroken, tmp_path):
    usual = RunFolder(unbroken).metrics()["regret"]
    late = citc_jax.train(tmp_path / "a", **LONGER, alpha_schedule="9:0.4,10:1")["regret"]
    assert late[:11].tolist() == pytest.approx(usual[:11].tolist(), abs=1e-5)
    assert late[20] != pytest.approx(usual[20], abs=1e-3)
    assert late[20] == pytest.approx(citc_jax.evaluate(tmp_path / "a")["regret"], abs=1e-6)
    compiled = train_block._cache_size()
    citc_jax.train(tmp_path / "b", **LONGER | {"steps": 2}, alpha_schedule="0:0,1:0.1,5:0.9")
    assert train_block._cache_size() == compiled
