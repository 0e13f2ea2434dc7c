"""Parts of the network, named as in a weights file: `block0`, `block0/conv2`, `embed/bias`."""

from collections.abc import Iterable

from flax.traverse_util import flatten_dict, path_aware_map

from citc_jax.agent.network import Params
from citc_jax.slt.surveys.parts import WHOLE as WHOLE
from citc_jax.slt.surveys.parts import expand_names, holds


def expand_parts(params: Params, names: Iterable[str]) -> list[str]:
    """The parts that `names` stand for, in the network's own order."""
    return expand_names(list(flatten_dict(params)), names)


def part_mask(params: Params, part: str) -> Params:
    """For each array, whether it is in `part`."""
    return dict(path_aware_map(lambda path, _: holds(part, path), params))
