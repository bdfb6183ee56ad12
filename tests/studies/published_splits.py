"""`moe` and default boosting on the splits that the literature on regression densities uses.

    python -m tests.studies.published_splits FOLDER > published.csv

Each file in FOLDER is a table with its target last. The splits are those of Hernández-Lobato and
Adams (arXiv:1502.05336), which ignore repeated rows.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

from moebench import LDPMixtureRegressor

COLUMNS = "dataset,rows,split,rmse,nll,coverage,boosting_rmse"


def usual_splits(rows):
    random = np.random.RandomState(1)
    for _ in range(5 if rows > 40_000 else 20):
        yield np.split(random.permutation(rows), [round(0.9 * rows)])


def scores(X, y, train, test, seed, **settings):
    ours = LDPMixtureRegressor(repeats="ignore", random_state=seed, **settings)
    rival = HistGradientBoostingRegressor(random_state=seed)
    with threadpool_limits(1):
        errors = [
            root_mean_squared_error(y[test], each.fit(X[train], y[train]).predict(X[test]))
            for each in (ours, rival)
        ]
    low, high = ours.predict_interval(X[test]).T
    coverage = np.mean((low <= y[test]) & (y[test] <= high))
    return errors[0], -ours.log_density(X[test], y[test]).mean(), coverage, errors[1]


if __name__ == "__main__":
    print(COLUMNS)
    for path in sorted(Path(sys.argv[1]).iterdir()):
        table = pd.read_csv(path).to_numpy(float)
        for split, parts in enumerate(usual_splits(len(table))):
            found = (f"{each:.6g}" for each in scores(table[:, :-1], table[:, -1], *parts, split))
            print(path.name.split(".")[0], len(table), split, *found, sep=",", flush=True)
