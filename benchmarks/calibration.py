"""Simulation-based calibration at full length."""

from benchmarks.timing import report
from tests.calibration import STUDIES, smallest_p_value


def main():
    for study in STUDIES:
        levels = study(1000)
        report(
            f"{study.__name__}: smallest p-value of {levels.shape[1]}", smallest_p_value(levels), ""
        )
