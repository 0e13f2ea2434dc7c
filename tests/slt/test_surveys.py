import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from citc_jax import UserError, slt
from citc_jax.slt import driver
from citc_jax.slt.adapters.model import take_apart
from citc_jax.slt.surveys.parts import mask_of, resolve_parts

EXACT = slt.CorrectedLangevin(100, 1)
PARAMS = {
    "attention": {"query": np.zeros((2, 6)), "out": np.zeros((6, 2))},
    "mlp": {"first": {"kernel": np.zeros(3), "bias": np.zeros(2)}},
}
HEADS = slt.slices(PARAMS, {"attention/query": -1, "attention/out": 0}, count=2)


def stiff(p):
    """Six weights of head 0 count, one of head 1, and the two biases."""
    query, bias = p["attention"]["query"], p["mlp"]["first"]["bias"]
    return jnp.sum(query[:, :3] ** 2) + p["attention"]["out"][5, 0] ** 2 + bias @ bias


def assert_near(table, expected):
    assert list(table["verdict"]) == ["ok"] * len(expected)
    assert (abs(table["llc"] - expected) < 4 * table["llc_stderr"]).all()
    assert (table["llc_stderr"] < 0.06 * np.array(expected)).all()


@pytest.mark.slow
def test_each_part_has_half_its_stiff_weights_and_all_share_one_compilation():
    slt.refine(stiff, PARAMS, EXACT, "mlp", steps=2)
    compiled = driver._block._cache_size()
    parts = {"all": "all", "biases": "*/bias", "two": {"attention/query": np.s_[:, 0]}} | HEADS
    table = slt.refine(stiff, PARAMS, EXACT, parts, steps=2000)
    assert list(table["weights"]) == [29, 2, 2, 12, 12]
    assert_near(table, np.array([9, 2, 2, 6, 1]) / 2 * 200 / 201)
    assert driver._block._cache_size() == compiled


@pytest.mark.parametrize(
    ("params", "parts", "sizes"),
    [
        (PARAMS, "blocks", {"attention": 24, "mlp": 5}),
        ({"params": PARAMS}, "blocks", {"params/attention": 24, "params/mlp": 5}),
        (PARAMS, ["layers", "all"], {"attention": 24, "mlp/first": 5, "all": 29}),
        (PARAMS, {"mine": ["mlp", "attention/out"]}, {"mine": 17}),
        (np.zeros(5), {"ends": {"all": [0, -1]}}, {"ends": 2}),
        (lambda: nnx.Linear(2, 3, rngs=nnx.Rngs(0)), "blocks", {"bias": 3, "kernel": 6}),
        (
            lambda: eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(0)),
            "layers",
            {"layers/0": 9, "layers/1": 4},
        ),
    ],
)
def test_names_free_the_weights_under_them(params, parts, sizes):
    params = params() if callable(params) else params
    masks = {name: mask_of(params, x) for name, x in resolve_parts(params, parts).items()}
    assert {name: count for name, (_, count) in masks.items()} == sizes
    assert {name: take_apart(params, mask).free.sum() for name, (mask, _) in masks.items()} == sizes


@given(count=st.integers(1, 4), width=st.integers(1, 3), axis=st.integers(-3, 2))
def test_slices_divide_an_array_into_equal_runs(count, width, axis):
    params = {"w": np.moveaxis(np.zeros((count * width, 2, 3)), 0, axis)}
    masks = [mask_of(params, x)[0]["w"] for x in slt.slices(params, {"w": axis}, count).values()]
    assert (np.sum(masks, axis=0) == 1).all()
    owners = np.moveaxis(np.argmax(masks, axis=0), axis, -1)
    assert (owners == np.repeat(np.arange(count), width)).all()


@pytest.mark.slow
def test_checkpoints_share_one_compilation_and_resume_and_are_drawn(tmp_path, monkeypatch):
    def loss(p):
        return 1 + p["curvature"] * p["w"] @ p["w"] / 2

    def track(curvatures, **options):
        checkpoints = (
            (10 * k, {"w": jnp.zeros(4), "curvature": h}) for k, h in enumerate(curvatures)
        )
        return slt.track(loss, checkpoints, EXACT, "w", steps=2000, **options)

    track([0.3])
    compiled, curvatures = driver._block._cache_size(), np.array([0.002, 0.01, 1])
    table = track(curvatures, save_to=tmp_path)
    assert driver._block._cache_size() == compiled
    assert_near(table, 2 * curvatures / (curvatures + 0.01))
    monkeypatch.setattr(driver, "_block", lambda *_: pytest.fail("sampled"))
    assert track(curvatures, save_to=tmp_path).equals(table)

    table.loc[1, "verdict"] = "trains"
    losses, llcs = slt.plot_track(table).axes
    assert losses.lines[0].get_xydata().tolist() == [[0, 1], [10, 1], [20, 1]]
    assert list(llcs.lines[0].get_ydata()) == list(table["llc"])
    assert [list(x.get_xdata()) for x in llcs.lines if x.get_mfc() == "white"] == [[10], []]


@pytest.mark.slow
def test_calibration_recommends_what_is_right_at_every_checkpoint():
    def loss(p):
        return p["curvature"] * p["w"] @ p["w"] / 2

    def calibrate(**options):
        sampler, mask = slt.SGLD(1, 10, 1e-3), {"w": True, "curvature": False}
        grid = {"nbetas": [30, 100, 1000], "localizations": [10], "step_sizes": [1e-3]}
        return slt.calibrate(loss, soft, sampler, mask=mask, steps=10_000, **grid | options)

    # Steps add a share ε (nβh + localization) ÷ 4, and a tenth is allowed.
    soft, hard = ({"w": np.zeros(10), "curvature": h} for h in (1.0, 8.0))
    assert calibrate().attrs["sampler"] == slt.SGLD(100, 10, 1e-3)
    table = calibrate(also_at={"late": hard})
    assert table[table["recommended"]][["checkpoint", "nbeta"]].to_numpy().tolist() == [
        ["params", 30],
        ["late", 30],
    ]
    assert calibrate(nbetas=[1000]).attrs["sampler"] is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: slt.refine(stiff, PARAMS, EXACT, "atention"), "did you mean attention"),
        (lambda: slt.refine(stiff, PARAMS, EXACT, "*/scale"), "unknown part"),
        (lambda: slt.refine(stiff, PARAMS, EXACT, {"a": {"mlp": 7}}), "cannot take the index"),
        (lambda: slt.refine(stiff, PARAMS, EXACT, {"a": {"mlp": np.s_[9:]}}), "holds no weights"),
        (lambda: slt.refine(stiff, PARAMS, EXACT, mask=True), "not both"),
        (lambda: slt.slices(PARAMS, {"mlp": 1}), "no axis 1"),
        (lambda: slt.slices(PARAMS, {"attention": 0}), "give the count"),
        (lambda: slt.slices(PARAMS, {"attention/out": 0}, 4), "do not divide"),
        (lambda: slt.track(stiff, [PARAMS], EXACT), "from steps to weights"),
        (lambda: slt.track(stiff, {}, EXACT), "is empty"),
        (lambda: slt.calibrate(stiff, PARAMS, EXACT, nbetas=3), "must be a list"),
        (lambda: slt.calibrate(stiff, PARAMS, EXACT, nbetas=[1, -1]), "nbeta must be over 0"),
        (lambda: slt.calibrate(stiff, PARAMS, EXACT, nbetas=range(1, 500)), "at most 1024 chains"),
        (lambda: slt.influence(stiff, PARAMS, EXACT, data=np.zeros(20_000)), "fewer queries"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(UserError, match=message):
        call()
