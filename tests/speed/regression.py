"""One core, whole fits of a regression: `moe` against boosting, and at ten times the rows."""

import multiprocessing
import resource
import time

from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from moebench import LDPMixtureRegressor

ROWS = 45_000


def measured(rows, is_ours):
    """Seconds, and the MB by which the fit raises the process's peak."""
    x, y = make_friedman1(rows, noise=1, random_state=0)
    kind = LDPMixtureRegressor if is_ours else HistGradientBoostingRegressor
    with threadpool_limits(1):
        kind(**{"epochs" if is_ours else "max_iter": 1}).fit(x[:500], y[:500])
        before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
        kind(random_state=0).fit(x, y)
    seconds = time.perf_counter() - started
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


if __name__ == "__main__":
    print(f"{'rows':>8} {'moe, s':>8} {'boosting, s':>12} {'ratio':>6} {'moe, MB':>8}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for rows in (ROWS, 10 * ROWS):
            (ours, memory), (theirs, _) = (pool.apply(measured, (rows, x)) for x in (True, False))
            print(f"{rows:8,} {ours:8.1f} {theirs:12.2f} {ours / theirs:6.1f} {memory:8.0f}")
