"""Train, estimate and report in a world of your own: fetch a key, then open a chest."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

import citc_jax


class State(NamedTuple):
    agent: ArrayLike
    key: ArrayLike
    has_key: ArrayLike = False
    done: ArrayLike = False


class Corridor:
    """The chest is at place 0. The key lies anywhere else, and each step costs a little."""

    num_actions = 2  # left, right

    def __init__(self, length: int = 6) -> None:
        self.length = length

    def starts(self) -> list[State]:
        return [
            State(agent, key) for agent, key in itertools.permutations(range(1, self.length), 2)
        ]

    def step(self, state: State, action: jax.Array) -> tuple[State, jax.Array]:
        agent = jnp.clip(state.agent + 2 * action - 1, 0, self.length - 1)
        has_key = state.has_key | (agent == state.key)
        opened = has_key & (agent == 0)
        return State(agent, state.key, has_key, opened), jnp.where(opened, 1.0, -0.01)

    def observe(self, state: State) -> jax.Array:
        places = jax.nn.one_hot(jnp.array([state.agent, state.key]), self.length)
        return jnp.append(places.ravel(), state.has_key)


def main(run_dir: str = "runs/own_world") -> None:
    citc_jax.train(run_dir, "smoke", world=Corridor(), steps=400, learning_rate=1e-3)
    estimates = citc_jax.estimate(run_dir, [320], world=Corridor())
    print(estimates[["step", "llc_regret", "llc", "llc_stderr", "verdict"]])
    print(citc_jax.report(run_dir))


if __name__ == "__main__":
    main()
