"""Ways to compute the network's primitives. All give the same function, to rounding."""

import functools
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from citc_jax.agent.pooling import max_pool
from citc_jax.agent.toom_cook import toom_cook


class Lowering(Protocol):
    """The primitives, on feature maps in a layout of the lowering's choice."""

    def arrange(self, images: jax.Array) -> jax.Array:
        """Feature maps from [batch, H, W, C]."""

    def conv(self, x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
        """A 3 × 3 convolution, padded with zeros to keep its size. The kernel is HWIO."""

    def pool(self, x: jax.Array) -> jax.Array:
        """A 3 × 3 maximum with stride 2, padded `SAME`."""

    def flatten(self, x: jax.Array) -> jax.Array:
        """[batch, H·W·C] from feature maps."""


@dataclass(frozen=True)
class Native:
    """XLA's own convolution and pool, on [batch, H, W, C]: the reference."""

    def arrange(self, images: jax.Array) -> jax.Array:
        return images

    def conv(self, x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout) + bias

    def pool(self, x: jax.Array) -> jax.Array:
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def flatten(self, x: jax.Array) -> jax.Array:
        return x.reshape(len(x), -1)


@dataclass(frozen=True)
class Products:
    """Convolutions as matrix products, on [H, W, C, batch], where every operation vectorises."""

    def arrange(self, images: jax.Array) -> jax.Array:
        return jnp.moveaxis(images, 0, -1)

    def conv(self, x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
        size, _, channels, _ = x.shape
        if size <= 2:
            return _dense_conv(x, kernel) + bias[:, None]
        if channels < 8:
            return _patch_conv(x, kernel) + bias[:, None]
        return _toom_cook_conv(x, kernel) + bias[:, None]

    def pool(self, x: jax.Array) -> jax.Array:
        return max_pool(max_pool(x, 1), 0)

    def flatten(self, x: jax.Array) -> jax.Array:
        return x.reshape(-1, x.shape[-1]).T


def _dense_conv(x, kernel):
    size, _, _, batch = x.shape
    taps = np.stack([np.eye(size, k=tap - 1, dtype=np.float32) for tap in range(3)])
    matrix = jnp.einsum("ayv,bxu,abio->yxovui", taps, taps, kernel)
    return (matrix.reshape(-1, x.size // batch) @ x.reshape(-1, batch)).reshape(
        size, size, -1, batch
    )


def _patch_conv(x, kernel):
    size = len(x)
    padded = jnp.pad(x, ((1, 1), (1, 1), (0, 0), (0, 0)))
    patches = jnp.concatenate(
        [padded[a : a + size, b : b + size] for a in range(3) for b in range(3)], 2
    )
    matrix = kernel.reshape(-1, kernel.shape[-1]).T
    return jnp.broadcast_to(matrix, (size, size, *matrix.shape)) @ patches


def _toom_cook_conv(x, kernel):
    signal, taps, back = toom_cook(len(x))
    both = np.kron(taps, taps)
    mixers = (both @ kernel.mT.reshape(9, -1)).reshape(len(taps), len(taps), *kernel.mT.shape[2:])
    return _along_both(back, mixers @ _along_both(signal, x))


def _along_both(matrix, x):
    new, old = matrix.shape
    y = (matrix @ x.reshape(old, -1)).reshape(new, old, -1)
    return (jnp.broadcast_to(matrix, (new, new, old)) @ y).reshape(new, new, *x.shape[2:])
