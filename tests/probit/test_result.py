import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import interpolate, special, stats

from pymc_pcprior import probit
from tests.helpers import assert_close
from tests.probit.reference import Weighted, simulate

X, Y = simulate(30, 2)
x = X[:, 1]


def pc_posterior(y):
    """Quadrature over the constant, the scale, and the slope's weight as a multiple of the scale."""
    term = (x - np.median(x)) / np.median(np.abs(x - np.median(x)))
    levels = (np.arange(300) + 0.5) / 300
    # Even steps in the root of the scale resolve both its ends.
    scale, log_step = 25 * levels**2, np.log(50 * levels / 300)
    constant, weight, multiple = (
        np.linspace(-7, 7, 71),
        np.linspace(-25, 25, 1001),
        np.linspace(-6, 6, 241),
    )
    predictors = constant[:, None, None] + weight[:, None] * term
    table = special.log_ndtr((2 * y - 1) * predictors).sum(2)
    slopes = np.outer(scale, multiple)
    log_masses = interpolate.CubicSpline(weight, table, axis=1)(slopes.clip(-25, 25))
    log_masses += (stats.norm(0, 2.5).logpdf(constant) + np.log(0.2))[:, None, None]
    log_masses += (stats.expon(scale=2.5 / np.log(20)).logpdf(scale) + log_step)[:, None]
    log_masses += stats.norm.logpdf(multiple) + np.log(0.05)
    slopes = slopes / np.median(np.abs(x - np.median(x)))
    points = np.broadcast_arrays(
        constant[:, None, None] - slopes * np.median(x), slopes, scale[:, None]
    )
    kept = log_masses > log_masses.max() - 20
    return Weighted(np.column_stack([own[kept] for own in points]), log_masses[kept])


@pytest.mark.parametrize("signal", [0, 1, 5], ids=["none", "some", "separating"])
def test_pc_prior_matches_quadrature(signal):
    y = signal * x + np.cos(7 * np.arange(30)) > 0.2
    truth, fit = pc_posterior(y), probit.fit(x, y, prior_sd="pc", random_seed=1, draws=8000)
    Weighted(truth.points[:, :2], truth.log_weights).check(fit)
    table = fit.summary(0.8)
    assert list(table.index) == ["intercept", "x0", "prior scale"]
    assert [ax.get_xlabel() for ax in fit.plot_prior_posterior()] == ["prior scale"]
    assert_close((table["mean"] - truth.mean) / truth.sd, 0, 0.05)
    assert_close(table["sd"] / truth.sd, 1, 0.05)
    for end, level in [("10%", 0.1), ("90%", 0.9)]:
        # The constant's grid is too coarse for its quantiles.
        assert_close((truth.weights @ (truth.points < table[end].to_numpy()))[1:], level, 0.02)
    posterior = fit.sample(8000).posterior
    slope, scale = posterior["beta"].values[..., 1].ravel(), posterior["scale"].values.ravel()
    cov = np.cov(np.abs(truth.points[:, 1:].T), aweights=truth.weights)
    assert np.corrcoef(np.abs(slope), scale)[0, 1] == pytest.approx(
        cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]), abs=0.08
    )


@pytest.mark.parametrize("prior_sd", [None, "pc"])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
@pytest.mark.parametrize("wide", [False, True])
def test_summaries_survive_extreme_units(factor, prior_sd, wide):
    columns = np.random.default_rng(0).normal(size=(30, 40)) if wide else X[:, 1:]
    plain, moved = (
        probit.fit(unit * columns, Y, prior_sd=prior_sd, method="ep", random_seed=1)
        for unit in (1, factor)
    )
    units = np.r_[1, [factor] * columns.shape[1]]
    assert_close(moved.sd * units, plain.sd, 1e-6)
    assert_close(moved.prior_sensitivity, plain.prior_sensitivity, 1e-6)
    assert_close(moved.predict_proba(factor * columns), plain.predict_proba(columns), 1e-6)
    # With an unknown scale the intervals come from draws, whose basis rounding may change.
    assert_close(
        (np.array(moved.interval()) * units - plain.interval()) / plain.sd,
        0,
        1e-6 if prior_sd is None else 0.3,
    )
    assert "inf" not in str(moved)


FRAME = pd.DataFrame({"x": x}, pd.RangeIndex(100, 130))
CODES = np.arange(30) % 3


@pytest.mark.parametrize(
    ("fit", "y"),
    [
        (lambda **k: probit.fit(FRAME, np.where(Y, "yes", "no"), **k), Y),
        (
            lambda **k: probit.fit_multinomial(
                FRAME, np.array(list("abc"))[CODES], prior_sd="pc", **k
            ),
            CODES,
        ),
        (lambda **k: probit.fit_multivariate(FRAME, {"a": Y, "b": 1 - Y}, 1, **k), np.c_[Y, 1 - Y]),
        (lambda **k: probit.fit_gp(FRAME, Y, pm.gp.cov.ExpQuad(1, 1.0), **k), Y),
        (lambda **k: probit.fit_dynamic(FRAME, Y, W=0.1, P0=1, **k), Y),
    ],
)
def test_every_model_keeps_its_data(fit, y):
    posterior = fit(method="ep")
    observed = posterior.sample(16).observed_data["y"]
    np.testing.assert_array_equal(observed, y)
    np.testing.assert_array_equal(observed[observed.dims[0]], FRAME.index)
    assert_close(posterior.summary()["mean"][: posterior.mean.size], posterior.mean.ravel(), 0)
