"""Whole models, and leaves that are not weights. Each quadratic direction adds 1/2 to the LLC."""

from collections import OrderedDict

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import core, nnx

from citc_jax import UserError, slt
from citc_jax.slt.preparation import set_up

EXACT, NOISY = slt.Metropolis(1000, 1), slt.SGLD(1000, 1, 2e-5)
X = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)


def assert_llc(chains, expected):
    result = chains.llc()
    assert result.verdict == "ok"
    assert result.stderr < 0.05 * expected
    assert result.llc == pytest.approx(expected, abs=4 * result.stderr)


def target_of(loss, params, sampler=EXACT, **options):
    return set_up(loss, params, sampler, **options).chains.walk.ensemble.target


def squares(tree):
    return sum(jnp.sum(w**2) for w in jax.tree.leaves(tree))


class Network(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.norm = nnx.BatchNorm(2, use_bias=False, use_scale=False, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.head = nnx.Linear(2, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.gain, self.activation = jnp.ones(1), jnp.tanh

    def __call__(self, x):
        return self.gain * self.activation(self.head(self.dropout(self.norm(x))))


def evaluating():
    model = Network()
    model.eval()
    return model


def output_size(model, *_key):
    return jnp.mean(model(X) ** 2)


def equinox_network():
    mlp = eqx.nn.MLP(2, 1, 1, 0, final_activation=jnp.tanh, key=jax.random.key(0))
    zeroed = jax.tree.map(lambda x: 0 * x if eqx.is_array(x) else x, mlp)
    return eqx.nn.Sequential([eqx.nn.Dropout(0.5), zeroed])


@pytest.mark.slow
def test_an_nnx_model_gives_half_its_params():
    observables = {"variance": lambda model: model.norm.var[...]}
    chains = slt.sample(output_size, evaluating(), EXACT, steps=20_000, observables=observables)
    assert_llc(chains, 1.5)
    assert (chains.traces["variance"] == 1).all()


@pytest.mark.slow
def test_an_equinox_model_gives_half_its_arrays():
    model = eqx.nn.inference_mode(equinox_network())
    assert_llc(slt.sample(lambda m: jnp.mean(jax.vmap(m)(X) ** 2), model, EXACT, steps=20_000), 1.5)


def equinox_dropout(model, key):
    return jnp.mean(jax.vmap(model)(X, key=jax.random.split(key, len(X))) ** 2)


@pytest.mark.parametrize(
    ("loss", "make"), [(output_size, Network), (equinox_dropout, equinox_network)]
)
@pytest.mark.slow
def test_dropout_follows_the_key(loss, make):
    target = target_of(loss, make(), NOISY, takes_key=True)
    assert target.origin.size == 3
    at = jax.jit(lambda seed: target.evaluate(jax.random.key(seed), jnp.ones(3))[0]["loss"])
    assert at(0) == at(0) != at(1)


def test_dropout_without_a_key_is_refused_with_the_remedy():
    with pytest.raises(UserError, match=r"model.eval\(\), or give takes_key"):
        slt.sample(output_size, Network(), EXACT)
    with pytest.raises(UserError, match="inference mode, or give takes_key"):
        slt.sample(lambda model: model(X[0]).sum(), equinox_network(), EXACT)
    graph, params, rest = nnx.split(Network(), nnx.Param, ...)
    with pytest.raises(UserError, match=r"model.eval\(\) before nnx.split"):
        slt.sample(lambda p: output_size(nnx.merge(graph, p, rest)), params, EXACT)


def test_split_models_and_compiled_losses_have_the_same_weights():
    graph, params, rest = nnx.split(evaluating(), nnx.Param, ...)
    assert target_of(lambda p: output_size(nnx.merge(graph, p, rest)), params).size == 3
    assert (
        target_of(lambda s: output_size(nnx.merge(graph, s)), nnx.state(evaluating())).size == 4
    )  # And gain.
    assert target_of(nnx.jit(output_size), evaluating()).size == 3


def test_tied_weights_count_once_and_move_together():
    first, second = (nnx.Linear(2, 2, use_bias=False, rngs=nnx.Rngs(0)) for _ in range(2))
    second.kernel = first.kernel
    model = nnx.Sequential(first, second)
    target = target_of(lambda m: m(jnp.ones(2)).sum(), model)
    assert target.exact_draw(jnp.ones(4))["loss"] == 8
    with pytest.raises(UserError, match="mask both alike"):
        target_of(output_size, model, mask={"layers": [True, False]})


def test_equinox_statistics_are_not_weights():
    pair = eqx.nn.make_with_state(eqx.nn.BatchNorm)(2, "batch", inference=True, mode="ema")
    assert target_of(lambda p: squares(p[0](X[0], p[1])[0]), pair).origin.size == 4


def test_masks_name_a_models_fields():
    mask = {"head": {"kernel": True, "bias": False}, "activation": False}
    assert target_of(output_size, evaluating(), mask=mask).size == 2
    model = equinox_network()
    mask = eqx.tree_at(
        lambda m: m.layers[1].layers[0].bias, jax.tree.map(lambda _: False, model), True
    )
    assert target_of(equinox_dropout, model, NOISY, takes_key=True, mask=mask).size == 1


def as_state(items):
    return nnx.State({k: x if isinstance(x, nnx.State) else nnx.Param(x) for k, x in items.items()})


@pytest.mark.parametrize("kind", [as_state, core.freeze, OrderedDict])
def test_a_plain_mask_fits_any_mapping(kind):
    params = kind({"z": kind({"on": jnp.ones(2), "off": jnp.zeros(3)}), "a": jnp.zeros(4)})
    target = target_of(squares, params, mask={"a": False, "z": {"off": False, "on": True}})
    chex.assert_trees_all_equal(target.free, target.origin == 1)
    with pytest.raises(UserError, match=r"params\['z'\], 'of': did you mean off"):
        target_of(squares, params, mask={"a": False, "z": {"of": False, "on": True}})


OTHERS = {
    "function": jnp.tanh,
    "count": 2,
    "name": "w",
    "key": jax.random.key(3),
    "rows": jnp.arange(2),
    "attention": jnp.array([0, -jnp.inf]),
}


def test_masked_leaves_of_any_kind_stay_as_they_are():
    def seen(p):
        scores = p["function"](p[p["name"]][: p["count"]][p["rows"]]) + p["attention"]
        return jax.nn.softmax(scores) + jax.random.uniform(p["key"])

    params, mask = OTHERS | {"w": jnp.ones(2)}, dict.fromkeys(OTHERS, False) | {"w": True}
    target = target_of(lambda p: (seen(p).sum(), {"seen": seen(p)}), params, mask=mask)
    draw = target.exact_draw(jnp.array([4.0, 5.0]))
    chex.assert_trees_all_close(draw["seen"], seen(params))
    assert draw["distance"] == 5


@pytest.mark.parametrize("name", OTHERS)
def test_such_a_leaf_that_is_not_masked_is_named(name):
    with pytest.raises(UserError, match=rf"params\['{name}'\].*mark it False in mask"):
        slt.sample(lambda p: p["w"] ** 2, {"w": 0.0, name: OTHERS[name]}, EXACT)


def test_single_infinite_entries_may_be_masked():
    logits, mask = np.array([0, -np.inf]), np.array([True, False])
    target = target_of(lambda w: jnp.exp(w).sum(), logits, mask=mask)
    assert target.exact_draw(target.origin) == {"loss": 1, "distance": 0}


@pytest.mark.slow
def test_annealing_and_volumes_take_a_whole_model():
    curve = slt.anneal(lambda m: squares(nnx.state(m, nnx.Param)), evaluating(), [2], 4)
    assert curve.llc[0] == pytest.approx(1.5 * 4 / (4 + 4), abs=4 * curve.llc_stderr[0])
    mask = {"head": {"kernel": True, "bias": False}}
    found = slt.volume_scaling(output_size, evaluating(), mask=mask, multiplicity=1, samples=2**16)
    assert found.llc == pytest.approx(1, rel=0.05)
