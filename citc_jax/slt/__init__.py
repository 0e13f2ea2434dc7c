"""Singular learning theory for any pytree and any loss. Knows no gridworld."""

from citc_jax.slt.free_energy import critical_sample_size, free_energy
from citc_jax.slt.langevin import PSGLD, SGLD
from citc_jax.slt.llc import LLC
from citc_jax.slt.metropolis import Metropolis
from citc_jax.slt.sampling import Chains, sample, wbic_nbeta
from citc_jax.slt.susceptibility import susceptibility
from citc_jax.slt.volume import volume_scaling

__all__ = [
    "LLC",
    "PSGLD",
    "SGLD",
    "Chains",
    "Metropolis",
    "critical_sample_size",
    "free_energy",
    "sample",
    "susceptibility",
    "volume_scaling",
    "wbic_nbeta",
]
