import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from citc_jax.analysis.figures.gallery import norm_growth
from citc_jax.analysis.figures.sensitivity import sensitivity_table
from citc_jax.analysis.results import load
from citc_jax.analysis.stats import fits, phase_statistics
from citc_jax.analysis.stats.survival import OUTCOMES, cumulative_incidence, entry_statistics
from tests.analysis.synthetic import LLCS, add_estimates, write_run

PAPER = [175.52, 459.20, 12.00]


def entries(steps, outcomes):
    table = pd.DataFrame({"step": steps, "outcome": outcomes, "group": 0})
    return entry_statistics(table, ["group"]).iloc[0]


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from(OUTCOMES)), min_size=1, max_size=25))
def test_incidence_is_aalen_and_johansens_sum(runs):
    steps, outcomes = map(np.array, zip(*runs, strict=True))
    undecided, total, expected = 1.0, 0.0, {}
    for time in sorted({step for step, outcome in runs if outcome != "censored"}):
        at_risk = sum(step >= time for step in steps)
        entered, skipped = (runs.count((time, name)) / at_risk for name in ("entered", "skipped"))
        expected[time] = total = total + undecided * entered
        undecided *= 1 - entered - skipped
    assert dict(zip(*cumulative_incidence(steps, outcomes), strict=True)) == pytest.approx(expected)


def test_incidence_with_no_skips_is_the_textbook_kaplan_meier_curve():
    """The treated arm of Freireich's 1963 remission trial."""
    ended, censored = (
        [6, 6, 6, 7, 10, 13, 16, 22, 23],
        [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35],
    )
    outcomes = np.repeat(["entered", "censored"], [len(ended), len(censored)])
    _, shares = cumulative_incidence(np.array(ended + censored), outcomes)
    np.testing.assert_allclose(
        1 - shares, [0.857, 0.807, 0.753, 0.69, 0.627, 0.538, 0.448], atol=1e-3
    )
    row = entries(ended + censored, outcomes)
    assert (row["median"], row["median_of_entered"]) == (23, 10)
    assert np.isnan(row["upper_quartile"])


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=12))
def test_quartiles_of_complete_data_are_the_usual_ones(steps):
    found = entries(steps, "entered")[["lower_quartile", "median", "upper_quartile"]]
    usual = np.quantile(steps, [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
    assert found.tolist() == usual.tolist()


def test_censoring_biases_the_papers_median_and_not_ours():
    random = np.random.default_rng(0)
    times, ends = random.exponential(1000, 20_000), random.uniform(0, 2000, 20_000)
    row = entries(np.minimum(times, ends), np.where(times < ends, "entered", "censored"))
    assert row["median"] == pytest.approx(1000 * np.log(2), rel=0.04)
    assert row["median_of_entered"] < 0.6 * row["median"]


def test_a_phase_that_most_runs_skip_has_no_median():
    row = entries([10, 20, 20, 30], ["skipped", "skipped", "skipped", "entered"])
    assert row[["runs", *OUTCOMES, "lower_quartile"]].tolist() == [4, 1, 3, 0, 30]
    assert np.isnan(row["median"])


def regression_data(seeds, noise, end=np.inf, alphas=(0.47, 0.68)):
    index = pd.MultiIndex.from_product([alphas, [0.9, 0.95, 0.975, 0.99], range(seeds)])
    data = index.to_frame(index=False, name=["alpha", "gamma", "seed"])
    times = PAPER[0] + PAPER[1] * data["alpha"] + PAPER[2] / (1 - data["gamma"])
    times += np.random.default_rng(0).normal(0, noise, len(data))
    return data.assign(step=times.clip(upper=end), outcome=np.where(times < end, *OUTCOMES[::2]))


def test_exact_data_gives_back_the_papers_equation():
    table = fits.fit_entries(regression_data(2, noise=0))[0].set_index("fit")
    np.testing.assert_allclose(
        table.loc[[fits.LEAST_SQUARES, fits.MEDIANS], fits.TERMS], [PAPER] * 2
    )
    assert table["r_squared"][fits.LEAST_SQUARES] == pytest.approx(1)


def test_with_one_alpha_least_squares_is_scipys_line():
    data = regression_data(6, noise=80, alphas=[0.4])
    fit, _, censored = (row for _, row in fits.fit_entries(data)[0].iterrows())
    line = stats.linregress(1 / (1 - data["gamma"]), data["step"])
    assert "alpha" not in fit
    names = ["intercept", "intercept_stderr", "effective_horizon", "effective_horizon_stderr"]
    expected = [line.intercept, line.intercept_stderr, line.slope, line.stderr]
    assert fit[names].tolist() == pytest.approx(expected)
    assert fit["r_squared"] == pytest.approx(line.rvalue**2)
    # With nothing censored, maximum likelihood differs only in dividing by n, not n − 2.
    scaled = np.multiply(expected, [1, (22 / 24) ** 0.5] * 2)
    assert censored[names].tolist() == pytest.approx(scaled, rel=1e-4)


def test_the_censored_fit_finds_the_truth_where_least_squares_is_biased():
    table = fits.fit_entries(regression_data(100, noise=200, end=1500))[0].set_index("fit")
    errors = (table[fits.TERMS] - PAPER) / table[[f"{t}_stderr" for t in fits.TERMS]].to_numpy()
    assert errors.loc[fits.CENSORED_FIT].abs().max() < 3
    assert errors["effective_horizon"][fits.LEAST_SQUARES] < -5


def test_the_censored_fit_is_scipys_censored_normal():
    y = np.random.default_rng(0).normal(900, 150, 40).clip(max=1000)
    censored = y == 1000
    fit = fits.censored_normal(np.ones((40, 1)), y, censored)
    expected = stats.norm.fit(stats.CensoredData.right_censored(y, censored))
    assert (*fit.coefficients, fit.sigma) == pytest.approx(expected, rel=1e-4)

    def cost(point):
        normal = stats.norm(*point)
        return -normal.logpdf(y[~censored]).sum() - normal.logsf(y[censored]).sum()

    hessian = optimize.approx_fprime(
        expected, lambda p: optimize.approx_fprime(p, cost, 0.01), 0.01
    )
    assert fit.stderrs[0] == pytest.approx(np.linalg.inv(hessian)[0, 0] ** 0.5, rel=1e-2)


@pytest.mark.parametrize("rows", [slice(0, 0), slice(0, 5), slice(4, 6)])
def test_too_few_conditions_or_runs_give_no_fit(rows):
    assert fits.fit_entries(regression_data(5, noise=50)[rows])[0].empty


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    """Seed k's LLCs are 1 + k/10 times `LLCS`. Seed 3 escapes once, and seed 4 stops in 2b."""
    path = tmp_path_factory.mktemp("seeds")
    for seed in range(4):
        llcs = {step: llc * (1 + seed / 10) for step, llc in LLCS.items()}
        verdicts = ["ok"] * 5 + ["escapes" if seed == 3 else "ok"]
        add_estimates(write_run(path / str(seed), seed=seed), llcs, {"verdict": verdicts})
    add_estimates(write_run(path / "4", last=60, seed=4), {20: 31.0})
    return load(path)


def test_seeds_and_chains_vary_apart_and_verdicts_are_counted(seeds):
    means = phase_statistics.phase_means(seeds.estimates)
    last = phase_statistics.seed_statistics(means, seeds.transitions).iloc[-1]
    values = 510 * np.array([1, 1.1, 1.2, 1.3])
    expected = {"llc": values.mean(), "seed_sd": stats.tstd(values), "chain_stderr": 2}
    expected |= {"seed_stderr": stats.sem(values), "llc_if_ok": values[:3].mean(), "change": 23}
    expected |= {"runs": 4, "estimates": 8, "not_ok": 1, "censored": 1, "skipped": 0}
    assert last[list(expected)].to_dict() == pytest.approx(expected)


def test_dense_estimates_count_at_the_tertiles_and_lost_ones_are_counted(tmp_path):
    folder = write_run(tmp_path, {"1": 10, "3": 81})
    llcs = {0: 1.0, 10: 99.0, 20: 3.0, 40: 5.0, 80: 99.0, 90: np.nan, 100: 7.0}
    add_estimates(folder, llcs, {"verdict": ["ok"] * 5 + ["diverged", "noise"]})
    means = phase_statistics.phase_means(load(tmp_path).estimates)
    found = means[["phase", "llc", "not_ok", "verdict"]].to_numpy().tolist()
    assert found == [["1", 4, 0, "ok"], ["3", 7, 2, "diverged"]]


def test_the_test_of_linearity_is_a_t_test_over_seeds(seeds):
    differences = phase_statistics.slope_differences(phase_statistics.phase_means(seeds.estimates))
    d = ((105 - 31) / (0.3 - 0.5) - (510 - 105) / (0 - 0.3)) * np.array([1, 1.1, 1.2, 1.3])
    np.testing.assert_allclose(differences["d"], [*d, np.nan])
    (test,) = phase_statistics.linearity_tests(differences, seeds.transitions).to_dict("records")
    assert (test["runs"], test["left_out"], test["not_ok"]) == (4, 1, 1)
    assert test["p"] == pytest.approx(2 * stats.t.sf(d.mean() / stats.sem(d), df=3))
    assert (test["low"], test["high"]) == pytest.approx(
        stats.t.interval(0.95, 3, d.mean(), stats.sem(d))
    )
    assert test["p_if_ok"] == pytest.approx(stats.ttest_1samp(d[:3], 0).pvalue)


def test_an_llc_that_is_linear_in_the_regret_has_no_slope_difference(tmp_path):
    add_estimates(write_run(tmp_path), {20: 100.0, 50: 300.0, 90: 600.0})
    means = phase_statistics.phase_means(load(tmp_path).estimates)
    assert phase_statistics.slope_differences(means)["d"].item() == pytest.approx(0, abs=1e-9)


def test_sensitivity_counts_checkpoints_between_entries(seeds):
    table = sensitivity_table(seeds).set_index("delta")
    expected = {"runs": 5, "complete": 4, "updates_1_to_2b": 30, "updates_2b_to_3": 40}
    expected |= {"checkpoints_1_to_2b": 3, "checkpoints_2b_to_3": 4, "median_entry_3": 80}
    assert table.loc[0.12, list(expected)].to_dict() == expected
    assert table["complete"][0.11] == 0
    assert table.loc[0.11, ["updates_1_to_2b", "median_entry_1"]].isna().all()


def test_a_fall_in_the_weight_norm_is_found(tmp_path):
    write_run(tmp_path / "rising")
    folder = write_run(tmp_path / "dipping", seed=1)
    metrics = folder.metrics()
    metrics.loc[50, "weight_norm"] = metrics["weight_norm"][40] - 0.5
    metrics.to_csv(folder.metrics_file, index=False)
    assert norm_growth(load(tmp_path)).iloc[0, 1:].tolist() == pytest.approx([2, 1, 0.5])
