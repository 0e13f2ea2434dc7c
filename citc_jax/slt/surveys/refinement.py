"""The LLC by part, and through training."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from citc_jax.errors import UserError
from citc_jax.slt.surveys.parts import Parts, mask_of, resolve_parts
from citc_jax.slt.surveys.rows import Row, estimate_row
from citc_jax.slt.target import Pytree, Sampler

if TYPE_CHECKING:
    import pandas as pd

Checkpoints = Mapping[Any, Pytree] | Iterable[tuple[Any, Pytree]]


def refine(
    loss: Callable[..., Any],
    params: Pytree,
    sampler: Sampler,
    parts: Parts = "blocks",
    **options: Any,
) -> "pd.DataFrame":
    """The weight-refined LLC of each part: its weights move, and the others stay at w*.

    The chains are compiled once, and every part has the same random numbers.

    It returns a frame with `part`, its number of `weights`, `llc`, `llc_stderr`, `verdict`, `note`,
    `r_hat`, `ess`, `bias`, `distance`, the `loss` at w* and `chain_steps`.

    Args:
        loss: As for `sample`.
        params: As for `sample`.
        sampler: As for `sample`.
        parts: A name or a list of names. A name is a path of keys such as `block0/attention`, or a
            pattern such as `*/bias`, or `all`. `blocks` stands for each part at the top, and
            `layers` for each that holds arrays. It may also be a dictionary from your own names
            to a path, a list of paths, or indices by path, as in `{"head0": {"query/kernel":
            np.s_[:, 0]}}`. `slices` makes such a dictionary.
        options: `burn_in`, and the keywords of `sample` but `mask`. `save_to` gets a folder of
            chains for each row.
    """
    import pandas as pd

    return pd.DataFrame(_by_part({}, loss, params, sampler, parts, options))


def track(
    loss: Callable[..., Any],
    checkpoints: Checkpoints,
    sampler: Sampler,
    parts: Parts | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """The LLC at each checkpoint of a training run. `plot_track` draws it.

    The chains are compiled once. Every checkpoint has the same random numbers, so their noise
    partly cancels in a difference.

    It returns a frame with `step` and the columns of `refine`, less `part` and `weights` with no
    parts.

    Args:
        loss: As for `sample`.
        checkpoints: A dictionary from steps to weights, or pairs of those. A generator of pairs
            lets one checkpoint be in memory at a time.
        sampler: As for `sample`.
        parts: As for `refine`, which gives a row for each part at each checkpoint.
        options: `burn_in`, and the keywords of `sample`. `save_to` gets a folder of chains for
            each row, and the same call resumes them.
    """
    import pandas as pd

    rows: list[Row] = []
    for step, params in named_checkpoints(checkpoints):
        if parts is None:
            rows.append(estimate_row({"step": step}, loss, params, sampler, **options))
        else:
            rows += _by_part({"step": step}, loss, params, sampler, parts, options)
    if not rows:
        raise UserError("checkpoints is empty")
    return pd.DataFrame(rows)


def named_checkpoints(checkpoints: Checkpoints) -> Iterator[tuple[Any, Pytree]]:
    pairs: Any = checkpoints.items() if isinstance(checkpoints, Mapping) else checkpoints
    for pair in pairs if isinstance(pairs, Iterable) else [None]:
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        name, params = cast(Any, pair if is_pair else (None, None))
        if not (isinstance(name, str | int | float) or getattr(name, "ndim", None) == 0):
            raise UserError("checkpoints must be a dictionary from steps to weights, or such pairs")
        yield name.item() if hasattr(name, "item") else name, params


def _by_part(
    columns: Row,
    loss: Callable[..., Any],
    params: Pytree,
    sampler: Sampler,
    parts: Parts,
    options: dict[str, Any],
) -> Iterator[Row]:
    if "mask" in options:
        raise UserError("give parts or a mask, not both")
    for name, part in resolve_parts(params, parts).items():
        (mask, count), own = mask_of(params, part), columns | {"part": name}
        yield (
            own
            | {"weights": count}
            | estimate_row(own, loss, params, sampler, mask=mask, **options)
        )
