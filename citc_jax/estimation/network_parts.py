"""Parts of the network, named as in a weights file: `block0`, `block0/conv2`, `embed/bias`."""

from collections.abc import Iterable

from flax.traverse_util import flatten_dict, path_aware_map

from citc_jax.agent.network import Params
from citc_jax.errors import require_known

WHOLE = "all"


def expand_parts(params: Params, names: Iterable[str]) -> list[str]:
    """The parts that `names` stand for. `blocks` and `layers` each divide the whole network."""
    paths = list(flatten_dict(params))
    groups = {
        "blocks": [path[:1] for path in paths],
        "layers": [path[:-1] or path for path in paths],
    }
    known = [path[:depth] for path in paths for depth in range(1, len(path) + 1)]
    parts: list[str] = []
    for name in names:
        require_known("part", name, dict.fromkeys([WHOLE, *groups, *map("/".join, known)]))
        parts += map("/".join, groups[name]) if name in groups else [name]
    return list(dict.fromkeys(parts))


def part_mask(params: Params, part: str) -> Params:
    """For each array, whether it is in `part`."""
    prefix = tuple(part.split("/"))
    return dict(path_aware_map(lambda path, _: path[: len(prefix)] == prefix, params))
