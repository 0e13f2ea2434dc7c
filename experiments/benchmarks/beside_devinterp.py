"""Times our samplers and devinterp's on the same networks, data and settings. Prints CSV rows.

pip install torch devinterp==2.0.1    # Neither is a dependency of citc_jax.
python experiments/benchmarks/beside_devinterp.py > experiments/results/beside_devinterp.csv
"""

import argparse
import functools
import gc
import importlib
import multiprocessing
import sys
import time
from typing import Any

import jax
import numpy as np
import pandas as pd
from twin_networks import Problem, jax_loss, make_problem, torch_loss, torch_model

from citc_jax import slt, timing
from citc_jax.machine import usable_cores
from citc_jax.slt.diagnostics import standard_error

NBETA, LOCALIZATION = 100.0, 300.0
SAMPLERS: dict[str, slt.SGLD | slt.PSGLD] = {
    "SGLD": slt.SGLD(NBETA, LOCALIZATION, 1e-4),
    "pSGLD": slt.PSGLD(NBETA, LOCALIZATION, 1e-5),
}
CASES = {  # the kind, width, batch size and depth; then chains for each core, and their steps
    "mlp-6k": (("mlp", 64, 128), 4, 2048),
    "mlp-280k": (("mlp", 512, 128), 2, 384),
    "mlp-2m": (("mlp", 1400, 128), 1, 128),
    "mlp-10m": (("mlp", 3150, 128), 1, 48),
    "transformer-7k": (("transformer", 16, 16), 2, 1024),
    "transformer-220k": (("transformer", 96, 16), 1, 384),
    "transformer-2m": (("transformer", 288, 16), 1, 96),
    "transformer-10m": (("transformer", 456, 16, 4), 1, 32),
    "mlp-280k-large-batch": (("mlp", 512, 2048), 1, 128),
    "transformer-220k-large-batch": (("transformer", 96, 128), 1, 96),
}


def ours(problem: Problem, name: str, chains: int, steps: int) -> dict[str, float]:
    """A first call, which compiles and checks its gradient; then the same steps again, alone."""
    options: dict = {"data": problem.data, "batch_size": problem.batch_size, "chains": chains}
    start = time.perf_counter()
    first = slt.sample(jax_loss, problem.weights, SAMPLERS[name], steps=steps, **options)
    result, _ = first.llc(), first.unexplained
    whole, running = time.perf_counter() - start, timing.once(lambda: first.extend(steps))
    figures = {"our_speed": chains * steps / running, "our_start": whole - running}
    return figures | {"our_llc": result.llc, "our_stderr": result.stderr}


def bare_speed(problem: Problem, chains: int, steps: int) -> float:
    """Gradients a second from the faster of two plain loops, with all cores at work."""
    batch = jax.tree.map(lambda x: x[: problem.batch_size], problem.data)
    placed = [jax.device_put((problem.weights, batch), device) for device in jax.devices()]
    count, gradient = max(chains * steps // len(placed) // 4, 8), jax.jit(jax.grad(jax_loss))

    @jax.jit
    def compiled(weights: Any, batch: Any) -> Any:
        def turn(_: int, last: Any) -> Any:
            # Reading the last gradient keeps this one from being moved out of the loop.
            zero: Any = 0 * sum(x.ravel()[0] for x in jax.tree.leaves(last))
            return gradient(weights, (batch[0] + zero.astype(batch[0].dtype), batch[1]))

        return jax.lax.fori_loop(0, count, turn, weights)

    def dispatched() -> Any:
        return functools.reduce(lambda *_: [gradient(*x) for x in placed], range(count), [])

    loops = (lambda: [compiled(*x) for x in placed]), dispatched
    return count * len(placed) / min(timing.seconds(loop, repeats=1) for loop in loops)


def theirs(pool: Any, problem: Problem, name: str, chains: int, steps: int) -> dict[str, float]:
    """Its speed is from the end of each chain's first step to the end of its last."""
    runs = pool.map(functools.partial(chain, problem, name, steps), range(chains), 1)
    estimates, seconds = np.array(runs).T
    figures = {"their_speed": usable_cores() * (steps - 1) / seconds.mean()}
    return figures | {
        "their_llc": estimates.mean(),
        "their_stderr": float(standard_error(estimates)),
    }


@functools.cache
def load_devinterp() -> tuple[Any, Any, Any]:
    """PyTorch on one thread, and devinterp with no progress bars and cheap garbage collections."""
    names = "torch", "devinterp.optim", "devinterp.slt.sampler"
    torch, optimisers, sampler = map(importlib.import_module, names)
    sampler.trange = functools.partial(sampler.trange, disable=True)  # type: ignore[attr-defined]
    torch.set_num_threads(1)
    gc.freeze()
    return torch, optimisers, sampler


def chain(problem: Problem, name: str, steps: int, seed: int) -> tuple[float, float]:
    """One chain's estimate and seconds, from devinterp's inner loop, which writes no files."""
    torch, optimisers, sampler = load_devinterp()
    model, batches, losses, times = torch_model(torch, problem.weights), [], [], []

    def evaluate(model: Any, batch: dict) -> tuple[Any, dict]:
        batches.append(batch["y"])
        return torch_loss(torch, model, batch["input_ids"], batch["y"]), {}

    def record(loss: Any, **_: Any) -> None:
        losses.append(loss.item())
        times.append(time.perf_counter())

    # NumPy rows are quick to collate. devinterp makes one epoch's batches, then cycles over them.
    examples = [{"input_ids": one, "y": target} for one, target in zip(*problem.data, strict=True)]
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
        batch_size=problem.batch_size,
        callbacks=[record],
    )
    if len(losses) < steps:
        raise RuntimeError("devinterp's chain diverged")
    at_centre = [torch.special.entr(y).sum(-1).mean().item() for y in batches]  # The entropy.
    return NBETA * np.subtract(losses, at_centre)[steps // 2 :].mean(), times[-1] - times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    cases, has_header = parser.parse_args().cases, False
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", cores := usable_cores())
    with multiprocessing.get_context("spawn").Pool(cores, load_devinterp) as pool:
        for case in cases:
            shape, each, steps = CASES[case]
            problem, chains = make_problem(*shape), each * cores  # type: ignore[arg-type]
            facts = {"case": case, "weights": problem.size, "batch_size": problem.batch_size}
            facts |= {"chains": chains, "steps": steps}
            rows = [
                {"sampler": name}
                | theirs(pool, problem, name, chains, steps)
                | ours(problem, name, chains, steps)
                for name in SAMPLERS
            ]
            bare = {"bare_speed": bare_speed(problem, chains, steps)}
            frame = pd.DataFrame(facts | row | bare for row in rows)
            frame.to_csv(sys.stdout, index=False, header=not has_header, float_format="%.5g")
            sys.stdout.flush()
            has_header = True
        pool.close()
        pool.join()


if __name__ == "__main__":
    main()
