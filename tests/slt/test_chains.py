import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from citc_jax.parallel import Layout, mesh_of
from citc_jax.slt import sampler as psgld
from citc_jax.slt.chains import advance_chains, init_chains
from citc_jax.slt.llc import summarise
from citc_jax.slt.sampler import PSGLD

CENTRE = {"a": np.ones((4, 5), np.float32), "b": [np.ones(20, np.float32)]}
# The loss is shallow enough for the preconditioner to be nearly constant, at 10.
SAMPLER, CURVATURE = PSGLD(step_size=2e-5, nbeta=3e5, localization=100.0), 1e-3
TOGETHER = Layout()


def quadratic(noise, key, weights):
    gradient = jax.tree.map(lambda w: CURVATURE * (w - 1), weights)
    loss = sum(jnp.sum(g**2) for g in jax.tree.leaves(gradient)) / (2 * CURVATURE)
    return loss + noise * jax.random.normal(key), gradient


def sample(seed, chains, steps, *, layout=TOGETHER, sampler=SAMPLER, noise=0.0, block=1000):
    state, blocks, loss = init_chains(CENTRE, chains), [], Partial(quadratic, noise)
    for first in range(0, steps, block):
        key = jax.random.key(seed)
        state, losses = advance_chains(key, state, CENTRE, loss, sampler, first, block, layout)
        blocks.append(losses[:, :block])
    return np.hstack(blocks)


@pytest.mark.parametrize(("nbeta", "localization"), [(3e5, 100.0), (1e5, 300.0), (4e5, 0.0)])
def test_a_quadratic_gives_its_closed_form(nbeta, localization):
    losses = sample(0, 8, 6000, sampler=SAMPLER._replace(nbeta=nbeta, localization=localization))
    result = summarise(losses, centre_loss=0, nbeta=nbeta, burn_in=500)
    stiffness = nbeta * CURVATURE
    # The step size adds 2%.
    assert result.llc == pytest.approx(40 / 2 * stiffness / (stiffness + localization), rel=0.04)
    assert result.verdict == "ok"


def test_a_step_follows_the_formula():
    def constant(key, weights):
        return jnp.float32(7), jnp.full(100_000, 2.0)

    start = psgld.Chain(position=jnp.full(100_000, 0.5), mean_square=jnp.ones(100_000))
    sampler = PSGLD(step_size=1e-3, nbeta=100.0, localization=50.0)
    chain, loss = psgld.step(jax.random.key(0), start, jnp.zeros(100_000), constant, sampler)
    scale = 1e-3 / (np.sqrt(0.99 + 0.01 * 4) + 0.1)
    assert loss == 7
    assert np.mean(chain.position) == pytest.approx(0.5 - scale / 2 * (200 + 25), abs=4e-4)
    assert np.std(chain.position) == pytest.approx(np.sqrt(scale), rel=0.01)


def test_the_standard_error_matches_the_spread_over_seeds():
    results = [
        summarise(sample(seed, 5, 1000, noise=1e-4), centre_loss=0, nbeta=3e5, burn_in=200)
        for seed in range(20)
    ]
    spread = np.std([result.llc for result in results], ddof=1)
    reported = np.sqrt(np.mean([result.stderr**2 for result in results]))
    assert 0.6 < spread / reported < 1.5  # The 99% range of F(19, 80), square-rooted.


def test_seeds_share_no_chains_and_more_chains_leave_the_first_alone():
    five, other = sample(0, 5, 1000), sample(1, 5, 1000)
    assert len(np.unique(np.vstack([five, other])[:, -1])) == 10
    chex.assert_trees_all_close(sample(0, 6, 1000)[:5], five, rtol=1e-4)


@pytest.mark.parametrize("group", [1, 2, None])
def test_neither_layout_nor_block_size_changes_the_draws(group):
    layout = Layout(mesh_of(jax.devices()), group)
    found = sample(0, 5, 1000, layout=layout, block=250)
    chex.assert_trees_all_close(found, sample(0, 5, 1000), rtol=1e-4)


def test_sampling_leaves_the_callers_weights_alone_and_reuses_no_key():
    centre = jax.device_put(CENTRE)

    def draws():
        start, loss = init_chains(centre, 2), Partial(quadratic, 1.0)
        return advance_chains(jax.random.key(0), start, centre, loss, SAMPLER, 0, 9, TOGETHER)

    with jax.debug_key_reuse(True):
        chex.assert_trees_all_equal(draws(), draws())
    chex.assert_trees_all_equal(centre, CENTRE)


def test_an_unstable_step_size_is_reported_as_divergence():
    losses = sample(0, 5, 1000, sampler=SAMPLER._replace(step_size=1e30))
    result = summarise(losses, centre_loss=0, nbeta=3e5, burn_in=0)
    assert result.verdict == "diverged"
    assert np.isnan(result.llc)
