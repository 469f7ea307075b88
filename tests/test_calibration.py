import pytest

from tests.calibration import STUDIES, smallest_p_value


@pytest.mark.parametrize("study", STUDIES)
def test_true_values_fall_uniformly_in_their_posteriors(study):
    assert smallest_p_value(study(80)) > 1e-3
