"""How the LLC is estimated. A setting of None is left to the protocol, or to training."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from citc_jax.config import fields, protocols
from citc_jax.config.fields import ENVS, SEEDS, UNIT, Group, setting
from citc_jax.config.task import DENSITY, TaskSettings
from citc_jax.errors import UserError

AXES = ("nbeta", "localization", "step_size")
"""The settings that every sampler has, and that a calibration varies."""
_PLACE = ("layout", "favoured", "wall_density", "starts")
PLAYED = ("alpha", "gamma", *_PLACE)
"""The settings of the task for which chains may have values of their own, as `llc_NAME`."""
LENGTHS = ("chain_steps", "published_steps", "burn_in", "burn_in_fraction")
"""The settings that an estimate's `chain_length` stands for."""
_STEPS = (1, 10**6)


@dataclass(frozen=True, kw_only=True)
class EstimationSettings(Group):
    """The estimate of the LLC."""

    protocol: str = setting(
        "exact",
        "The regret's own posterior, or the paper's uncorrected chains on the paper's scale.",
        choices=protocols.PROTOCOLS,
    )
    sampler: str = setting(
        "auto",
        "`auto` is corrected for the exact protocol, and psgld for the published one.",
        choices=("auto", *protocols.STEP_SIZES),
    )
    sampler_options: str | None = setting(
        None,
        "The sampler's own settings, such as acceptance=0.9,max_interval=64.",
        kind=str,
        read=fields.options,
    )
    llc_alpha: float | None = setting(
        None, "The chains' alpha. By default it is training's.", limits=UNIT, kind=float
    )
    llc_gamma: float | None = setting(
        None, "The chains' gamma. By default it is training's.", limits=UNIT, kind=float
    )
    llc_layout: str | None = setting(
        None, "The chains' layout. By default it is training's.", kind=str, read=fields.layout
    )
    llc_favoured: str | None = setting(
        None,
        "The chains' favoured goal. By default it is training's.",
        kind=str,
        read=fields.square,
    )
    llc_wall_density: float | None = setting(
        None, "The chains' wall density. By default it is training's.", limits=DENSITY, kind=float
    )
    llc_starts: Any = setting(
        None, "The chains' starts. By default they are training's.", kind=object, takes_own=True
    )
    chains: int = setting(5, "The chains at each checkpoint.", limits=(1, 256))
    llc_tolerance: float | None = setting(
        None,
        "Sample until the standard error is this share of the estimate. [0.1; published: none]",
        limits=(0.001, 1),
        kind=float,
    )
    chain_steps: int | None = setting(
        None, "The steps in a chain, in place of a tolerance.", limits=_STEPS, kind=int
    )
    published_steps: int = setting(
        6000, "The steps in a published chain, if neither of those is given.", limits=_STEPS
    )
    burn_in: int | None = setting(
        None, "The steps to drop, in place of burn_in_fraction.", limits=(0, 10**6), kind=int
    )
    burn_in_fraction: float = setting(1 / 6, "The share of a chain to drop.", limits=(0, 0.99))
    llc_num_envs: int = setting(4800, "The episodes in a chain's batch.", limits=ENVS)
    llc_goals: int | None = setting(
        None,
        "The random goals in a batch, beside the favoured one. 0 plays all. [1, or 7 in random "
        "mazes and your own worlds]",
        limits=(0, 1024),
        kind=int,
    )
    nbeta: float | None = setting(
        None,
        "The inverse temperature. [by the grid's size: paper 15.625, demo 52.5; published: 1000]",
        limits=(1e-30, 1e30),
        kind=float,
    )
    localization: float | None = setting(
        None,
        "The pull to the checkpoint. [by the grid's size: paper 3200, demo 952; published: 200]",
        limits=(0, 1e30),
        kind=float,
    )
    localization_scale: str = setting(
        "absolute",
        "`relative` measures each tensor's moves in its own size, and multiplies the default "
        f"localization by {protocols.RELATIVE_FACTOR}.",
        choices=("absolute", "relative"),
    )
    step_size: float | None = setting(
        None,
        "The step size, or where its tuning starts. [1e-6; corrected: the longest]",
        limits=(1e-30, 1e30),
        kind=float,
    )
    llc_seed: int = setting(0, "The seed of the chains.", limits=SEEDS)
    llc_noise: str | None = setting(
        None,
        "The random numbers at different checkpoints: `independent` steadies a mean, and `shared` "
        "a curve. [independent; published: shared]",
        choices=("shared", "independent"),
        kind=str,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fixed_steps and self.dropped >= self.fixed_steps:
            raise UserError(
                f"burn_in={self.burn_in} leaves no draws of chain_steps={self.fixed_steps}"
            )
        if self.protocol == "published" and self.sampler in ("corrected", "metropolis"):
            raise UserError(f"sampler={self.sampler} needs the exact regret: add protocol=exact")
        if twice := fields.option_values(self.sampler_options).keys() & set(AXES):
            raise UserError(f"{min(twice)} is a setting of its own, not one of sampler_options")

    @property
    def sampler_name(self) -> str:
        return protocols.SAMPLERS[self.protocol] if self.sampler == "auto" else self.sampler

    @property
    def fixed_steps(self) -> int | None:
        """The chains' length, or None if they run to a tolerance."""
        by_protocol = self.protocol == "published" and self.llc_tolerance is None
        return self.chain_steps or (self.published_steps if by_protocol else None)

    @property
    def tolerance(self) -> float | None:
        return None if self.fixed_steps else self.llc_tolerance or protocols.TOLERANCE

    @property
    def dropped(self) -> int | float:
        """The burn-in: in steps, or as a share of a length that is not yet known."""
        if self.burn_in is not None:
            return self.burn_in
        steps = self.fixed_steps
        return int(self.burn_in_fraction * steps + 1e-9) if steps else self.burn_in_fraction

    def played(self, task: TaskSettings) -> TaskSettings:
        """The chains' task: training's, with the values that they have of their own."""
        asked = {name: x for name in PLAYED if (x := getattr(self, f"llc_{name}")) is not None}
        implied: dict[str, Any] = {"alpha": 0.0} if "starts" in asked else {}
        return dataclasses.replace(task, **implied | asked) if asked else task

    def resolved(self, task: TaskSettings) -> dict[str, Any]:
        """As a row of estimates holds them, with every default worked out."""
        played, values = self.played(task), self.values()
        goals = 7 if played.wall_density or played.world else 1
        cells = protocols.PAPER_CELLS if task.world else (task.grid_size - 2) ** 2
        defaults = protocols.protocol_defaults(self.protocol, cells, self.localization_scale)
        values |= {name: x for name, x in defaults.items() if values[name] is None}
        values |= {
            "sampler": self.sampler_name,
            "sampler_options": self.sampler_options or fields.NO_OPTIONS,
            "step_size": self.step_size or protocols.STEP_SIZES[self.sampler_name],
            "llc_alpha": played.alpha,
            "llc_gamma": played.gamma,
            "llc_goals": goals if self.llc_goals is None else self.llc_goals,
            "llc_tolerance": self.tolerance or 0.0,
            "chain_length": protocols.length_name(self.fixed_steps, self.dropped),
            "llc_world": played.world_name,
            "horizon": task.horizon,
        }
        for name in (*LENGTHS, *(f"llc_{name}" for name in _PLACE)):
            del values[name]
        return values
