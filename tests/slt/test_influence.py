"""In ridge regression the posterior is Gaussian, so derivatives can be taken of closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import slt

N, D, NBETA, LOCALIZATION, RIDGE = 12, 3, 20.0, 4.0, 0.1
RNG = np.random.default_rng(0)
X, QUERY_X = RNG.normal(size=(N, D)), RNG.normal(size=(4, D))
Y, QUERY_Y = (x.sum(axis=1) + RNG.normal(size=len(x)) for x in (X, QUERY_X))
FIT = np.linalg.solve(X.T @ X / N + RIDGE * np.eye(D), X.T @ Y / N)


def losses(w, batch):
    return (batch[0] @ w - batch[1]) ** 2 / 2 + RIDGE * w @ w / 2


def mean_loss(w, batch):
    return jnp.mean(losses(w, batch))


def posterior_means(weights, x, y):
    """Each example's expected loss, when the training examples have these weights."""
    hessian = (X.T * weights) @ X / N + weights.mean() * RIDGE * np.eye(D)
    covariance = np.linalg.inv(NBETA * hessian + LOCALIZATION * np.eye(D))
    mean = covariance @ (NBETA * X.T @ (weights * Y) / N + LOCALIZATION * FIT)
    spread = np.einsum("id,de,ie->i", x, covariance, x) + RIDGE * np.trace(covariance)
    return losses(mean, (x, y)) + spread / 2


def llc(weights):
    return NBETA * weights @ (posterior_means(weights, X, Y) - losses(FIT, (X, Y))) / N


def slopes(function):
    return np.array([(function(1 + h) - function(1 - h)) / 2e-5 for h in 1e-5 * np.eye(N)]).T


def assert_agrees(found, stderr, expected, share):
    assert np.linalg.norm(found - expected) < share * np.linalg.norm(expected)
    assert 0.3 < np.sqrt(np.mean(((found - expected) / stderr) ** 2)) < 2.5


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("loss", "sampler", "queries", "options"),
    [
        (losses, slt.CorrectedLangevin(NBETA, LOCALIZATION), None, {"steps": 10_000}),
        (
            mean_loss,
            slt.SGLD(NBETA, LOCALIZATION, 5e-4),
            (QUERY_X, QUERY_Y),
            {"steps": 200_000, "batch_size": 16, "observe_every": 20},
        ),
    ],
)
def test_ridge_regression_has_its_closed_forms(loss, sampler, queries, options):
    data = X, Y
    found = slt.influence(
        loss, FIT, sampler, data=data, queries=queries, chains=8, burn_in=1000, **options
    )
    assert (found.llc.verdict, found.llc.llc) == ("ok", pytest.approx(llc(np.ones(N)), rel=0.05))
    expected = slopes(lambda weights: posterior_means(weights, *queries or data))
    assert_agrees(found.matrix, found.stderr, expected, share=0.05)
    assert_agrees(*found.susceptibility[:2], slopes(llc), share=0.25)
