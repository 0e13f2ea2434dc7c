"""The chances that are read from a random function's code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random

from citc_jax.gym.draws import exact_draws


def thresholds(key):
    number = random.uniform(key, minval=1, maxval=3)
    return 1 * (number > 1.5) + (jnp.float32(2) <= number)


def coins(key):
    return random.bernoulli(key, jnp.array([0.5, 0.1])).sum()


def dependent(key):
    first, second = random.split(key)
    return 1 * random.bernoulli(second, random.randint(first, (), 1, 3) / 4)


def switched_off(key):
    return jnp.where(False, random.poisson(key, 3), 1)


@pytest.mark.parametrize(
    ("draw", "chances"),
    [
        (thresholds, [0.25, 0.25, 0.5]),
        (coins, [0.45, 0.5, 0.05]),
        (dependent, [0.625, 0.375]),
        (switched_off, [0, 1]),
        (lambda key: random.categorical(key, jnp.log(jnp.array([1, 3.0]))), [0.25, 0.75]),
        (lambda key: random.choice(key, 3, p=jnp.array([1, 0, 4.0])), [0.2, 0, 0.8, 0]),
        (lambda key: random.choice(key, jnp.array([0, 2, 2])), [1 / 3, 0, 2 / 3]),
    ],
)
def test_chances_are_exact(draw, chances):
    def function(key):
        return draw(key), 2 + 3 * random.normal(random.fold_in(key, 9))

    values, rewards, chance = jax.jit(exact_draws(function, most=8).all)()
    np.testing.assert_allclose(np.bincount(values, chance), chances, rtol=1e-6)
    np.testing.assert_array_equal(rewards, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda key: (random.bernoulli(key, 0.3) & random.bernoulli(key, 0.6), 0.0),  # One key.
        lambda key: (random.uniform(key) ** 2 < 0.5, 0.0),
        lambda key: (0, random.uniform(key)),
        lambda key: (0, random.normal(key) ** 2),
        lambda key: (random.normal(key), 0.0),
        lambda key: (random.randint(key, (), 0, 9), 0.0),
        lambda key: (jax.lax.map(random.bernoulli, random.split(key)), 0.0),
    ],
)
def test_what_the_code_does_not_show_is_left_to_sampling(function):
    assert exact_draws(function, most=8) is None
