import numpy as np
import pytest

import pymc_pcprior as pcp
from tests.effects.oracles import lattice
from tests.priors.families import scaled_icar_cov


def test_large_map_matches_the_full_spectrum():
    W, phi = lattice(4, 100), np.array([1e-7, 1e-3, 0.3, 0.99])
    terms = np.outer(phi, np.linalg.eigvalsh(scaled_icar_cov(W.toarray())) - 1)
    prior = pcp.PCSpatialMixing.frozen(W=W)
    np.testing.assert_allclose(
        prior.distance(phi), np.sqrt((terms - np.log1p(terms)).sum(1)), rtol=1e-8
    )
    assert prior.sf(0.5) == pytest.approx(1 / 3)
