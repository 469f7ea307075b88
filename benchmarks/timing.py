"""Timers and the report format."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import xarray as xr


def best_times(*calls: Callable[[], object], rounds: int = 15, budget: float = 0.02) -> list[float]:
    """The best seconds a call of each function. They take turns, so that drift hits all alike."""
    counts = []
    for call in calls:
        call()
        counts.append(max(1, int(budget / timeit.timeit(call, number=1))))
    times = [
        [
            timeit.timeit(call, number=count) / count
            for call, count in zip(calls, counts, strict=True)
        ]
        for _ in range(rounds)
    ]
    return list(np.min(times, axis=0))


def gradient_call(model: pm.Model, mode: str | None = None) -> Callable[[], object]:
    """The logp and gradient that NUTS evaluates, at a point near the model's start."""
    function = model.logp_dlogp_function(ravel_inputs=True, mode=mode)
    function.set_extra_values({})
    start = np.concatenate([np.ravel(value) for value in model.initial_point().values()])
    return partial(function, start + np.random.default_rng(0).uniform(-1, 1, start.size))


def python_output(arguments: list[str], cache: str | None = None) -> list[str]:
    """What a new Python process prints, with its compiled code in ``cache`` if that is given."""
    flags = (
        {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache} if cache else {}
    )
    environment = os.environ | flags | {"MPLBACKEND": "Agg"}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stdout.split()


def fresh_process(code: str, *, cold_cache: bool = False) -> float:
    """Run code that prints a number, in a new process and, if asked, with no compiled code cached."""
    with tempfile.TemporaryDirectory() as cache:
        return float(python_output(["-c", code], cache if cold_cache else None)[-1])


def report(
    label: str,
    value: float,
    unit: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Print a figure beside its target, if it has one."""
    verdict = ""
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    print(f"{label:<68}{value:>9.3g} {unit:<3} {verdict}", flush=True)


def min_ess(draws: np.ndarray) -> float:
    """The smallest bulk effective sample size among draws of shape (chain, draw, quantity)."""
    return float(az.ess(xr.Dataset({"x": (("chain", "draw", "quantity"), draws)}))["x"].min())


def timed(call: Callable[[], object]) -> tuple[object, float]:
    """The result of a call, and its seconds."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def run_nutpie(compiled, *, draws: int = 1000, chains: int = 4, seed: int = 1, **options):
    """The posterior and the seconds of a run on one core, with tuning but without compilation."""
    trace, seconds = timed(
        lambda: nutpie.sample(
            compiled,
            draws=draws,
            chains=chains,
            cores=1,
            seed=seed,
            progress_bar=False,
            save_warmup=False,
            **options,
        )
    )
    return trace.posterior, seconds
