"""Users' functions as programs: their identity, precision and meshes."""

import dataclasses
import functools
import re

import chex
import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from citc_jax import UserError, slt
from citc_jax.slt import driver
from citc_jax.slt.preparation import set_up

EXACT, NOISY = slt.Metropolis(1000, 1), slt.SGLD(1000, 1, 2e-5)
X = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)
KEY = jax.random.key(0)


def target_of(loss, params, sampler=EXACT, **options):
    return set_up(loss, params, sampler, **options).chains.walk.ensemble.target


def bowl(curvature, w):
    return jnp.sum(curvature * w**2)


@dataclasses.dataclass
class Bowl:
    curvature: np.ndarray

    def __call__(self, w):
        return bowl(self.curvature, w)


class EquinoxBowl(eqx.Module):
    curvature: np.ndarray
    __call__ = Bowl.__call__


@pytest.mark.parametrize(
    "make",
    [Bowl, EquinoxBowl, lambda x: Bowl(x).__call__, lambda x: functools.partial(bowl, x)],
    ids=["dataclass", "module", "method", "partial"],
)
def test_an_object_is_known_by_what_it_computes(make):
    def losses(curvature):
        loss, seen = (make(np.float32(curvature)) for _ in range(2))
        chains = slt.sample(loss, np.ones(2), NOISY, steps=1, observables={"seen": seen})
        return chains.traces["loss"][0, 0], chains.traces["seen"][0, 0]

    assert losses([1, 1]) == (2, 2)
    assert losses([1, 0]) == (1, 1)
    compiled = driver._block._cache_size()
    assert losses([1, 1]) == (2, 2)
    assert driver._block._cache_size() == compiled


def test_chains_keep_the_loss_that_they_were_given():
    loss = Bowl(np.ones(3, np.float32))
    target = target_of(loss, np.ones(3))
    loss.curvature[:] = 0
    assert target.exact_draw(target.origin)["loss"] == 3


@pytest.mark.parametrize("half", [jnp.bfloat16, jnp.float16])
def test_half_precision_is_computed_in_float32(half):
    def loss(kernel, x, kind):
        @jax.checkpoint
        def layer(total, row):
            out = lax.conv(row[None, None].astype(kind), kernel, (1,), "VALID")
            return total + jnp.sum(nn.relu(out * jnp.asarray([1, 2, 4], kind))), None

        return lax.scan(layer, jnp.zeros((), kind), x)[0]

    x, position = jnp.asarray(X, half), jnp.array([0.1234567, -0.7654321])
    target = target_of(functools.partial(loss, kind=half), jnp.zeros((1, 1, 2), half), data=x)
    draw, gradient = target.evaluate(KEY, position)
    wanted = jax.value_and_grad(lambda w: loss(w.reshape(1, 1, 2), x, jnp.float32))(position)
    chex.assert_trees_all_close((draw["loss"], gradient), wanted, rtol=1e-5)


def test_half_precision_noise_keeps_its_distribution():
    def loss(w, key):
        return w + jax.random.uniform(key, (10_000,), jnp.bfloat16).mean()

    target = target_of(loss, 0.0, NOISY, takes_key=True)
    assert target.evaluate(KEY, target.origin)[0]["loss"] == pytest.approx(0.5, abs=0.02)


def precisions(loss):
    target = target_of(loss, np.zeros(4))
    text = jax.jit(target.evaluate).lower(KEY, target.origin).as_text()
    return {re.search(r"precision = \[(\w+)", x)[1] for x in text.splitlines() if "dot_gen" in x}


def test_products_are_exact_unless_the_user_chose_otherwise():
    def loss(w, precision=None):
        return jnp.sum(jnp.dot(X, w, precision=precision) ** 2)

    assert precisions(loss) == {"HIGHEST"}
    assert precisions(functools.partial(loss, precision="high")) == {"HIGH"}
    with jax.default_matmul_precision("high"):
        assert precisions(loss) == {"HIGH"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
@pytest.mark.parametrize("sampler", [NOISY, slt.CorrectedLangevin(1000, 1)], ids=["sgld", "exact"])
def test_a_global_mesh_changes_no_draw(kind, sampler):
    def run(place, constrain):
        scales = place(np.linspace(1, 2, 16, dtype=np.float32))
        weigh = jax.jit(lambda y: y * scales.mean())

        def loss(p, x):
            return jnp.mean(weigh(constrain(x[:, p["order"]] @ p["w"])) ** 2) * scales.max()

        params = {"w": place(np.zeros(4, np.float32)), "order": place(np.arange(4))}
        options = {"data": place(X), "batch_size": 16, "mask": {"w": True, "order": False}}
        chains = slt.sample(loss, params, sampler, steps=20, chains=3, **options).extend(10)
        return chains.traces["loss"], chains.llc().llc, chains.unexplained

    mesh = jax.make_mesh((jax.device_count(),), ("data",), (kind,))
    constrain = jax.reshard if kind is AxisType.Explicit else lax.with_sharding_constraint
    with jax.set_mesh(mesh):
        found = run(lambda x: jax.device_put(x, P("data")), lambda y: constrain(y, P("data")))
    chex.assert_trees_all_close(found, run(jnp.asarray, lambda y: y), rtol=1e-3, atol=1e-6)


@pytest.mark.slow
def test_annealing_and_volumes_work_under_a_global_mesh():
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("data",))):
        curve = slt.anneal(Bowl(1.0), np.zeros(2), [2], 4)
        volume = slt.volume_scaling(Bowl(1.0), np.zeros(2), multiplicity=1, samples=2**16)
    assert curve.llc[0] == pytest.approx(4 / (4 + 4), abs=4 * curve.llc_stderr[0])
    assert volume.llc == pytest.approx(1, rel=0.05)


def test_sharded_arrays_need_no_global_mesh_and_shard_map_is_refused():
    mesh = jax.make_mesh((jax.device_count(),), ("data",), (AxisType.Auto,))
    x = jax.device_put(X, NamedSharding(mesh, P("data")))
    target = target_of(lambda w: jnp.sum(x @ w), jnp.ones(4))
    assert target.exact_draw(target.origin)["loss"] == pytest.approx(X.sum(), rel=1e-4)
    doubled = jax.shard_map(lambda w: 2 * w, mesh=mesh, in_specs=P(), out_specs=P())
    with jax.set_mesh(mesh), pytest.raises(UserError, match=r"without jax\.shard_map"):
        target_of(lambda w: doubled(w).sum(), jnp.ones(4))


def test_every_seed_has_its_own_key():
    seeds = [0, 1, 2**32 - 1, 2**32, 2**32 + 1, 2**33, 2**64, np.uint64(2**63)]
    keys = [tuple(jax.random.key_data(driver.key_from_seed(x)).tolist()) for x in seeds]
    assert len(set(keys)) == len(seeds)
    assert keys[:3] == [tuple(jax.random.PRNGKey(x).tolist()) for x in seeds[:3]]
