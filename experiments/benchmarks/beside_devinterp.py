"""Times our samplers and devinterp's on one network, data set and setting. Prints a Markdown table.

pip install torch devinterp==2.0.1    # Neither is a dependency of citc_jax.
python experiments/benchmarks/beside_devinterp.py
"""

import argparse
import functools
import gc
import importlib
import itertools
import multiprocessing
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from citc_jax import slt
from citc_jax.runtime.backend import start_backend, usable_cores
from citc_jax.slt.diagnostics import standard_error

EXAMPLES, INPUTS, CLASSES, BATCH = 8192, 20, 10, 128
CHAINS = 8
NBETA, LOCALIZATION = 100.0, 300.0
SAMPLERS: dict[str, slt.SGLD | slt.PSGLD] = {
    "SGLD": slt.SGLD(NBETA, LOCALIZATION, 1e-4),
    "pSGLD": slt.PSGLD(NBETA, LOCALIZATION, 1e-5),
}
Layers = list[tuple[Any, Any]]  # kernels [in, out], and biases


class Problem(NamedTuple):
    layers: Layers
    data: tuple[np.ndarray, np.ndarray]


def logits(layers: Layers, x: Any) -> jax.Array:
    for kernel, bias in layers[:-1]:
        x = jnp.tanh(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def cross_entropy(layers: Layers, batch: tuple[Any, Any]) -> jax.Array:
    return optax.softmax_cross_entropy(logits(layers, batch[0]), batch[1]).mean()


def make_problem(width: int) -> Problem:
    """A random network, whose own probabilities are the targets. So it is at an exact minimum."""
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(0, 1.5 / np.sqrt(shape[0]), shape).astype("f4"), np.zeros(shape[1], "f4"))
        for shape in itertools.pairwise([INPUTS, width, width, CLASSES])
    ]
    x = rng.normal(size=(EXAMPLES, INPUTS)).astype("f4")
    return Problem(layers, (x, np.array(jax.nn.softmax(logits(layers, x)))))


def ours(problem: Problem, name: str, steps: int) -> tuple[float, float]:
    """The estimate and its standard error."""
    options: dict = {"data": problem.data, "batch_size": BATCH, "steps": steps, "chains": CHAINS}
    result = slt.sample(cross_entropy, problem.layers, SAMPLERS[name], **options).llc()
    return result.llc, result.stderr


def theirs(pool: Any, problem: Problem, name: str, steps: int) -> tuple[float, float]:
    estimates = np.array(pool.map(functools.partial(chain, problem, name, steps), range(CHAINS), 1))
    return float(estimates.mean()), float(standard_error(estimates))


@functools.cache
def load_devinterp() -> tuple[Any, Any, Any]:
    """PyTorch on one thread, and devinterp with no progress bars and cheap garbage collections."""
    os.environ["TQDM_DISABLE"] = "1"
    names = "torch", "devinterp.optim", "devinterp.slt.sampler"
    torch, optimisers, sampler = map(importlib.import_module, names)
    torch.set_num_threads(1)
    gc.freeze()
    return torch, optimisers, sampler


def chain(problem: Problem, name: str, steps: int, seed: int) -> float:
    """One chain's estimate from devinterp's inner loop, which writes no files."""
    torch, optimisers, sampler = load_devinterp()
    modules = []
    for kernel, bias in problem.layers:
        linear = torch.nn.Linear(*kernel.shape)
        linear.load_state_dict({"weight": torch.tensor(kernel.T), "bias": torch.tensor(bias)})
        modules += [linear, torch.nn.Tanh()]
    model = torch.nn.Sequential(*modules[:-1])
    x, y = map(torch.tensor, problem.data)

    def evaluate(model: Any, batch: dict) -> tuple[Any, dict]:
        return torch.nn.functional.cross_entropy(model(batch["input_ids"]), batch["y"]), {}

    # NumPy rows are quick to collate. devinterp makes one epoch's batches, then cycles over them.
    examples = [{"input_ids": one, "y": target} for one, target in zip(*problem.data, strict=True)]
    losses: list[float] = []
    sampler.sample_single_chain(
        model,
        examples,
        evaluate,
        dict.fromkeys(dict(model.named_parameters())),
        num_draws=steps,
        # Its older SGLD class takes the same steps as SGMCMC.sgld, and is quicker.
        sampling_method=optimisers.SGLD if name == "SGLD" else optimisers.SGMCMC.rmsprop_sgld,
        sampling_method_kwargs={
            "lr": SAMPLERS[name].step_size,
            "nbeta": NBETA,
            "localization": LOCALIZATION,
        },
        seed=seed,
        dataloader_seed=seed,
        batch_size=BATCH,
        callbacks=[lambda loss, **_: losses.append(loss.item())],
    )
    if len(losses) < steps:
        raise RuntimeError("devinterp's chain diverged")
    at_centre = evaluate(model, {"input_ids": x, "y": y})[0].item()
    return NBETA * (float(np.mean(losses[steps // 2 :])) - at_centre)


def rate(run: Callable[[int], tuple[float, float]], steps: int) -> tuple[float, str]:
    """Steps a second over all chains, and the estimate."""
    start = time.perf_counter()
    llc, stderr = run(steps)
    return CHAINS * steps / (time.perf_counter() - start), f"{llc:.2f} ± {stderr:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64, help="of both hidden layers")
    parser.add_argument("--epochs", type=int, default=96, help="an even number, to keep whole ones")
    options = parser.parse_args()
    steps = options.epochs * EXAMPLES // BATCH
    jax.config.update("jax_enable_compilation_cache", False)
    start_backend("cpu")
    problem = make_problem(options.width)
    weights = sum(x.size for x in jax.tree.leaves(problem.layers))
    print(f"{weights:,} weights, {CHAINS} chains of {steps:,} steps, {usable_cores()} cores\n")
    print("| sampler | library | steps a second | against devinterp | estimate |")
    print("| --- | --- | ---: | ---: | ---: |")
    with multiprocessing.get_context("spawn").Pool(usable_cores(), load_devinterp) as pool:
        for name in SAMPLERS:
            theirs(pool, problem, name, 64)  # Its start is not timed.
            runs = {
                "devinterp": rate(functools.partial(theirs, pool, problem, name), steps),
                "ours, compiling": rate(functools.partial(ours, problem, name), steps),
                "ours, compiled": rate(functools.partial(ours, problem, name), steps),
            }
            for library, (speed, estimate) in runs.items():
                ratio = speed / runs["devinterp"][0]
                print(f"| {name} | {library} | {speed:,.0f} | {ratio:.1f}× | {estimate} |")
        pool.close()
        pool.join()


if __name__ == "__main__":
    main()
