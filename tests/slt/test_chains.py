import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import integrate

from citc_jax import slt
from citc_jax.pacing import quiet_pacer
from citc_jax.parallel import Layout, mesh_of
from citc_jax.slt import driver
from citc_jax.slt.driver import Ensemble, Walk
from citc_jax.slt.samplers.langevin import PSGLDState
from citc_jax.slt.target import Target

CENTRE = {"a": np.ones((4, 5), np.float32), "b": [np.ones(20, np.float32)]}
# The loss is shallow enough for the preconditioner to be nearly constant, at 10.
SAMPLER, CURVATURE = slt.PSGLD(nbeta=3e5, localization=100.0, step_size=2e-5), 1e-3
COLLECTIVES = "all-gather|all-reduce|all-to-all|reduce-scatter|collective-"
KINDS = [(slt.PSGLD, 2e-5), (slt.SGLD, 2e-4), (slt.Metropolis, 1e-9), (slt.CorrectedLangevin, 1.0)]


def quadratic(weights):
    return CURVATURE / 2 * sum(jnp.sum((w - 1) ** 2) for w in jax.tree.leaves(weights))


def noisy(weights, key):
    return quadratic(weights) * (1 + jax.random.normal(key) / 2)


def as_target(key, weights):
    value, gradient = jax.value_and_grad(quadratic)(weights)
    return {"loss": value}, gradient


def losses(seed, chains, *, layout=None, block=1000):
    target = Target(Partial(as_target), CENTRE)
    walk = Walk(Ensemble(jax.random.key(seed), SAMPLER, target, chains, layout or Layout()))
    *_, walk = walk.started(np.ones((chains, 40))).advance_to(1000, quiet_pacer(block))
    return walk.traces["loss"]


@pytest.mark.heavy
@pytest.mark.parametrize(("kind", "step_size"), KINDS)
@pytest.mark.parametrize(("nbeta", "localization"), [(3e5, 100.0), (1e5, 300.0), (4e5, 0.0)])
def test_a_quadratic_gives_its_closed_form(kind, step_size, nbeta, localization):
    sampler = kind(nbeta, localization, step_size)
    result = slt.sample(quadratic, CENTRE, sampler, steps=6000, chains=8).llc(burn_in=500)
    stiffness = nbeta * CURVATURE + localization
    # Without the Metropolis test, the step size adds 2%.
    assert result.llc == pytest.approx(40 / 2 * nbeta * CURVATURE / stiffness, rel=0.04)
    assert result.distance == pytest.approx(np.sqrt(40 / stiffness), rel=0.03)
    assert result.verdict == "ok"


def test_metropolis_has_no_bias_at_a_step_size_where_sgld_has_a_known_one():
    step_size, stiffness = 4e-3, 400
    fixed = slt.Metropolis(3e5, 100.0, step_size, tuning_steps=0)
    adjusted, plain = (
        slt.sample(quadratic, CENTRE, sampler, steps=20_000, chains=8).llc(burn_in=500)
        for sampler in (fixed, slt.SGLD(3e5, 100.0, step_size))
    )
    assert adjusted.llc == pytest.approx(15, abs=4 * adjusted.stderr)
    assert adjusted.stderr < 0.05
    assert plain.llc == pytest.approx(15 / (1 - step_size * stiffness / 4), rel=0.01)


@pytest.mark.heavy
def test_metropolis_matches_quadrature_on_a_lopsided_loss_with_a_wall():
    def loss(w):
        return jnp.where(w > 0.8, jnp.nan, w**4 + 0.3 * jnp.sin(3 * w) * w**2)

    def moment(f):
        grid = np.linspace(-4, 0.8, 20_001)
        return integrate.simpson(f(grid) * np.exp(-5 * loss(grid) - grid**2), x=grid)

    observables = {"w": lambda w: w}
    sampler = slt.Metropolis(5.0, 2.0)
    chains = slt.sample(loss, 0.0, sampler, steps=20_000, chains=8, observables=observables)
    for name, f in (("loss", loss), ("w", lambda w: w)):
        means = chains.traces[name][:, 500:].mean(axis=1)
        error = means.std(ddof=1) / np.sqrt(8)
        assert error < 0.003
        assert means.mean() == pytest.approx(moment(f) / moment(np.ones_like), abs=4 * error)


@pytest.mark.parametrize("start", [1e-14, 1e3])
def test_metropolis_finds_its_step_size_from_far_off_and_then_keeps_it(start):
    chains = slt.sample(quadratic, CENTRE, slt.Metropolis(3e5, 0.0, start), steps=6000, chains=8)
    assert chains.llc().acceptance == pytest.approx(0.95, abs=0.03)
    assert np.ptp(chains.traces["step_size"][:, 400:], axis=1).max() == 0
    assert "tune the step size" in chains.llc(burn_in=399).note


@pytest.mark.heavy
def test_a_step_follows_the_formula():
    def constant(key, weights):
        return {"loss": jnp.float32(7)}, jnp.full(100_000, 2.0)

    start = PSGLDState(position=jnp.full(100_000, 0.5), mean_square=jnp.ones(100_000))
    sampler, target = slt.PSGLD(100.0, 50.0, 1e-3), Target(Partial(constant), jnp.zeros(100_000))
    chain, draw = sampler.step(jax.random.key(0), start, target)
    scale = 1e-3 / (np.sqrt(0.99 + 0.01 * 4) + 0.1)
    assert draw["loss"] == 7
    assert np.mean(chain.position) == pytest.approx(0.5 - scale / 2 * (200 + 25), abs=4e-4)
    assert np.std(chain.position) == pytest.approx(np.sqrt(scale), rel=0.01)


@pytest.mark.heavy
def test_the_standard_error_matches_the_spread_over_seeds():
    results = [
        slt.sample(noisy, CENTRE, SAMPLER, steps=1000, chains=5, seed=seed, takes_key=True).llc(200)
        for seed in range(20)
    ]
    spread = np.std([result.llc for result in results], ddof=1)
    reported = np.sqrt(np.mean([result.stderr**2 for result in results]))
    assert 0.6 < spread / reported < 1.5  # The 99% range of F(19, 80), square-rooted.


@pytest.mark.heavy
def test_seeds_share_no_chains_and_more_chains_leave_the_first_alone():
    five, other = losses(0, 5), losses(1, 5)
    assert len(np.unique(np.vstack([five, other])[:, -1])) == 10
    chex.assert_trees_all_close(losses(0, 6)[:5], five, rtol=1e-4)


@pytest.mark.heavy
@pytest.mark.parametrize(("group", "in_turn"), [(1, False), (2, False), (None, False), (1, True)])
def test_neither_layout_nor_block_size_changes_the_draws(group, in_turn):
    found = losses(0, 5, layout=Layout(mesh_of(jax.devices()), group, in_turn), block=7)
    chex.assert_trees_all_close(found, losses(0, 5), rtol=1e-4)


def test_chains_on_several_devices_never_wait_for_each_other():
    layout, target = Layout(mesh_of(jax.devices()), 1), Target(Partial(as_target), CENTRE)
    walk = Walk(Ensemble(jax.random.key(0), SAMPLER, target, 3, layout)).started(np.ones((3, 40)))
    program = driver._block.lower(*walk.ensemble.operands(), walk.states, 0, 1).compile().as_text()
    assert not re.search(COLLECTIVES, program)


@pytest.mark.heavy
def test_three_chains_that_tune_themselves_use_no_collective():
    walk = slt.sample(quadratic, CENTRE, slt.CorrectedLangevin(3e5, 100.0), steps=1, chains=3).walk
    assert walk.ensemble.layout.sharers > 1 or jax.local_device_count() == 1
    program = driver._block.lower(*walk.ensemble.operands(), walk.states, 0, 1).compile().as_text()
    assert not re.search(COLLECTIVES, program)


@pytest.mark.heavy
@pytest.mark.parametrize(("kind", "step_size"), KINDS)
def test_sampling_leaves_the_callers_weights_alone_and_reuses_no_key(kind, step_size):
    centre, random = jax.device_put(CENTRE), kind in (slt.SGLD, slt.PSGLD)

    def traces():
        loss, sampler = noisy if random else quadratic, kind(3e5, 100.0, step_size)
        return slt.sample(loss, centre, sampler, steps=9, chains=2, takes_key=random).traces

    with jax.debug_key_reuse(True):
        chex.assert_trees_all_equal(traces(), traces())
    chex.assert_trees_all_equal(centre, CENTRE)


@pytest.mark.parametrize("step_size", [1e30, 1e-2], ids=["infinite", "huge but finite"])
def test_an_unstable_step_size_is_reported_as_divergence(step_size):
    result = slt.sample(quadratic, CENTRE, SAMPLER._replace(step_size=step_size), chains=8).llc()
    assert (result.verdict, result.diverged) == ("diverged", tuple(range(8)))
    assert np.isnan(result.llc)
