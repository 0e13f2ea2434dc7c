"""A small transformer learns addition modulo 23. This follows its LLC through training and by head.

python examples/modular_addition.py    # writes modular_addition.png
"""

import argparse
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

from citc_jax import slt
from citc_jax.machine import usable_cores

MODULUS, WIDTH, HEADS = 23, 32, 4
TRAINING_SHARE = 0.6
CHECKPOINTS = (100, 400, 800, 1200, 1600, 2400, 4000)
LOCALIZATION = 1000.0
HEAD_AXES = {"attention/query": -2, "attention/key": -2, "attention/value": -2, "attention/out": 0}
"""The axis of each kernel along which its heads lie."""
Data = tuple[np.ndarray, np.ndarray]


class Transformer(nn.Module):
    """It reads `a b =`. With one layer, only the last token's query bears on the answer."""

    @nn.compact
    def __call__(self, pairs: jax.Array) -> jax.Array:
        tokens = jnp.pad(pairs, ((0, 0), (0, 1)), constant_values=MODULUS)
        places = self.param("places", nn.initializers.normal(WIDTH**-0.5), (3, WIDTH))
        x = nn.Embed(MODULUS + 1, WIDTH, name="embed")(tokens) + places
        attention = nn.MultiHeadAttention(HEADS, use_bias=False, name="attention")
        x = x[:, -1] + attention(x[:, -1:], x)[:, 0]
        x += nn.Dense(WIDTH, name="down")(nn.relu(nn.Dense(4 * WIDTH, name="up")(x)))
        return nn.Dense(MODULUS, use_bias=False, name="unembed")(x)


def loss(params: Any, batch: Data) -> jax.Array:
    logits = Transformer().apply({"params": params}, batch[0])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()


def accuracy(params: Any, data: Data) -> float:
    logits: Any = Transformer().apply({"params": params}, data[0])
    return float(np.mean(np.argmax(logits, axis=-1) == data[1]))


def split_sums() -> tuple[Data, Data]:
    """Pairs and their sums, to train on and to test."""
    pairs = np.random.default_rng(0).permutation(np.indices((MODULUS, MODULUS)).reshape(2, -1).T)
    seen, unseen = np.split(pairs, [int(TRAINING_SHARE * len(pairs))])
    return (seen, seen.sum(axis=1) % MODULUS), (unseen, unseen.sum(axis=1) % MODULUS)


def train(data: Data, steps: tuple[int, ...]) -> dict[int, Any]:
    """The weights at each of `steps`. Weight decay makes the network give up memorising.

    Adam's large ε keeps its steps steady once the loss is nearly 0.
    """
    optimiser = optax.adamw(3e-3, eps=1e-4, weight_decay=1.0)

    @jax.jit
    def update(params: Any, state: Any) -> tuple[Any, Any]:
        changes, state = optimiser.update(jax.grad(loss)(params, data), state, params)
        return optax.apply_updates(params, changes), state

    params = Transformer().init(jax.random.key(0), data[0])["params"]
    state, checkpoints = optimiser.init(params), {}
    for step in range(1, max(steps) + 1):
        params, state = update(params, state)
        if step in steps:
            checkpoints[step] = params
    return checkpoints


def measure(checkpoints: dict[int, Any], data: Data, **options: Any) -> pd.DataFrame:
    """The LLC of the whole network and of each head, at each checkpoint."""
    parts = {"all": "all"} | slt.slices(next(iter(checkpoints.values())), HEAD_AXES)
    sampler = slt.CorrectedLangevin(slt.wbic_nbeta(len(data[0])), LOCALIZATION)
    return slt.track(loss, checkpoints, sampler, parts, data=data, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="modular_addition.png")
    parser.add_argument("--save_to", help="a folder for the chains, from which they resume")
    options = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", min(usable_cores(), 4))  # One for each chain.
    seen, unseen = split_sums()
    checkpoints = train(seen, CHECKPOINTS)
    table = measure(checkpoints, seen, save_to=options.save_to)
    table["test_accuracy"] = [accuracy(checkpoints[step], unseen) for step in table["step"]]
    columns = ["step", "loss", "test_accuracy", "part", "llc", "llc_stderr", "verdict"]
    print(table[columns].to_string(index=False, float_format="{:.3g}".format))
    slt.plot_track(table).savefig(options.figure)


if __name__ == "__main__":
    main()
