"""Probit regression on 20 million rows of Parquet, by two workers with 2 GB each."""

import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

from benchmarks.timing import report, timed
from pymc_pcprior import probit

SLOPES = np.linspace(-0.5, 0.5, 20)


def _write(number, folder, rows):
    rng = np.random.default_rng(number)
    X = rng.standard_normal((rows, SLOPES.size))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X @ SLOPES + rng.standard_normal(rows) > 0)
    frame.to_parquet(Path(folder) / f"{number:03}.parquet", use_dictionary=False)


def _usage():
    """This process's CPU seconds, and its peak memory in GB (on Linux)."""
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(files=80, rows=250_000):
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **loopback) as cluster,
        Client(cluster) as client,
    ):
        client.gather(client.map(_write, range(files), folder=folder, rows=rows))
        before, own = client.run(_usage), psutil.Process().memory_info().rss / 2**30
        frame = dd.read_parquet(folder)
        post, seconds = timed(lambda: probit.fit("y ~ .", frame, method="ep", progressbar=False))
        after = client.run(_usage)
    assert after.keys() == before.keys(), "A worker was restarted."
    sweeps = post.diagnostics["iterations"]
    report(f"{files * rows:,} x 20 from Parquet, {sweeps} sweeps: elapsed", seconds, "s")
    report("  the workers' CPU time", sum(after[k][0] - before[k][0] for k in after), "s")
    report("  a worker's peak memory", max(usage[1] for usage in after.values()), "GB", at_most=2)
    report(f"  the caller's peak memory, from {own:.2f} GB", _usage()[1], "GB")
    errors = (post.mean[1:] - SLOPES) / post.sd[1:]
    report("  the slopes' largest error", np.abs(errors).max(), "sds", at_most=4)
