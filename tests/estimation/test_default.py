"""The default estimate and annealing, on a small network, against plain Gaussian draws."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import citc_jax
from citc_jax.agent.metrics import exact_table
from citc_jax.cli.main import execute
from citc_jax.config.presets import PRESETS
from citc_jax.config.settings import Settings
from citc_jax.runtime.build import runner_of, shapes_of
from citc_jax.runtime.worlds import task_of
from citc_jax.slt import driver
from citc_jax.store.weights import read_weights
from citc_jax.world.regret import exact_regret
from tests.helpers import interrupt_after

pytestmark = pytest.mark.heavy
USUAL = PRESETS["smoke"].of_estimate()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained")
    citc_jax.train(path, "smoke", network="mlp", steps=100, learning_rate=1e-3)
    citc_jax.export(path, path / "w.npz")
    return path


@pytest.fixture(scope="module")
def reference(trained):
    """From nβ to the LLC and the free energy, each with its error by the bootstrap."""
    settings = PRESETS["smoke"].changed({"network": "mlp"})
    params = read_weights(trained / "w.npz").params(shapes_of(settings))
    task, rng = task_of(settings.task), np.random.default_rng(0)
    runner = runner_of(settings, task.world)
    regret = jax.jit(lambda w: exact_regret(task, exact_table(w, task, runner)))

    def moved(w):
        return w + rng.standard_normal(w.shape, np.float32) / USUAL["localization"] ** 0.5

    excess = np.array([regret(jax.tree.map(moved, params)) for _ in range(9000)]) - regret(params)
    resampled = rng.choice(np.float64(excess), (200, len(excess)))

    def at(nbeta):
        weights = np.exp(-nbeta * resampled)
        llcs = np.average(nbeta * resampled, weights=weights, axis=1)
        return [(x.mean(), x.std()) for x in (llcs, -np.log(weights.mean(axis=1)))]

    return at


def estimate(trained, **changes):
    return citc_jax.estimate_weights(trained / "w.npz", preset="smoke", **changes)


def assert_agrees(row, name, expected):
    assert abs(row[name] - expected[0]) < 3 * np.hypot(row[f"{name}_stderr"], expected[1])


@pytest.mark.parametrize("options", [None, "gaussian_pairs=0"], ids=["default", "chains alone"])
def test_the_estimate_is_right_and_meets_its_tolerance(options, trained, reference):
    row = estimate(trained, sampler_options=options, llc_tolerance=0.02)
    assert (row["protocol"], row["sampler"], row["verdict"]) == ("exact", "corrected", "ok")
    assert row["nbeta_effective"] == row["nbeta"] == USUAL["nbeta"]
    assert row["llc_stderr"] <= 0.02 * row["llc"]
    assert_agrees(row, "llc", reference(row["nbeta"])[0])


def test_95_percent_intervals_cover_the_reference_about_that_often(trained, reference):
    rows = pd.DataFrame(estimate(trained, llc_seed=seed) for seed in range(40))
    llc, error = reference(USUAL["nbeta"])[0]
    covered = np.abs(rows["llc"] - llc) < 1.96 * np.hypot(rows["llc_stderr"], error)
    assert set(rows["verdict"]) == {"ok"}
    assert covered.sum() >= 34  # A true 95% falls under this 0.3% of the time.
    assert rows["llc"].std() > rows["llc_stderr"].mean() / 2


def test_annealing_gives_both_curves(trained, reference, capsys):
    flags = f"--weights={trained / 'w.npz'}", "--preset=smoke", "--nbetas=100,1, 16"
    assert execute(["anneal", *flags, "--llc_tolerance=0.02"]) == 0
    rows = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [(row["nbeta"], row["verdict"]) for row in rows] == [(1, "ok"), (16, "ok"), (100, "ok")]
    for row in rows:
        for name, expected in zip(("llc", "free_energy"), reference(row["nbeta"]), strict=True):
            assert_agrees(row, name, expected)


def test_annealing_resumes_keeps_earlier_rows_and_is_reported(trained, monkeypatch):
    unbroken = citc_jax.anneal_weights(trained / "w.npz", preset="smoke", nbetas=[2, 8])
    with interrupt_after(30, monkeypatch), pytest.raises(KeyboardInterrupt):
        citc_jax.anneal(trained, [100], nbetas=[2, 8])
    rows = citc_jax.anneal(trained, [100], nbetas=[2, 8])
    assert rows["free_energy"].tolist() == pytest.approx(unbroken["free_energy"].tolist(), 1e-9)
    assert not list((trained / "chains").glob("*.state"))
    assert execute(["anneal", f"--run_dir={trained}", "--checkpoints=100", "--nbetas=4,8"]) == 0
    assert pd.read_csv(trained / "annealing.csv")["nbeta"].tolist() == [2, 8, 4]
    monkeypatch.setattr(driver, "_block", lambda *_: pytest.fail("sampled"))
    pd.testing.assert_frame_equal(citc_jax.anneal(trained, [100], nbetas=[8, 2]), rows)
    assert "annealing.png" in citc_jax.report(trained).read_text()


def test_a_rescaling_that_keeps_the_policy_keeps_a_relative_estimate(trained, tmp_path):
    arrays = dict(np.load(trained / "w.npz"))
    for name, factor in {"hidden/kernel": 8, "hidden/bias": 8, "logits/kernel": 1 / 8}.items():
        arrays[name] = factor * arrays[name]
    np.savez(tmp_path / "w.npz", **arrays)
    before, after = (estimate(x, localization_scale="relative") for x in (trained, tmp_path))
    assert (after["llc"], after["verdict"]) == (pytest.approx(before["llc"], rel=1e-4), "ok")
    before, after = (estimate(x, chain_steps=10)["llc"] for x in (trained, tmp_path))
    assert after != pytest.approx(before, rel=0.5)


def test_refine_and_calibrate_use_the_same_chains(trained):
    whole = citc_jax.estimate(trained, [100])["llc"].item()
    parts = citc_jax.refine(trained, [100], ["all", "logits"])
    assert (parts["llc"][0], set(parts["verdict"])) == (whole, {"ok"})
    assert 0 < parts["llc"][1] < whole
    grid = {"nbetas": [USUAL["nbeta"]], "localizations": [USUAL["localization"], 4000]}
    table = citc_jax.calibrate(trained, [100], **grid)
    assert table["llc"][table["recommended"]].item() == pytest.approx(whole)


def test_each_protocol_has_its_own_defaults_however_it_is_reached():
    names = "sampler", "nbeta", "localization", "llc_noise", "llc_tolerance", "chain_length"
    expected = {
        "exact": ["corrected", 15.625, 3200, "independent", 0.1, "auto (burn-in 16.6667%)"],
        "published": ["psgld", 1000, 200, "shared", 0, "6000 (burn-in 1000)"],
    }
    assert {preset.estimation.protocol for preset in PRESETS.values()} == {"exact"}
    for protocol, other in (expected, reversed(expected)):
        tuned = Settings.of(protocol=other, nbeta=3, localization=4, sampler="sgld")
        for settings in (Settings.of(protocol=protocol), tuned.changed({"protocol": protocol})):
            assert [settings.of_estimate()[name] for name in names] == expected[protocol]


def test_a_length_and_a_tolerance_replace_each_other():
    fixed = Settings.of(llc_tolerance=0.2).changed({"chain_steps": 50})
    assert (fixed.estimation.fixed_steps, fixed.estimation.tolerance) == (50, None)
    free = fixed.changed({"llc_tolerance": 0.05})
    assert (free.estimation.fixed_steps, free.estimation.tolerance) == (None, 0.05)


@pytest.mark.parametrize(
    ("step", "changes", "verdict"),
    [
        (10, {}, "trains"),
        (100, {"nbeta": 1, "localization": 1, "step_size": 1e-4}, "escapes"),
        (100, {"nbeta": 10, "step_size": 1e-9}, "noise"),
    ],
)
def test_appendix_bs_failures(step, changes, verdict, trained):
    """The paper's sampler on the true gradient: too cold early on, too free, and too slow."""
    papers = {"sampler": "psgld", "nbeta": 1000, "localization": 200, "chain_steps": 200}
    assert citc_jax.estimate(trained, [step], **papers | changes)["verdict"].item() == verdict
