"""Times what researchers add to a run, at the demo's size and the paper's. Prints a Markdown table.

python experiments/benchmarks/wide.py features
"""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import citc_jax
from citc_jax import slt
from citc_jax.store.folder import RunFolder
from citc_jax.timing import once

PRESETS = ("demo", "paper")
COLUMNS = ["feature", "what is timed", *PRESETS]


def calls(folder: Path, preset: str) -> dict[tuple[str, str], Callable[[], Any]]:
    def train(name: str, **changes: Any) -> Callable[[], Any]:
        return lambda: citc_jax.train(folder / name, preset, steps=2, **changes).size

    def in_four_rooms() -> int:
        return train("rooms", world=citc_jax.from_gymnax("FourRooms-misc"))()

    def sample_cartpole() -> float:
        episodes = {"demo": 64, "paper": 512}[preset]
        loss = citc_jax.gymnax_loss("CartPole-v1", lambda w, x: x @ w, episodes=episodes)
        sampler = slt.SGLD(nbeta=0.02, localization=10, step_size=0.009)
        return slt.sample(loss, jnp.zeros((4, 2)), sampler, steps=20, takes_key=True).llc().llc

    def import_three() -> int:
        saved = RunFolder(folder / "plain").checkpoints
        weights = {step: saved.restore(step).params for step in saved.kept()}
        return citc_jax.import_run(folder / "imported", weights, preset).size

    branch = functools.partial(citc_jax.branch, folder / "plain", folder / "branch", 1, alpha=1)
    return {
        ("REINFORCE", "two updates"): train("plain"),
        ("`learner=ppo`", "two updates"): train("ppo", learner="ppo"),
        ("`slip=0.2`", "two updates"): train("slip", slip=0.2),
        ("`from_gymnax`", "finding FourRooms' states, and two updates"): in_four_rooms,
        ("`gymnax_loss`", "4 chains of 20 steps, on 64 or 512 CartPole episodes"): sample_cartpole,
        ("`import_run`", "three checkpoints"): import_three,
        ("`branch`", "one update at another α"): lambda: branch().size,
        ("`alpha_schedule`", "two updates"): train("schedule", alpha_schedule="0:0,2:1"),
    }


def rows() -> Iterator[list[str]]:
    """Each call is made once, in this order, so it compiles whatever earlier ones have not."""
    times: dict[tuple[str, str], list[str]] = {}
    for preset in PRESETS:
        with tempfile.TemporaryDirectory() as scratch:
            for name, call in calls(Path(scratch), preset).items():
                times.setdefault(name, []).append(f"{once(call):.1f}")
        jax.clear_caches()
    return ([*name, *seconds] for name, seconds in times.items())
