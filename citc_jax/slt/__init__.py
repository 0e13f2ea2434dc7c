"""Singular learning theory for any pytree and any loss. Knows no gridworld."""

from citc_jax.slt.chains import Chains, wbic_nbeta
from citc_jax.slt.free_energy import critical_sample_size, free_energy
from citc_jax.slt.llc import LLC
from citc_jax.slt.samplers.corrected import CorrectedLangevin
from citc_jax.slt.samplers.langevin import PSGLD, SGLD
from citc_jax.slt.samplers.metropolis import Metropolis
from citc_jax.slt.sampling import anneal, sample
from citc_jax.slt.susceptibility import susceptibility
from citc_jax.slt.volume import volume_scaling

__all__ = [
    "LLC",
    "PSGLD",
    "SGLD",
    "Chains",
    "CorrectedLangevin",
    "Metropolis",
    "anneal",
    "critical_sample_size",
    "free_energy",
    "sample",
    "susceptibility",
    "volume_scaling",
    "wbic_nbeta",
]
