"""Every public feature: cold, warm, and at ten times the usual size. It prints a Markdown table."""

import tempfile

from benchmarks.calls import CALLS
from benchmarks.timing import python_output


def main():
    print("| Call; what the size counts | Size | Empty cache | First call | Repeat | 10 x size |")
    print("|---|---|---|---|---|---|")
    for label, (size, _) in CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            seconds = [
                float(line)
                for factors in (["1"], ["1", "1", "10"])
                for line in python_output(["-m", "benchmarks.calls", label, *factors], cache)
            ]
        print(f"| {label} | {size:,} |", *(f"{value:.2g} |" for value in seconds), flush=True)
