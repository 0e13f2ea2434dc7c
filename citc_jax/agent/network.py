"""The policy network of appendix D."""

import functools
import math
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from citc_jax.agent.lowering import Lowering, Native
from citc_jax.world.grid import NUM_ACTIONS, World

Params = dict[str, Any]
"""Nested dictionaries of float32 arrays, named as in a weights file."""

BLOCK_CHANNELS = (16, 32, 32)
WIDTH = 256


class Weights(nn.Module):
    """A kernel whose last axis is the output, and its bias."""

    shape: tuple[int, ...]
    initialiser: str

    @nn.compact
    def __call__(self) -> tuple[jax.Array, jax.Array]:
        bound = 1 / math.sqrt(math.prod(self.shape[:-1]))
        uniform = functools.partial(jax.random.uniform, minval=-bound, maxval=bound)
        choices: dict[str, tuple[Any, Any]] = {
            "uniform": (uniform, uniform),
            "lecun": (nn.initializers.lecun_normal(), nn.initializers.zeros),
        }
        kernel_init, bias_init = choices[self.initialiser]
        kernel = self.param("kernel", kernel_init, self.shape)
        return kernel, self.param("bias", bias_init, self.shape[-1:])


class Block(nn.Module):
    """A convolution, a pool and two residual blocks."""

    inputs: int
    channels: int
    initialiser: str
    lowering: Lowering

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def weights(index: int) -> tuple[jax.Array, jax.Array]:
            shape = (3, 3, self.channels if index else self.inputs, self.channels)
            return Weights(shape, self.initialiser, name=f"conv{index}")()

        conv = self.lowering.conv
        x = self.lowering.pool(conv(x, *weights(0)))
        for first in (1, 3):
            x = x + conv(nn.relu(conv(nn.relu(x), *weights(first))), *weights(first + 1))
        return x


class PolicyNetwork(nn.Module):
    """Logits [batch, k, action] from observations [batch, H, W, C] and previous actions [batch, k].

    An observation's k previous actions share its pass through the convolutions. A batch of one
    row of previous actions serves every observation.
    """

    initialiser: str = "uniform"
    lowering: Lowering = Native()

    @nn.compact
    def __call__(self, observations: jax.Array, previous_actions: jax.Array) -> jax.Array:
        chex.assert_rank([observations, previous_actions], [4, 2])

        def weights(name: str, inputs: int, outputs: int) -> tuple[jax.Array, jax.Array]:
            return Weights((inputs, outputs), self.initialiser, name=name)()

        x, inputs = self.lowering.arrange(observations), observations.shape[-1]
        for index, channels in enumerate(BLOCK_CHANNELS):
            x = Block(inputs, channels, self.initialiser, self.lowering, name=f"block{index}")(x)
            inputs = channels
        x = self.lowering.flatten(nn.relu(x))

        kernel, bias = weights("embed", x.shape[-1], WIDTH)
        x = nn.relu(x @ kernel + bias)
        # Two products in place of a concatenation, so that previous actions share the large one.
        kernel, bias = weights("hidden", WIDTH + NUM_ACTIONS, WIDTH)
        previous = jax.nn.one_hot(previous_actions, NUM_ACTIONS)
        x = nn.relu((x @ kernel[:WIDTH])[:, None] + (previous @ kernel[WIDTH:] + bias))
        kernel, bias = weights("logits", WIDTH, NUM_ACTIONS)
        return x @ kernel + bias


@functools.partial(jax.jit, static_argnums=(1, 2))
def init_params(key: jax.Array, world: World, initialiser: str = "uniform") -> Params:
    """Fresh weights: `uniform` is PyTorch's default, and `lecun` is Flax's."""
    observations = jax.vmap(world.observe)(world.states_of(jnp.zeros(1, int)))
    return PolicyNetwork(initialiser).init(key, observations, jnp.zeros((1, 1), int))["params"]


def param_shapes(world: World) -> Params:
    """The shape and type of each weight, without computing any."""
    return jax.eval_shape(lambda: init_params(jax.random.key(0), world))
