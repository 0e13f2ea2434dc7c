"""The LLC of a supervised Flax model: a linear network that has more width than its task needs."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from citc_jax import slt


def main(width: int = 3, steps: int = 10_000) -> Any:
    model = nn.Sequential([nn.Dense(width, use_bias=False), nn.Dense(width, use_bias=False)])
    inputs = np.random.default_rng(0).normal(size=(200, width)).astype(np.float32)
    params = jax.tree.map(
        lambda w: jnp.zeros_like(w).at[0, 0].set(1), model.init(jax.random.key(0), inputs)
    )
    targets = model.apply(params, inputs)  # So these weights, of rank 1, are a minimum.

    def loss(params: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jnp.mean((jnp.asarray(model.apply(params, batch[0])) - batch[1]) ** 2)

    sampler = slt.Metropolis(nbeta=1000, localization=1)
    result = slt.sample(loss, params, sampler, data=(inputs, targets), steps=steps).llc()
    print(f"LLC {result.llc:.2f} ± {result.stderr:.2f} ({result.verdict})")
    return result


if __name__ == "__main__":
    main()
