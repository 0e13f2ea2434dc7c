"""Independent answers, in plain float64 NumPy. Nothing here calls the package."""

import functools
import itertools
import json
from pathlib import Path

import numpy as np

REFERENCE = Path(__file__).parent / "reference"
VALUES = json.loads((REFERENCE / "values.json").read_text())
FIGURES = ("regret", "distance_1", "distance_2a", "distance_2b", "distance_3")
MOVES = [(-1, 0), (0, -1), (1, 0), (0, 1)]


def move(side, cell, action):
    """The next cell in an empty room of `side` × `side` cells."""
    row, column = np.clip(np.add(divmod(cell, side), MOVES[action]), 0, side - 1)
    return int(row * side + column)


def start_distribution(side, alpha):
    """[goal, cell]."""
    cells = side**2
    goals = np.full(cells, alpha / cells) + (1 - alpha) * (np.arange(cells) == 0)
    return goals[:, None] * (1 - np.eye(cells)) / (cells - 1)


def action_values(side, table, gamma, horizon):
    """[time, goal, cell, action]: the expected reward-to-go."""
    cells = side**2
    values = np.zeros((horizon + 1, cells, cells, 4))
    for time in reversed(range(horizon)):
        for goal, cell, action in itertools.product(range(cells), range(cells), range(4)):
            if cell != goal:
                to = move(side, cell, action)
                later = table[goal, to, action] @ values[time + 1, goal, to]
                values[time, goal, cell, action] = 1 if to == goal else gamma * later
    return values[:-1]


def regret(side, table, alpha, gamma, horizon):
    achieved = (table[:, :, 4] * action_values(side, table, gamma, horizon)[0]).sum(axis=-1)
    places = np.array(np.divmod(np.arange(side**2), side)).T
    distance = np.abs(places[:, None] - places).sum(axis=-1)
    best = np.where(distance <= horizon, float(gamma) ** np.maximum(distance - 1, 0), 0)
    return (start_distribution(side, alpha) * (best - achieved)).sum()


def expected_weights(side, table, alpha, gamma, horizon, discounted=False):
    """[goal, cell, previous, action]: the mean coefficient of each log π in equation 9.

    `discounted` adds the weight γ^(t−1), which gives the return's true gradient.
    """
    visits = np.zeros(table.shape[:3])
    visits[:, :, 4] = start_distribution(side, alpha)
    weights = np.zeros(table.shape)
    for values in action_values(side, table, gamma, horizon):
        taken = visits[..., None] * table
        weights += taken * values[:, :, None]
        visits = np.zeros_like(visits)
        for cell, action in itertools.product(range(side**2), range(4)):
            visits[:, move(side, cell, action), action] += taken[:, cell, :, action].sum(axis=1)
        visits *= (1 - np.eye(side**2)[..., None]) * (gamma if discounted else 1)
    return weights


def written_out_policy(side, phase):
    """Uniform over the actions that a phase allows; up or left where it allows none."""
    table = np.zeros((side**2, side**2, 5, 4))
    for goal, cell in itertools.product(range(side**2), repeat=2):
        (goal_row, goal_column), (row, column) = divmod(goal, side), divmod(cell, side)
        below = column == goal_column and row > goal_row
        beside = row == goal_row and column > goal_column
        allowed = {
            "0": [1, 1, 1, 1],
            "1": [1, 1, 0, 0],
            "2a": [row > 0, column > 0, 0, 0],
            "2b": [row > 0 and not beside, column > 0 and not below, 0, 0],
            "3": [row > goal_row, column > goal_column, row < goal_row, column < goal_column],
        }[phase]
        allowed = np.array(allowed if any(allowed) else [1, 1, 0, 0], float)
        table[goal, cell] = allowed / allowed.sum()
    return table


def any_regret(starts, step, policy, actions, gamma, horizon):
    """In any world, by recursion. `starts` maps states to weights, and `policy` takes a state and
    a previous action. `step` gives the next state, or None at the end, and the reward."""

    @functools.cache
    def value(state, previous, left, best):
        if state is None or not left:
            return 0.0
        results = (step(state, action) for action in range(actions))
        returns = [r + gamma * value(to, a, left - 1, best) for a, (to, r) in enumerate(results)]
        return max(returns) if best else float(np.dot(policy(state, previous), returns))

    regrets = [value(s, actions, horizon, True) - value(s, actions, horizon, False) for s in starts]
    return np.average(regrets, weights=list(starts.values()))


def maze_step(state, action):
    """A state is the open squares, the cheese's and the mouse's."""
    squares, cheese, (row, column) = state
    to = row + MOVES[action][0], column + MOVES[action][1]
    return (None, 1) if to == cheese else ((squares, cheese, to) if to in squares else state, 0)
