import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from citc_jax.config.training import TrainingSettings
from citc_jax.training.schedule import phase_steps, scheduled_steps, staircase_steps


@given(steps=st.integers(0, 20_000), more=st.integers(1, 20_000), density=st.integers(1, 100))
def test_a_longer_run_keeps_the_schedule(steps, more, density):
    short, long = (
        scheduled_steps(TrainingSettings(steps=n, checkpoints_per_decade=density))
        for n in (steps, steps + more)
    )
    assert short == [step for step in long if step < steps] + [steps]


def test_checkpoints_are_log_spaced():
    late = [step for step in scheduled_steps(TrainingSettings(steps=10_000)) if step >= 1000]
    np.testing.assert_allclose(np.diff(np.log10(late)), 1 / 20, rtol=0.1)


def labelled(phases):
    return pd.DataFrame({"step": 2 ** np.arange(len(phases)), "phase": phases, "distance_1": 0.2})


def test_two_checkpoints_at_the_tertiles_of_each_phase():
    metrics = labelled(["0", *["1"] * 7, "between", "2b", "between", "2b", "2b", "3"])
    assert np.log2(phase_steps(metrics, metrics["step"])).tolist() == [3, 5, 9, 11, 13]


@given(st.lists(st.integers(0, 9), min_size=5, max_size=5).filter(sum))
def test_a_staircase_has_twelve_checkpoints_in_phases_where_it_can(lengths):
    metrics = labelled(np.repeat(["0", "1", "2b", "between", "3"], lengths))
    steps, phases = list(metrics["step"]), metrics.set_index("step")["phase"]
    chosen = staircase_steps(metrics, steps)
    assert len(set(chosen)) == len(chosen) == min(12, len(steps))
    assert set(chosen) >= set(phase_steps(metrics, steps))
    for phase, least in {"1": 5, "2b": 5, "3": 2}.items():
        assert (phases[chosen] == phase).sum() >= min(least, (phases == phase).sum())
    in_phases = phases.isin(["1", "2b", "3"])
    assert in_phases[chosen].sum() == min(12, in_phases.sum()) or not in_phases.any()


def test_only_candidates_are_picked():
    metrics = labelled(["1"] * 7)
    assert phase_steps(metrics, [1, 2, 32, 64]) == [2, 32]


def test_a_world_with_one_phase_gets_a_few_outside_it():
    metrics = labelled(["0"] * 7 + ["3"] * 4).assign(distance_1=np.nan)
    assert np.log2(phase_steps(metrics, metrics["step"])).tolist() == [0, 2, 4, 6, 8, 9]


def test_with_no_phase_a_few_are_log_spaced():
    metrics = labelled(["0"] * 10)
    assert phase_steps(metrics, [0, *metrics["step"]]) == [1, 8, 64, 512]
