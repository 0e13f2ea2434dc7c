"""`gymnax_loss`, in a world whose return has a closed form."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import UserError, slt
from citc_jax.gym.loss import gymnax_loss

GAMMA, HORIZON = 0.8, 4


class Tightrope:
    """Action 0 earns 1 and goes on. Action 1 falls. It never resets, and pays on after a fall."""

    def reset(self, key, params):
        return jnp.float32(0), jnp.int32(0)

    def step(self, key, state, action, params):
        seen = jnp.where(action == 1, jnp.nan, state + 1)
        return seen, state + 1, 1.0 - action, action == 1, {}


def walker(weights, seen):
    return jnp.stack([weights[0] + weights[1] * seen, 0]), "a value"


def walkers_loss(weights):
    stays = jnp.cumprod(jax.nn.sigmoid(weights[0] + weights[1] * jnp.arange(HORIZON)))
    return -jnp.sum(GAMMA ** jnp.arange(HORIZON) * stays)


class Target:
    """One step, which costs the square of a real action."""

    def reset(self, key, params):
        return jnp.zeros(1), 0

    def step(self, key, state, action, params):
        return jnp.zeros(1), state, -jnp.sum(action**2), True, False, {}


class Gaussian(NamedTuple):
    mean: jax.Array

    def sample(self, seed):
        return self.mean + 0.5 * jax.random.normal(seed, self.mean.shape)

    def log_prob(self, action):
        return -2 * (action - self.mean) ** 2


def aiming(episodes):
    return gymnax_loss(Target(), lambda w, _: Gaussian(w), episodes=episodes, horizon=1)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("loss", "exact"),
    [
        (gymnax_loss(Tightrope(), walker, episodes=3, horizon=HORIZON, gamma=GAMMA), walkers_loss),
        (aiming(1), lambda w: jnp.sum(w**2 + 0.25)),
    ],
)
def test_the_loss_and_its_gradient_are_unbiased(loss, exact):
    weights, keys = jnp.array([1.0, -0.3]), jax.random.split(jax.random.key(0), 300_000)
    drawn = np.column_stack(jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0)))(weights, keys))
    errors = drawn.std(axis=0, dtype=float) / len(keys) ** 0.5
    expected = np.hstack(jax.jit(jax.value_and_grad(exact))(weights))
    assert (abs(drawn.mean(axis=0, dtype=float) - expected) < 4 * errors).all()
    assert (errors < abs(expected) / 50).all()


@pytest.mark.heavy
def test_verdicts_are_honest_where_the_llc_is_known():
    """The loss is |w|² and a constant, so the LLC is 4 × 2nβ ÷ (2 (2nβ + localization))."""
    loss, expected = aiming(64), 4 * 20 / (2 * 21)

    def estimate(centre, step_size):
        sampler = slt.SGLD(nbeta=10, localization=1, step_size=step_size)
        return slt.sample(loss, jnp.full(4, centre), sampler, steps=4000, takes_key=True).llc()

    sound, hot, unfinished = estimate(0.0, 0.005), estimate(0.0, 0.08), estimate(1.0, 0.005)
    assert sound.verdict == "ok"
    assert sound.llc == pytest.approx(expected, rel=0.15)
    assert hot.verdict == "biased" and hot.llc > 1.3 * expected
    assert unfinished.verdict == "trains"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": None}, "give a horizon"),
        ({"episodes": 0}, "episodes must be a whole number"),
        ({"gamma": 2}, "gamma must be a number from 0 to 1"),
        ({"policy": None}, "policy must be a function"),
        ({"policy": lambda w, _: jnp.zeros((1, 2))}, r"a logit for each action .* not \(1, 2\)"),
        ({"env": Tightrope}, r"write Tightrope\(\)"),
    ],
)
def test_bad_input_gets_one_line(changes, message):
    arguments = {"env": Tightrope(), "policy": walker, "horizon": 2} | changes
    with pytest.raises(UserError, match=message):
        gymnax_loss(**arguments)(jnp.zeros(2), jax.random.key(0))
