import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pymc_pcprior as pcp
from tests.helpers import assert_close
from tests.priors.families import MAP, MAP_COV, scaled_icar_cov


def lattice(rows, columns):
    paths = [sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1) for n in (rows, columns)]
    return sparse.kronsum(*paths)


def test_structure_handles_islands_and_components():
    frame = pd.DataFrame(MAP, list("abcdefgh"), list("abcdefgh"))
    for W in (MAP.astype(bool).tolist(), sparse.coo_matrix(MAP), frame.iloc[:, ::-1]):
        structure = pcp.icar_structure(W)
        assert_close(structure.basis @ structure.basis.T, MAP_COV, 1e-12)
    assert structure.component.tolist() == [0, 0, 0, 1, 2, 2, 2, 2]
    # A path of three has ICAR variances 5/9, 2/9 and 5/9.
    assert structure.scaling[[0, 3]] == pytest.approx([np.cbrt(50) / 9, 1])


def test_large_map_matches_the_full_spectrum():
    W, phi = lattice(4, 100), np.array([1e-7, 1e-3, 0.3, 0.99])
    terms = np.outer(phi, np.linalg.eigvalsh(scaled_icar_cov(W.toarray())) - 1)
    prior = pcp.PCSpatialMixing.frozen(W=W)
    np.testing.assert_allclose(
        prior.distance(phi), np.sqrt((terms - np.log1p(terms)).sum(1)), rtol=1e-8
    )
    assert prior.sf(0.5) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("W", "message"),
    [
        (np.triu(MAP), r"W\[0, 1\] differs"),
        (-MAP, "non-negative"),
        (MAP[:3], "square"),
        (0 * MAP, "no neighbours"),
        (lattice(200, 100), "limit is 12000"),
    ],
)
def test_bad_maps(W, message):
    with pytest.raises(ValueError, match=message):
        pcp.PCSpatialMixing.dist(W=W)
