"""Train, estimate and report with a Flax network and a start distribution of your own."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import citc_jax
from citc_jax.world.grid import State


class SmallNet(nn.Module):
    channels: int = 8

    @nn.compact
    def __call__(self, observations: jax.Array, previous_action: jax.Array) -> jax.Array:
        x = nn.silu(nn.Conv(self.channels, (3, 3), padding="VALID")(observations))
        x = nn.silu(nn.Dense(64)(x.reshape(len(x), -1)))
        return nn.Dense(4)(jnp.concatenate([x, previous_action], axis=-1))


def cheese_in_the_top_row(state: State) -> jax.Array:
    return state.cheese // 6 == 1  # A position is row × grid_size + column.


def main(run_dir: str = "runs/own_network") -> None:
    own: dict[str, Any] = {"network": SmallNet(), "starts": cheese_in_the_top_row}
    citc_jax.train(run_dir, "smoke", grid_size=6, steps=400, learning_rate=3e-3, **own)
    estimates = citc_jax.estimate(run_dir, [320], **own)
    print(estimates[["step", "llc_regret", "llc", "llc_stderr", "verdict"]])
    print(citc_jax.report(run_dir))


if __name__ == "__main__":
    main()
