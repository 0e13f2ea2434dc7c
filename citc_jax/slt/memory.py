"""Whether chains and their traces can fit, known before they take a step."""

import math

import jax

from citc_jax.errors import UserError
from citc_jax.machine import require_memory
from citc_jax.slt.driver import MAX_BLOCK, Ensemble

MAX_RECORDED = 2**30
"""The most numbers in the traces of one set of chains."""
COPIES = 2
"""Of a chain's weights, at the least: a block holds its first state and its last."""
RECORDED_BYTES = 4


def require_room(ensemble: Ensemble, steps: int, draw_size: int) -> None:
    """For chains of `steps` steps, each of which records `draw_size` numbers."""
    chains, length = ensemble.chains, max(steps, MAX_BLOCK)
    recorded = draw_size * chains * length
    if jax.default_backend() != "cpu":  # A device holds only its own chains, and one block.
        chains, length = math.ceil(chains / ensemble.layout.sharers), MAX_BLOCK
    weights = sum(x.nbytes for x in jax.tree.leaves(ensemble.target.centre))
    traces = RECORDED_BYTES * min(draw_size * chains * length, MAX_RECORDED)
    require_memory(
        (1 + COPIES * chains) * weights + traces,
        f"sampling {ensemble.chains:,} chains",
        "take fewer chains or steps, or a smaller model",
    )
    if recorded > MAX_RECORDED:
        raise UserError(
            f"the traces would hold {recorded:,} numbers, over the limit of {MAX_RECORDED:,}: "
            "take fewer steps or chains, or smaller observables"
        )
