import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from citc_jax import UserError, slt
from citc_jax.slt.convolutions import with_fast_convolutions

EXACT = slt.Metropolis(100, 1)


def bowl(w):
    return jnp.sum(w**2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": jnp.square}, r"one floating-point JAX number, not float32\[2\]"),
        ({"loss": lambda w: (bowl(w), {}, {})}, "one floating-point JAX number, not tuple"),
        ({"loss": lambda w, batch: bowl(w)}, r"must take \(params\): missing"),
        ({"data": np.ones(3)}, r"must take \(params, batch\): too many"),
        ({"loss": lambda w: jnp.linalg.norm(w) ** 2}, "gradient at params is not finite"),
        ({"params": {"w": bowl}}, r"params\['w'\] is not an array"),
        ({"params": np.zeros(0)}, "no weights"),
        ({"data": {"x": np.array(["a"])}}, r"data\['x'\] is not an array"),
        ({"sampler": slt.SGLD}, "sampler must be one of"),
        ({"sampler": slt.SGLD("1", 1, 1)}, "nbeta must be over 0"),
        ({"sampler": EXACT._replace(acceptance=85)}, "acceptance must be over 0 and at most 1"),
        ({"sampler": slt.SGLD(1, 1, 1), "data": [1.0, 2.0], "batch_size": 1}, "same number"),
        ({"mask": "Dense_0"}, "booleans"),
        ({"observables": [bowl]}, "dictionary"),
        ({"observables": {"all": lambda w: {"w": w}}}, "observable 'all' is not an array"),
        ({"observables": {"test": lambda w, batch: w}}, "observable 'test' must take"),
        ({"seed": None}, "seed must be a whole number"),
        ({"steps": 10**10}, "over the limit"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        slt.sample(**{"loss": bowl, "params": np.zeros(2), "sampler": EXACT} | changes)


@pytest.mark.slow
def test_a_loss_that_reads_a_changed_array_is_not_taken_for_its_old_self():
    def loss(w):
        return bowl(used * w)

    found = []
    for used in (np.array([1.0, 1.0]), np.array([1.0, 0.0])):  # noqa: B007
        chains = slt.sample(loss, np.zeros(2), EXACT, steps=10_000)
        found.append(chains.llc().llc)
    assert found == pytest.approx([1, 0.5], rel=0.1)
    with pytest.raises(UserError, match="burn_in, in steps, must be a whole number"):
        chains.llc(0.5)


def test_float64_resolves_an_excess_that_float32_would_round_away():
    with jax.enable_x64():
        sampler = slt.Metropolis(1e9, 1, step_size=1e-10)
        chains = slt.sample(lambda w: 5 + bowl(w), np.zeros(2), sampler, steps=10_000)
    assert chains.llc().llc == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("layout", "images", "kernel", "options"),
    [
        (("NHWC", "HWIO", "NHWC"), (2, 7, 6, 4), (3, 2, 2, 6), {"feature_group_count": 2}),
        (("NCW", "OIW", "CWN"), (2, 3, 9), (4, 3, 2), {"rhs_dilation": (2,)}),
    ],
)
def test_rewritten_convolutions_are_channels_last_and_equal(layout, images, kernel, options):
    rng = np.random.default_rng(0)
    inputs = tuple(jnp.asarray(rng.normal(size=shape)) for shape in (images, kernel))
    strides, same = (2,) * (len(images) - 2), {"dimension_numbers": layout, "precision": "highest"}

    @jax.checkpoint
    @jax.jit
    def loss(inputs):
        return jnp.sin(lax.conv_general_dilated(*inputs, strides, "SAME", **same, **options)).sum()

    plain = jax.jit(lambda: jax.value_and_grad(loss)(inputs))
    fast = jax.jit(lambda: with_fast_convolutions(plain))
    chex.assert_trees_all_close(fast(), plain(), atol=1e-4)
    if jax.default_backend() == "cpu":
        lines = [x for x in fast.lower().as_text().splitlines() if "stablehlo.convolution" in x]
        space = "0, 1" if len(images) == 4 else "0"
        assert len(lines) >= 3
        assert all(f"[b, {space}, f]x[{space}, i, o]->[b, {space}, f]" in line for line in lines)
