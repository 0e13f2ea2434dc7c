"""Outside the paper's room, a near-optimal policy reads as optimal."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax.agent.metrics import table_metrics
from citc_jax.world.grid import World
from citc_jax.world.phases import label_phases
from citc_jax.world.regret import table_shape
from citc_jax.world.task import make_task
from citc_jax.world.user_world import OwnWorld


class Place(NamedTuple):
    at: int

    @property
    def done(self):
        return self.at == 20


class Shortcut:
    """Action 0 ends the episode with a reward of 1. Action 1 wanders on through 19 more states."""

    num_actions = 2

    def starts(self):
        return [Place(0)]

    def step(self, state, action):
        return Place(jnp.where(action == 0, 20, state.at + 1)), (action == 0) * 1.0

    def observe(self, state):
        return jnp.array([state.at])


def metrics(task, table):
    return {name: [x] for name, x in table_metrics({}, task, jnp.asarray(table)).items()}


def test_states_that_are_never_visited_do_not_count():
    world = OwnWorld(Shortcut())
    task = make_task(world, alpha=1, gamma=0.5, horizon=30)
    is_start = np.asarray(world.as_defined(world.states_of(jnp.arange(1))).at) == 0
    labels = []
    for mistakes in (0.9, 0.1, 0.01, 1e-4, 0):
        wanders = np.where(is_start, mistakes, 1)[None, :, None, None]
        table = np.broadcast_to(np.where([0, 1], wanders, 1 - wanders), table_shape(task))
        labels += label_phases(metrics(task, table)).tolist()
    assert labels == ["0", "0", "3", "3", "3"]


@pytest.mark.parametrize("world", [World(5, "#####/#.#.#/#...#/#####"), World(5, favoured=(2, 2))])
def test_a_uniform_policy_is_as_far_as_in_the_room_and_other_phases_are_left_out(world):
    task = make_task(world, alpha=0.5, gamma=0.9, horizon=8)
    found = metrics(task, np.full(table_shape(task), 0.25))
    assert found["distance_3"] == [pytest.approx(0.25)]
    assert np.isnan([found[f"distance_{phase}"] for phase in ("1", "2a", "2b")]).all()


def test_where_no_policy_can_err_every_policy_is_optimal():
    task = make_task(OwnWorld(Shortcut()), alpha=1, gamma=1, horizon=4096)
    table = np.broadcast_to([0.7, 0.3], table_shape(task))
    assert label_phases(metrics(task, table)).tolist() == ["3"]
