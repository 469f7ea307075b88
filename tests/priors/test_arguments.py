from inspect import signature

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError

import pymc_pcprior as pcp
from tests.helpers import PYTHON, assert_close, evaluate


@pytest.mark.parametrize("form", ["dist", "frozen"])
@pytest.mark.parametrize(
    ("prior", "arguments", "message"),
    [
        (pcp.PCSkewShape, {"theta": 0}, r"theta must lie in \(0, inf\)"),
        (pcp.PCSkewShape, {"theta": [1, -1]}, r"theta must lie in \(0, inf\)"),
        (pcp.PCSkewShape, {"theta": np.nan}, r"theta must lie in \(0, inf\)"),
        (pcp.PCSkewShape, {"theta": 1, "threshold": 2, "tail_prob": 0.1}, "not both"),
        (pcp.PCSkewShape, {"threshold": 2}, "give both"),
        (pcp.PCSkewShape, {"threshold": 5, "tail_prob": 0.5}, r"tail_prob must lie in \(0, 0.1075"),
        (pcp.PCSkewShape, {"threshold": 0, "tail_prob": 0.1}, "threshold .* the base value 0"),
        (pcp.PCStudentDF, {"threshold": 2, "tail_prob": 0.1}, r"threshold must lie in \(2, inf\)"),
        (pcp.PCStudentDF, {"threshold": np.inf, "tail_prob": 0.1}, "threshold must lie in"),
        (pcp.PCStudentDF, {"threshold": 5, "tail_prob": 1}, r"tail_prob must lie in \(0, 1\)"),
        (pcp.PCStudentDF, {"threshold": pt.scalar(), "tail_prob": 0.1}, "threshold .* symbolic"),
    ],
)
def test_bad_arguments_name_the_range_that_works(prior, arguments, message, form):
    with pytest.raises(ValueError, match=message):
        getattr(prior, form)(**arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pcp.PCSkewShape.dist(lam=1), "'lam'. .* theta, threshold, tail_prob, kld"),
        (lambda: pcp.PCSigma.frozen(1, 0.05), "PCSigma: too many positional"),
        (lambda: pcp.JeffreysSkewShape.dist(theta=1), "arguments are approximate"),
        (lambda: pcp.Robit.dist(0.0), "missing .* 'nu'"),
        (lambda: pcp.SkewNormal.dist(centred=True), "'centred'"),
    ],
)
def test_wrong_arguments_list_the_right_ones(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    ("distribution", "names"),
    [
        (pcp.PCSigma, "theta threshold tail_prob"),
        (pcp.PCStudentDF, "theta threshold tail_prob standardized"),
        (pcp.JeffreysSkewShape, "approximate"),
        (pcp.Robit, "eta nu"),
    ],
)
def test_constructors_show_their_arguments(distribution, names):
    assert list(signature(distribution.frozen).parameters) == names.split()
    assert list(signature(distribution.dist).parameters) == [*names.split(), "kwargs"]


def test_a_family_is_a_value():
    plain, other = (pcp.PCStudentDF.frozen(theta).family for theta in (1, 2))
    assert len({plain, other, pcp.PCStudentDF.frozen(standardized=True).family}) == 2
    with pytest.raises(AttributeError):
        plain.standardized = True


def test_draws_are_never_shared_between_parameters():
    prior = pcp.PCSkewShape.frozen(theta=[1, 1])
    assert np.unique(prior.rvs((5, 2), random_state=1)).size == 10
    with pytest.raises(ValueError, match="size"):
        prior.rvs((5, 1))


def test_symbolic_theta_is_checked_when_evaluated():
    theta = pt.scalar()
    with pytest.raises(ParameterValueError, match="theta > 0"):
        pm.logp(pcp.PCSkewShape.dist(theta), 1.0).eval({theta: -1.0}, mode=PYTHON)


def test_theta_may_be_a_list_of_tensors():
    theta = pt.dscalar()
    logp = pm.logp(pcp.PCSkewShape.dist([theta, 2 * theta]), 1.0)
    assert_close(
        evaluate(lambda: logp, {theta: 3.0}), pcp.PCSkewShape.frozen([3, 6]).logpdf(1), 1e-14
    )


def test_defaults():
    assert pcp.PCSkewShape.frozen().theta == 0.5
    for standardized in (False, True):
        assert pcp.PCStudentDF.frozen(standardized=standardized).cdf(3) == pytest.approx(0.1)


@pytest.mark.parametrize("convert", [list, pd.Series, np.float32, np.int8])
def test_containers_and_dtypes_agree(convert):
    expected = pcp.PCStudentDF.frozen([1.0, 2.0]).logpdf([3.0, 100.0])
    theta, x = convert([1, 2]), convert([3, 100])
    assert_close(pcp.PCStudentDF.frozen(theta).logpdf(x), expected, 1e-15)
    assert_close(
        evaluate(lambda: pm.logp(pcp.PCStudentDF.dist(theta), np.asarray(x))), expected, 1e-15
    )


def test_statements_broadcast():
    prior = pcp.PCStudentDF.frozen(threshold=[5, 10], tail_prob=[[0.1], [0.3]])
    assert_close(prior.cdf([5, 10]), [[0.1, 0.1], [0.3, 0.3]], 1e-13)
    assert prior.rvs(random_state=1).shape == (2, 2)


def test_frozen_conveniences():
    prior = pcp.PCSkewShape.frozen(theta=1)
    assert_close(prior.cdf(prior.interval(0.9)), [0.05, 0.95], 1e-12)
    np.testing.assert_array_equal(prior.rvs(5, random_state=1), prior.rvs(5, random_state=1))
    assert np.isscalar(prior.rvs())
    assert np.isnan(prior.logpdf(np.nan))
    assert prior.pdf([]).shape == (0,)
    x, density = prior.plot().lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(0.9, abs=1e-3)
    assert (
        repr(pcp.PCStudentDF.frozen(8, standardized=True))
        == "PCStudentDF(theta=8, standardized=True)"
    )
