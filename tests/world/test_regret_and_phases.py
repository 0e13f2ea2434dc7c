import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from citc_jax.world.grid import LEFT, World
from citc_jax.world.phases import corner_distances, corner_pairs, label_phases
from citc_jax.world.regret import exact_regret, expected_return, generic_regret
from citc_jax.world.task import make_task
from tests import oracles


@pytest.mark.parametrize("phase", oracles.VALUES["exemplars"])
def test_written_out_policies_match_the_reference(phase):
    table = jnp.asarray(oracles.written_out_policy(11, phase))
    for case in oracles.VALUES["exemplars"][phase]:
        task = make_task(World(13), alpha=case["alpha"], gamma=case["gamma"], horizon=64)
        found = corner_distances(task.world, table[:, :, 4])
        found["regret"] = exact_regret(task, table)
        for name in oracles.FIGURES:
            assert float(found[name]) == pytest.approx(case[name], abs=1e-5), name


@given(seed=st.integers(0, 999), alpha=st.floats(0.001, 1), gamma=st.floats(0, 1))
def test_regret_matches_a_plain_programme_when_the_previous_action_matters(seed, alpha, gamma):
    table = np.random.default_rng(seed).dirichlet(np.full(4, 0.5), size=(9, 9, 5))
    task = make_task(World(5), alpha=alpha, gamma=gamma, horizon=3)
    expected = oracles.regret(3, table, alpha, gamma, horizon=3)
    assert float(exact_regret(task, table)) == pytest.approx(expected, abs=1e-6)


def test_cheese_on_the_last_step_pays_and_one_step_later_does_not():
    task = make_task(World(7), alpha=0, gamma=0.5, horizon=3)
    always_left = jnp.zeros((25, 25, 5, 4)).at[..., LEFT].set(1)
    assert expected_return(task, always_left)[0, :5].tolist() == [0, 1, 0.5, 0.25, 0]


def test_generic_regret_is_the_uniform_policys():
    task = make_task(World(13), alpha=0, gamma=0.98, horizon=64)
    expected = oracles.VALUES["exemplars"]["0"][1]["regret"]
    assert float(generic_regret(task)) == pytest.approx(expected, abs=1e-5)


def test_the_number_of_forbidden_pairs():
    pairs = corner_pairs(World(13))
    counts = {phase: int(mask.sum()) for phase, mask in pairs.items()}
    assert counts == {"1": 4 * 14_520, "2a": 31_680, "2b": 32_780, "3": 31_460}


def test_the_label_is_the_latest_phase_that_holds():
    distances = {
        "distance_1": [0.2, 0.1, 0.1, 0.3, 0.3, 0.3],
        "distance_2b": [0.2, 0.2, 0.1, 0.2, 0.1, 0.15],
        "distance_3": [0.2, 0.3, 0.3, 0.2, 0.1, 0.15],
    }
    assert label_phases(distances).tolist() == ["0", "1", "2b", "between", "3", "between"]
    assert label_phases(distances, started=True)[0] == "between"
