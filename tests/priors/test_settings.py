"""The priors under threads, single precision and no C compiler."""

from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from pytensor.compile.mode import Mode
from scipy import stats

import pymc_pcprior as pcp
from pymc_pcprior._distribution.family import compiled
from tests.helpers import assert_close, assert_follows, draws_of, evaluate, sample
from tests.priors.families import FAMILIES


def test_threads_share_a_frozen_prior():
    prior, levels = pcp.PCSkewShape.frozen(2), np.random.default_rng(0).random((60, 2000))
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda q: prior.cdf(prior.ppf(q)), levels)), levels, 1e-10)


def test_first_calls_at_once_leave_pytensor_alone():
    def flags():
        return pytensor.config.mode, pytensor.config.cxx

    compiled.cache_clear()
    before, modes = flags(), set()
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(lambda f=f: f.frozen(2).median()) for f in list(FAMILIES.values())[:6]]
        while not all(job.done() for job in jobs):
            modes.add(pytensor.config.mode)
            wait(jobs, timeout=0.002)
    assert np.isfinite([job.result() for job in jobs]).all()
    assert (flags(), modes) == (before, {before[0]})


@pytest.fixture
def single_precision():
    compiled.cache_clear()
    with pytensor.config.change_flags(floatX="float32"):
        yield
    compiled.cache_clear()


@pytest.mark.parametrize("name", FAMILIES)
def test_single_precision_agrees_with_double(name, request):
    family, places = FAMILIES[name], [-1.5, 0.0, 0.25, 1.5]

    def results():
        with pm.Model() as model:
            family.prior("x", family.theta, shape=4, **family.options)
        [value], prior = model.value_vars, family.frozen(family.theta)
        assert value.dtype == pytensor.config.floatX
        logp = model.logp(sum=False)[0]
        return [
            *evaluate(lambda: [logp, pt.grad(logp.sum(), value)], {value: places}),
            evaluate(lambda: support_point(model["x"])),
            prior.ppf([0.01, 0.3, 0.5, 0.99]),
        ]

    expected = results()
    request.getfixturevalue("single_precision")
    # A lower cap bends the samplers' scale, so the same place is then a slightly different value.
    assert_close(results(), expected, 2e-2 if family.law.capped else 1e-4)


def test_single_precision_gives_student_t_no_false_mode(single_precision):
    y = np.random.default_rng(0).normal(size=2000)
    with pm.Model():
        pm.StudentT("y", nu=pcp.PCStudentDF("nu"), observed=y)
        draws = draws_of(sample(600, tune=300, chains=4, nuts_sampler="pymc"), "nu")
    nu = np.geomspace(10, 1e6, 500)
    log_likelihood = stats.t.logpdf(y[:, None], nu).sum(0)
    mass = np.exp(log_likelihood - log_likelihood.max()) * pcp.PCStudentDF.frozen().pdf(nu) * nu
    assert_follows(draws, lambda x: np.interp(x, nu, mass.cumsum() / mass.sum()), 0.2)


@pytest.mark.filterwarnings("ignore:Loop fusion failed")
@pytest.mark.parametrize("name", ["concentration_0", "concentration_inf"])
def test_no_c_compiler(name):
    # Python cannot run an elementwise step of over 32 operands, as sums and their gradients can be.
    family = FAMILIES[name]
    with pytensor.config.change_flags(cxx=""), pm.Model() as model, np.errstate(all="ignore"):
        family.prior("x", family.theta, **family.options)
        point, outputs = {model.value_vars[0].name: 0.5}, [model.logp(), model.dlogp()]
        for actual, expected in zip(
            model.compile_fn(outputs, mode=Mode("py", "fast_run"))(point),
            evaluate(lambda: outputs, {model.value_vars[0]: 0.5}),
            strict=True,
        ):
            assert_close(actual, expected, 1e-10)
