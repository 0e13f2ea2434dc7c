import chex
import jax.numpy as jnp
import numpy as np

from citc_jax.slt import equations


def test_equation_7_is_nbeta_times_the_mean_excess():
    losses = np.array([2.0, 4.0])
    assert equations.llc_estimate(losses, centre_loss=1, nbeta=10) == 20
    assert equations.llc_estimate(losses, 1, 10, weights=np.array([0.75, 0.25])) == 15


def test_equations_10_and_19_give_the_figures_worked_by_hand():
    offset, gradient = jnp.array([3.0, 4.0]), jnp.array([1.0, -1.0])
    assert equations.negative_log_posterior(0.5, offset, nbeta=10.0, localization=2.0) == 30
    force = equations.posterior_force(gradient, offset, nbeta=10.0, localization=2.0)
    chex.assert_trees_all_close(force, np.array([16.0, -2.0]))
    moved = equations.langevin_step(offset, force, step_size=0.25, noise=jnp.array([1.0, 0.0]))
    chex.assert_trees_all_close(moved, np.array([1.5, 4.25]))
