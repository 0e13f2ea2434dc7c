"""A policy with three parameters and two local minima, in a room of 2 × 2 cells.

The parameters w = (a, b, c) have a uniform prior on the unit cube, and set the probabilities
(s, p, q) = sin²(πw/2). At each step the mouse tosses two coins that show heads with probability s.

- Two tails: it follows a *habit*, blind to the cheese. It sets off for the corner, then circles.
- Two heads: it uses *sight*, and steps towards the cheese. It reverses a vertical step with
  probability p, and a horizontal one with probability q.
- Otherwise it moves at random.

docs/findings/posterior.md derives the learning coefficients.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from citc_jax.slt.free_energy import critical_sample_size
from citc_jax.slt.volume import VolumeScaling, volume_scaling
from citc_jax.world.dynamics import after_each_action, tabulate_dynamics
from citc_jax.world.grid import DOWN, LEFT, NUM_ACTIONS, RIGHT, UP, World
from citc_jax.world.optimal import shortest_paths
from citc_jax.world.regret import exact_regret
from citc_jax.world.task import Task, make_task

WORLD, ALPHA, GAMMA, HORIZON = World(4), 0.1, 0.95, 3
DEGREES = (2 * HORIZON, HORIZON, HORIZON)
"""A trajectory's probability is a polynomial in s, p and q, of at most these degrees."""

HABIT, SIGHT = np.array([0.0, 0.5, 0.5]), np.array([1.0, 0.0, 0.0])
HABIT_LLC, SIGHT_LLC = 1 / 2, 3 / 2
DELTA_LLC = SIGHT_LLC - HABIT_LLC
DELTA_REGRET = ALPHA * (1 - GAMMA**2) / 3


def toy_task() -> Task:
    return make_task(WORLD, alpha=ALPHA, gamma=GAMMA, horizon=HORIZON)


def probabilities(w: ArrayLike) -> jax.Array:
    """(s, p, q)."""
    return jnp.sin(jnp.pi * w / 2) ** 2


def mixture(s: jax.Array, p: jax.Array, q: jax.Array) -> jax.Array:
    """The policy table."""
    vertical, horizontal = [DOWN, DOWN, UP, UP], [RIGHT, LEFT, RIGHT, LEFT]  # The way on, by cell.
    by_previous = [horizontal, vertical, horizontal, vertical, [RIGHT, LEFT, UP, UP]]
    habit = jax.nn.one_hot(np.transpose(by_previous), NUM_ACTIONS)

    dynamics, distance = tabulate_dynamics(WORLD), shortest_paths(WORLD)
    towards = jax.nn.softmax(
        jnp.zeros(dynamics.reward.shape),
        where=after_each_action(distance, dynamics) <= np.maximum(distance - 1, 0)[..., None],
    )
    reversal = jnp.array([p, q, p, q])
    sight = (1 - reversal) * towards + reversal * jnp.roll(towards, 2, axis=-1)
    return (1 - s) ** 2 * habit + 2 * s * (1 - s) / NUM_ACTIONS + s**2 * sight[:, :, None]


@jax.jit
def policy(w: ArrayLike) -> jax.Array:
    return mixture(*probabilities(w))


@jax.jit
def regret(task: Task, w: ArrayLike) -> jax.Array:
    return exact_regret(task, policy(w))


def measure_llc(centre: np.ndarray, samples: int) -> VolumeScaling:
    """Volume scaling in a box so small that the regret's quadratic terms rule. It needs float64."""
    task = toy_task()
    with jax.enable_x64(True):
        loss = functools.partial(regret, task)
        return volume_scaling(loss, centre, radius=0.02, multiplicity=1, samples=samples)


def constant_term() -> float:
    """C in F_habit − F_sight = n δG − δλ log n + C + o(1), by Laplace's method.

    A probability x that adds k x to the regret adds ½ log(π n k) to the free energy.
    """
    slopes = jax.jit(jax.grad(lambda x: exact_regret(toy_task(), mixture(*x))))
    habit, sight = (np.abs(slopes(probabilities(w))) for w in (HABIT, SIGHT))
    return float(np.log(np.pi * habit[0]) - np.log(np.pi * sight).sum()) / 2


def predicted_size(constant: float = 0.0) -> float:
    """The n that solves n δG − δλ log n + constant = 0. Rescaling n absorbs the constant."""
    scale = math.exp(constant / DELTA_LLC)
    transition = critical_sample_size(delta_loss=scale * DELTA_REGRET, delta_llc=DELTA_LLC)
    assert transition.n is not None, transition.note
    return scale * transition.n
