"""Singular learning theory for any pytree and any loss. Knows no gridworld."""

from citc_jax.slt.chains import Chains
from citc_jax.slt.draws import Draws, wbic_nbeta
from citc_jax.slt.free_energy import critical_sample_size, free_energy
from citc_jax.slt.llc import LLC
from citc_jax.slt.samplers.corrected import CorrectedLangevin
from citc_jax.slt.samplers.langevin import PSGLD, SGLD, with_gaussian_noise
from citc_jax.slt.samplers.metropolis import Metropolis
from citc_jax.slt.sampling import anneal, sample
from citc_jax.slt.saving.folder import load
from citc_jax.slt.saving.runner import Interrupted
from citc_jax.slt.surveys.calibration import calibrate
from citc_jax.slt.surveys.figure import plot_track
from citc_jax.slt.surveys.influence import Influence, influence
from citc_jax.slt.surveys.parts import slices
from citc_jax.slt.surveys.refinement import refine, track
from citc_jax.slt.susceptibility import susceptibility
from citc_jax.slt.volume import volume_scaling

__all__ = [
    "LLC",
    "PSGLD",
    "SGLD",
    "Chains",
    "CorrectedLangevin",
    "Draws",
    "Influence",
    "Interrupted",
    "Metropolis",
    "anneal",
    "calibrate",
    "critical_sample_size",
    "free_energy",
    "influence",
    "load",
    "plot_track",
    "refine",
    "sample",
    "slices",
    "susceptibility",
    "track",
    "volume_scaling",
    "wbic_nbeta",
    "with_gaussian_noise",
]
