"""Streamed data, pieces, thinning, auxiliary values and turns."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import UserError, machine, slt
from citc_jax.slt import memory
from citc_jax.slt.preparation import set_up

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(203, 4)).astype("f4"), np.zeros(4, "f4")
SGLD = slt.SGLD(100, 10, 1e-3)
CURVATURES = 100 * np.linalg.eigvalsh(X.T @ X / len(X))
TRUTH = np.sum(CURVATURES / (CURVATURES + 10)) / 2


def squares(w, x):
    return jnp.mean((x @ w) ** 2) / 2


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return np.load(tmp_path / "x.npy", mmap_mode="r")


@pytest.mark.slow
def test_a_memory_map_stays_on_the_host_and_gives_the_closed_form(mapped):
    chains = slt.sample(squares, W, SGLD, data=mapped, batch_size=64, steps=6000)
    result = chains.llc(300)
    assert (result.verdict, result.llc) == ("ok", pytest.approx(TRUTH, rel=0.1))
    assert max(map(np.size, jax.tree.leaves(chains.walk.ensemble.target))) == 64 * 4


@pytest.mark.parametrize(
    ("data", "by_chain"),
    [(lambda step: np.full(2, step), 0), (lambda step, chain: np.full(2, step + 100 * chain), 100)],
)
def test_each_step_gets_its_own_batch_from_a_function(data, by_chain, monkeypatch):
    def loss(w, batch):
        return w @ w, {"batch": batch[0]}

    monkeypatch.setattr(memory, "BLOCK_BYTES", 500)
    chains = slt.sample(loss, W, SGLD, data=data, steps=11, chains=3).extend(20)
    assert chains.walk.ensemble.recorder.capacity < 11
    assert (chains.traces["batch"] == np.arange(31) + by_chain * np.arange(3)[:, None]).all()


@pytest.mark.parametrize("size", [1, 7, 50, 500])
@pytest.mark.slow
def test_pieces_add_up_to_the_whole(size):
    def loss(w, x):
        assert len(x) <= size
        return squares(w, x), {"first": x[:, 0].mean()}

    target = set_up(loss, W, slt.Metropolis(1, 1), data=X, piece_size=size).chains.walk.ensemble[2]
    draw, gradient = jax.jit(target.evaluate)(jax.random.key(0), W + 1)
    expected = np.mean(X.sum(1) ** 2) / 2, X[:, 0].mean(), X.T @ X.sum(1) / len(X)
    chex.assert_trees_all_close((draw["loss"], draw["first"], gradient), expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [SGLD, slt.CorrectedLangevin(100, 10)])
def test_pieces_of_a_batch_leave_the_draws_alone(sampler):
    whole, pieces = (
        slt.sample(squares, W, sampler, data=X, batch_size=32, piece_size=size, steps=5).traces
        for size in (None, 10)
    )
    chex.assert_trees_all_close(whole["loss"], pieces["loss"], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [SGLD, slt.Metropolis(100, 10), slt.CorrectedLangevin(100, 10)])
def test_thinned_observables_and_auxiliary_values_belong_to_their_steps(sampler):
    def loss(w, x):
        return squares(w, x), {"own": {"w": w}}

    options = {"observables": {"w": lambda w: w}, "example_losses": {"few": X[:5]}}
    chains = slt.sample(loss, W, sampler, data=X, steps=10, observe_every=7, **options).extend(90)
    traces = chains.traces
    chex.assert_trees_all_equal(traces["w"], traces["own/w"][:, ::7])
    chex.assert_trees_all_close(traces["few"], (traces["w"] @ X[:5].T) ** 2 / 2, atol=1e-6)
    losses = np.mean((traces["own/w"] @ X.T) ** 2, axis=-1) / 2
    chex.assert_trees_all_close(traces["loss"], losses, atol=1e-6)

    pytest.importorskip("xarray")
    assert chains.to_xarray()["w"].sel(chain=1, observation=14)[2] == traces["own/w"][1, 14, 2]
    tree = chains.to_arviz(burn_in=98)
    assert tree["posterior"]["loss"].dims == ("chain", "draw")
    assert tree["posterior"]["draw"].to_numpy().tolist() == [98]
    assert tree["warmup_posterior"]["w"].shape == (4, 14, 4)
    assert {"step_heat", "acceptance_rate"} & set(tree["sample_stats"])


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [slt.PSGLD(100, 10, 1e-4), slt.CorrectedLangevin(100, 10)])
def test_chains_that_take_turns_draw_what_they_would_together(sampler, monkeypatch, tmp_path):
    def sample(steps, **options):
        centre = np.zeros(50_000)
        return slt.sample(
            lambda w: w[:9] @ w[:9], centre, sampler, steps=steps, chains=3, **options
        )

    together = sample(6)
    monkeypatch.setattr(machine, "usable_memory", lambda: 20 * 200_000)
    sample(2, save_to=tmp_path)
    in_turns = sample(6, save_to=tmp_path)
    assert (together.walk.ensemble.turn, in_turns.walk.ensemble.turn) == (None, 1)
    chex.assert_trees_all_close(in_turns.traces, together.traces, rtol=1e-3, atol=1e-6)


def test_a_chain_that_cannot_fit_is_refused_with_the_figure(monkeypatch):
    monkeypatch.setattr(machine, "usable_memory", lambda: 1e6)
    with pytest.raises(UserError, match=r"one chain needs at least \d+\.\d GB"):
        slt.sample(jnp.sum, np.zeros(100_000), SGLD)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": lambda step: X, "sampler": slt.Metropolis(1, 1)}, "tests all the data"),
        ({"data": lambda step: X, "batch_size": 3}, "leave batch_size out"),
        ({"data": lambda: X}, r"must take \(step\)"),
        ({"data": lambda step: None}, "holds no array"),
        ({"data": lambda step: X[: 5 + step]}, r"data\(1\) does not have the form"),
        ({"loss": lambda w, x: jnp.sum((x @ w) ** 2), "piece_size": 9}, "a mean over examples"),
        ({"loss": lambda w, x: (w @ w, {"x": x}), "piece_size": 9}, "must be one number"),
        ({"loss": lambda w, x: (w @ w, {"distance": 1})}, "'distance' is taken"),
        ({"loss": lambda w, x: (w @ w, {"a": "text"})}, "value 'a' is not an array"),
        ({"observe_every": 0}, "observe_every must be a whole number"),
        ({"batchsize": 3}, "did you mean batch_size"),
        ({"chains": 10**12}, "GB of disk"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        slt.sample(**{"loss": squares, "params": W, "sampler": SGLD, "data": X} | changes)
