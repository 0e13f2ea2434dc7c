"""The defaults that each protocol gives to the estimation settings that were left open."""

from typing import Any

PROTOCOLS = ("exact", "published")
SAMPLERS = {"exact": "corrected", "published": "psgld"}
"""What `auto` stands for."""
STEP_SIZES = {"corrected": 1.0, "metropolis": 1e-6, "psgld": 1e-6, "sgld": 1e-6}
"""Each sampler's default. One that tunes its step size starts from it."""
TOLERANCE = 0.1
PAPER_CELLS, FEWEST_CELLS = 121, 36
"""Of the floor: the paper's room, and the demo's."""
RELATIVE_FACTOR = 0.0064
"""From an absolute localization to a relative one that gives about the same estimates."""
OF_PROTOCOL = ("sampler", "sampler_options", "nbeta", "localization")
"""The settings that a change of protocol opens again, unless they are given with it."""
OF_PUBLISHED = ("chain_steps", "step_size", "llc_noise")
"""Likewise, on leaving `published`."""


def protocol_defaults(protocol: str, cells: int, scale: str) -> dict[str, Any]:
    """For a room with this many `cells`.

    A policy for a larger room is more fragile. So in the exact protocol the localization grows
    with the cells and nβ falls with them, from the values at the paper's size.
    """
    if protocol == "published":
        nbeta, localization, noise = 1000.0, 200.0, "shared"
    else:
        size = max(cells, FEWEST_CELLS) / PAPER_CELLS
        nbeta, localization, noise = round(15.625 / size, 3), round(3200 * size, 0), "independent"
    if scale == "relative":
        localization = round(localization * RELATIVE_FACTOR, 6)
    return {"nbeta": nbeta, "localization": localization, "llc_noise": noise}


def length_name(steps: int | None, burn_in: int | float) -> str:
    """What was asked of the chains' length, as the column `chain_length` holds it."""
    dropped = burn_in if isinstance(burn_in, int) else f"{100 * burn_in:.6g}%"
    return f"{steps or 'auto'} (burn-in {dropped})"
