"""Appendix C's model of the update at which phase 2b begins: c₁ + c₂·α + c₃ / (1 − γ)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from citc_jax.analysis.stats.survival import ENTERED

TERMS = ["intercept", "alpha", "effective_horizon"]
LEAST_SQUARES, MEDIANS, CENSORED_FIT = "least squares", "least squares on medians", "censored"


class Fit(NamedTuple):
    coefficients: np.ndarray
    stderrs: np.ndarray
    sigma: float  # the standard deviation about the fit


def fit_entries(data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each fit to these entered or censored runs, and each fit's prediction for each.

    A term that the entered runs cannot tell from earlier ones (α, if they have just one) is left
    out. Both frames are empty if no slope can be fitted.
    """
    design = pd.DataFrame(
        dict(zip(TERMS, [1.0, data["alpha"], 1 / (1 - data["gamma"])], strict=True))
    )
    entered, steps = (data["outcome"] == ENTERED).to_numpy(), data["step"].to_numpy(float)
    terms: list[str] = []
    for term in TERMS:
        if entered.any() and np.linalg.matrix_rank(design[entered][[*terms, term]]) > len(terms):
            terms.append(term)
    if not 1 < len(terms) < entered.sum():
        return pd.DataFrame(), pd.DataFrame()

    x = design[terms].to_numpy()
    medians = design[entered].assign(step=steps[entered]).groupby(TERMS, as_index=False).median()
    fits = {
        LEAST_SQUARES: least_squares(x[entered], steps[entered]),
        MEDIANS: least_squares(medians[terms].to_numpy(), medians["step"].to_numpy()),
        CENSORED_FIT: censored_normal(x, steps, ~entered),
    }
    predictions = pd.DataFrame({name: x @ fit[0] for name, fit in fits.items()}, data.index)
    rows = []
    for name, fit in fits.items():
        observed, predicted = steps[entered], predictions[name].to_numpy()[entered]
        with np.errstate(divide="ignore", invalid="ignore"):
            r_squared = 1 - np.mean((observed - predicted) ** 2) / observed.var()
            worst = np.abs(observed / predicted - 1).max()
        row = {"fit": name, "entered": entered.sum(), "censored": (~entered).sum()}
        for term, value, error in zip(terms, fit.coefficients, fit.stderrs, strict=True):
            row |= {term: value, f"{term}_stderr": error}
        rows.append(row | {"sigma": fit.sigma, "r_squared": r_squared, "worst_error": worst})
    return pd.DataFrame(rows), predictions


def least_squares(x: np.ndarray, y: np.ndarray) -> Fit:
    """Ordinary least squares on the columns of `x`. An exactly determined fit has no errors."""
    coefficients = np.linalg.lstsq(x, y)[0]
    spare = len(y) - x.shape[1]
    sigma = float(np.sqrt(np.sum((y - x @ coefficients) ** 2) / spare)) if spare else np.nan
    return Fit(coefficients, sigma * np.linalg.norm(np.linalg.pinv(x), axis=1), sigma)


def censored_normal(x: np.ndarray, y: np.ndarray, censored: np.ndarray) -> Fit:
    """Maximum likelihood when each censored `y` is only a lower bound (a Tobit model).

    In Olsen's parameters θ = (β, 1) / σ the likelihood is concave. It is all NaN where it has no
    maximum, as when the points lie exactly on a plane.
    """
    start = least_squares(x[~censored], y[~censored])
    unit = start.sigma + 1e-3 * y.max()  # Columns and residuals near 1 condition the search.
    sizes, count = np.abs(x).max(axis=0), np.sum(~censored)
    rows = np.column_stack([-x / sizes, (y - x @ start.coefficients) / unit])  # z = rows @ θ
    last = np.eye(rows.shape[1])[-1]

    def derivatives(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The negative log likelihood, its gradient and its Hessian."""
        z, precision = rows @ theta, max(theta[-1], 1e-100)
        log_tail = scipy.stats.norm.logsf(z)
        hazard = np.exp(scipy.stats.norm.logpdf(z) - log_tail)
        value = np.where(censored, -log_tail, z**2 / 2).sum() - count * np.log(precision)
        gradient = rows.T @ np.where(censored, hazard, z) - count / precision * last
        hessian = rows.T * np.where(censored, hazard * (hazard - z), 1) @ rows
        return value, gradient, hessian + np.diag(count / precision**2 * last)

    found = scipy.optimize.minimize(
        lambda theta: derivatives(theta)[:2],
        last,
        jac=True,
        hess=lambda theta: derivatives(theta)[2],
        method="trust-exact",
    )
    shift, precision = found.x[:-1], found.x[-1]
    if not found.success or precision > 1e3:
        return Fit(np.full_like(shift, np.nan), np.full_like(shift, np.nan), np.nan)
    sigma = unit / precision
    jacobian = np.column_stack([np.eye(len(shift)), -shift / precision]) * (sigma / sizes)[:, None]
    covariance = jacobian @ np.linalg.solve(found.hess, jacobian.T)
    return Fit(start.coefficients + sigma * shift / sizes, np.sqrt(np.diag(covariance)), sigma)
