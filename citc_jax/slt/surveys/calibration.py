"""A grid of a sampler's settings, and the rule that recommends one of them."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from citc_jax.errors import UserError, require_count
from citc_jax.slt.preparation import Options
from citc_jax.slt.samplers import check_sampler
from citc_jax.slt.surveys.refinement import Checkpoints, named_checkpoints
from citc_jax.slt.surveys.rows import estimate_row
from citc_jax.slt.target import Pytree

if TYPE_CHECKING:
    import pandas as pd

AXES = ("nbeta", "localization", "step_size")
FACTORS = (0.5, 1, 2)
"""An axis that is not given takes these multiples of the setting."""
MAX_CHAINS = 1024
"""At one checkpoint, over the whole grid."""
Axis = Sequence[float] | None


def calibrate(
    loss: Callable[..., Any],
    params: Pytree,
    sampler: Any,
    *,
    nbetas: Axis = None,
    localizations: Axis = None,
    step_sizes: Axis = None,
    also_at: Checkpoints = (),
    **options: Any,
) -> "pd.DataFrame":
    """Tries a grid of settings, and recommends one whose verdict is `ok` at every checkpoint.

    Of those it is the one least pulled towards w*, with the greatest nβ ÷ localization; then the
    coldest; then the one with the smallest step. The chains are compiled once. A grid may have at
    most 1,024 chains in all.

    It returns a frame with `checkpoint`, `nbeta`, `localization`, `step_size`, the figures of
    `refine` and `recommended`. Its `attrs["sampler"]` is the recommended sampler, or None.

    Args:
        loss: As for `sample`.
        params: As for `sample`.
        sampler: The middle of the grid. An axis that is not given takes ½, 1 and 2 times its
            setting, except for the step size of a sampler that tunes that itself.
        nbetas: The values of nβ to try.
        localizations: The localizations to try.
        step_sizes: The step sizes to try.
        also_at: Further checkpoints that the setting must suit, as for `track`.
        options: `burn_in`, and the keywords of `sample`. `save_to` gets a folder for each row.
    """
    import pandas as pd

    check_sampler(sampler)
    require_count("chains", chains := options.get("chains", Options().chains))
    given = [_values(*x) for x in zip(AXES, (nbetas, localizations, step_sizes), strict=True)]
    settings = grid(sampler._asdict(), given, tunes_itself=sampler.is_corrected, chains=chains)
    for setting in settings:
        check_sampler(sampler._replace(**setting))
    table = pd.DataFrame(
        estimate_row({"checkpoint": name} | x, loss, weights, sampler._replace(**x), **options)
        for name, weights in itertools.chain([("params", params)], named_checkpoints(also_at))
        for x in ({axis: float(value) for axis, value in each.items()} for each in settings)
    )
    table["recommended"] = recommend(table, table["verdict"] == "ok")
    best = table[table["recommended"]]
    chosen = {name: float(value) for name in AXES for value in best[name][:1]}
    table.attrs["sampler"] = sampler._replace(**chosen) if chosen else None
    return table


def grid(
    usual: Mapping[str, Any], given: Sequence[Axis], *, tunes_itself: bool, chains: int
) -> list[dict[str, float]]:
    """Each combination of values for `AXES`: those `given`, or else some around the `usual` one."""
    axes = []
    for name, values in zip(AXES, given, strict=True):
        factors = (1,) if name == "step_size" and tunes_itself else FACTORS
        axes.append(values or sorted({float(usual[name]) * factor for factor in factors}))
    if (count := math.prod(map(len, axes))) * chains > MAX_CHAINS:
        raise UserError(
            f"the grid has {count} settings of {chains} chains: a calibration takes at most "
            f"{MAX_CHAINS} chains in all"
        )
    return [dict(zip(AXES, values, strict=True)) for values in itertools.product(*axes)]


def recommend(table: "pd.DataFrame", is_healthy: "pd.Series") -> "pd.Series":
    """Which rows have the recommended setting, if any setting is healthy at every checkpoint.

    Each of the preferences that `calibrate` states lessens a bias.
    """
    by_setting = is_healthy.groupby([table[name] for name in AXES])
    tried = by_setting.transform("size")
    healthy = table[by_setting.transform("all") & (tried == tried.max())]
    ranked = healthy.assign(pull=lambda rows: rows["localization"] / rows["nbeta"])
    best = ranked.sort_values(["pull", "nbeta", "step_size"], ascending=[True, False, True]).head(1)
    return table[list(AXES)].isin(best[list(AXES)].to_dict("list")).all(axis="columns")


def _values(name: str, values: Any) -> Axis:
    if values is None:
        return None
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    if not is_list or getattr(values, "ndim", 1) != 1 or not (found := list(values)):
        raise UserError(f"{name}s must be a list of one or more numbers, not {values!r}")
    return found
