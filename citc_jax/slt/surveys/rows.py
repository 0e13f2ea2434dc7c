"""One estimate of a survey, as a row of its frame."""

from collections.abc import Callable
from typing import Any

from citc_jax.slt.sampling import sample
from citc_jax.slt.saving.files import subfolder
from citc_jax.slt.saving.runner import bar_label
from citc_jax.slt.target import Pytree, Sampler

Row = dict[str, Any]
_DIAGNOSTICS = "verdict", "note", "r_hat", "ess", "bias", "distance"


def estimate_row(
    columns: Row,
    loss: Callable[..., Any],
    params: Pytree,
    sampler: Sampler,
    *,
    save_to: Any = None,
    progress: bool | None = None,
    burn_in: int | None = None,
    **options: Any,
) -> Row:
    """`columns` say which estimate it is. They name its progress bar and its folder too."""
    name = " ".join(f"{column}={value}" for column, value in columns.items())
    options |= {"save_to": subfolder(save_to, name), "progress": bar_label(progress, name)}
    chains = sample(loss, params, sampler, **options)
    result, scale = chains.llc(burn_in), chains.evidence(burn_in).scale
    figures = {"llc": result.llc, "llc_stderr": result.stderr}
    figures |= {column: getattr(result, column) for column in _DIAGNOSTICS}
    return columns | figures | {"loss": scale.centre_loss, "chain_steps": chains.steps}
