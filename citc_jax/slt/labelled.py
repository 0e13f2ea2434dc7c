"""Traces in xarray's and ArviZ's forms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from citc_jax.errors import UserError
from citc_jax.slt.driver import Traces
from citc_jax.slt.target import SAMPLER_TRACES

if TYPE_CHECKING:
    import xarray as xr


def dataset(traces: Traces, strides: dict[str, int], attributes: dict[str, Any]) -> "xr.Dataset":
    xarray, (chains, steps) = _xarray(), traces["loss"].shape
    coordinates, variables = {"chain": np.arange(chains), "draw": np.arange(steps)}, {}
    for name, trace in traces.items():
        stride, label = strides.get(name, 1), name.replace("/", ".")  # A tree's paths have slashes.
        time = "draw" if stride == 1 else "observation"
        coordinates[time] = np.arange(0, steps, stride)
        own = [f"{label}_dim_{axis}" for axis in range(trace.ndim - 2)]
        variables[label] = ["chain", time, *own], trace
    return xarray.Dataset(variables, coordinates, attributes)


def arviz_tree(traces: "xr.Dataset", burn_in: int) -> "xr.DataTree":
    if "observation" in traces.dims:
        thinned = traces.sel(draw=traces["observation"]).drop_vars("draw")
        traces = thinned.rename(observation="draw")
    of_sampler = [name for name in SAMPLER_TRACES if name in traces]
    statistics = traces[of_sampler]
    if "acceptance" in statistics:
        statistics = statistics.rename(acceptance="acceptance_rate")
    groups = {"posterior": traces.drop_vars(of_sampler), "sample_stats": statistics}
    spans = {"": slice(burn_in, None), "warmup_": slice(burn_in - 1)}
    parts = {x + name: groups[name].sel(draw=span) for x, span in spans.items() for name in groups}
    return _xarray().DataTree.from_dict(parts)


def _xarray() -> Any:
    try:
        import xarray
    except ImportError as error:
        raise UserError("this conversion needs xarray: pip install xarray") from error
    return xarray
