import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from citc_jax.world.dynamics import tabulate_dynamics
from citc_jax.world.grid import DOWN, LEFT, RIGHT, UP, State, World
from citc_jax.world.optimal import shortest_paths
from tests import oracles


def board(picture):
    squares = "".join(picture.split())
    return State(jnp.int32(squares.index("M")), jnp.int32(squares.index("C")))


START = """
    #####
    #M.C#
    #...#
    #...#
    #####
"""


@pytest.mark.parametrize(
    ("action", "after"),
    [
        (UP, START),
        (LEFT, START),
        (DOWN, "##### #..C# #M..# #...# #####"),
        (RIGHT, "##### #.MC# #...# #...# #####"),
    ],
)
def test_the_mouse_moves_unless_a_wall_is_in_the_way(action, after):
    state, reward = jax.jit(World(5).step)(board(START), jnp.int32(action))
    chex.assert_trees_all_equal(state, board(after))
    assert reward == 0


def test_stepping_on_after_the_cheese_leaves_the_total_reward_at_one():
    actions = jnp.array([RIGHT, RIGHT, RIGHT, UP, LEFT, RIGHT, DOWN])
    state, rewards = jax.lax.scan(World(5).step, board(START), actions)
    assert rewards.tolist() == [0, 1, 0, 0, 0, 0, 0]
    assert state.done


def test_observations_have_one_channel_each_for_wall_mouse_and_cheese():
    squares = np.array([list(row) for row in START.split()])
    expected = np.stack([squares == "#", squares == "M", squares == "C"], axis=-1)
    chex.assert_trees_all_equal(World(5).observe(board(START)), expected.astype(np.float32))


@given(size=st.sampled_from([4, 7, 13]), data=st.data())
def test_the_derived_tables_match_plain_geometry(size, data):
    side, dynamics = size - 2, tabulate_dynamics(World(size))
    goal, cell = data.draw(
        st.lists(st.integers(0, side**2 - 1), min_size=2, max_size=2, unique=True)
    )
    moves = [oracles.move(side, cell, action) for action in range(4)]
    assert dynamics.next_cell[goal, cell, :, 0].tolist() == moves
    assert dynamics.reward[goal, cell].tolist() == [to == goal for to in moves]
    apart = np.subtract(divmod(goal, side), divmod(cell, side))
    assert shortest_paths(World(size))[goal, cell] == np.abs(apart).sum()
