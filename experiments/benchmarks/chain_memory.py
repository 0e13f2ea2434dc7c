"""The peak memory of chains on an MLP of 100 million weights, saved and judged. Prints a line.

python experiments/benchmarks/chain_memory.py --sampler=sgld
"""

import argparse
import resource
import sys
import tempfile

import jax
import psutil
from twin_networks import jax_loss, make_problem

from citc_jax import slt
from citc_jax.slt.samplers import SAMPLERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampler", choices=["sgld", "psgld", "corrected"], default="sgld")
    parser.add_argument("--width", type=int, default=10_000)
    parser.add_argument("--chains", type=int, default=1)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    jax.devices()
    before = psutil.Process().memory_info().rss
    problem = make_problem("mlp", options.width, batch_size=4)
    sampler = SAMPLERS[options.sampler](100.0, 1e4, 1e-6)
    settings = {"steps": options.steps, "chains": options.chains, "batch_size": problem.batch_size}
    with tempfile.TemporaryDirectory() as folder:
        chains = slt.sample(
            jax_loss, problem.weights, sampler, data=problem.data, save_to=folder, **settings
        )
        result = chains.llc()
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(
        f"{options.sampler}, {problem.size:,} weights, {chains}: a peak of {peak / 1e9:.1f} GB, or "
        f"{(peak - before) / (4 * problem.size):.1f} copies of the weights; {result.verdict}"
    )


if __name__ == "__main__":
    main()
