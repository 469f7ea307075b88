import numpy as np
import pytest

import pymc_pcprior as pcp
from tests.calibration import DEGREES, STUDIES, smallest_p_value


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.slow
def test_true_values_fall_uniformly_in_their_posteriors(study):
    assert smallest_p_value(study(80)) > 1e-3


@pytest.mark.slow
def test_default_prior_on_nu_covers_heavy_tails_and_raises_few_false_alarms():
    rng, priors = np.random.default_rng(1), [DEGREES, pcp.PCStudentDF.frozen(standardized=True)]

    def fits(samples):
        return [
            [fit.with_prior(prior) for prior in priors] for fit in map(pcp.fit_student_t, samples)
        ]

    levels = [[fit.nu.cdf(3) for fit in row] for row in fits(rng.standard_t(3, (60, 100)))]
    assert np.all(np.mean(np.abs(np.array(levels) - 0.5) < 0.475, axis=0) > 0.78)
    alarms = [
        [fit.log_bf01 < -np.log(3) for fit in row] for row in fits(rng.normal(size=(30, 100)))
    ]
    assert np.all(np.mean(alarms, axis=0) < 0.2)
