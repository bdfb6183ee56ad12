"""The figures of docs/results/regression.md."""

import math

import numpy as np

from tests.docs.reference import by_contender, mean_ranks, number, read, table

DEVELOP = ["abalone", "airfoil", "bike", "california", "cpu_act", "insurance"]
# The least RMSE and NLL in Table 1 of Matsubara, arXiv:2405.09536.
PUBLISHED = {
    "concrete": (4.15, 2.83),
    "energy": (0.42, 0.53),
    "kin8nm": (0.07, -1.24),
    "naval": (0.00, -5.87),
    "power": (3.19, 2.60),
    "protein": (3.85, 2.63),
    "wine_red": (0.61, 0.89),
    "yacht": (0.48, 0.16),
}


def _means(column):
    return by_contender(read("regression"), column).loc[[*DEVELOP, *PUBLISHED]]


def ratios(without=()):
    """Geometric means over the tables, of each contender's RMSE over boosting's."""
    means = _means("test_loss").drop(list(without))
    return np.exp(np.log(means.div(means["`boosting`"], axis=0)).mean())


def over_boosting():
    parts = ratios(), ratios(PUBLISHED), ratios(DEVELOP), ratios(["yacht"])
    rows = [
        [name, rank, *(f"{part[name]:.2f}" for part in parts)]
        for name, rank in mean_ranks("regression").items()
    ]
    return table(
        ["", "Mean rank", "All 14", "The first six", "The other eight", "All but yacht"], rows
    )


def coverage():
    shares = _means("test_coverage")["`moe`"]
    return f"{shares.min():.1%} to {shares.max():.1%}"


def usual_splits():
    def with_error(values, digits):
        return f"{number(values.mean(), f'.{digits}f')} ± {values.sem():.{digits}f}"

    rows = []
    for name, splits in read("regression", "published.csv").groupby("dataset"):
        digits = max(2, 1 - math.floor(math.log10(splits.rmse.mean()) - 0.3))
        rmse, nll = (number(each, ".2f") for each in PUBLISHED[name])
        ours = with_error(splits.rmse, digits), f"{splits.boosting_rmse.mean():.{digits}f}"
        rows.append(
            [name, *ours, rmse, with_error(splits.nll, 2), nll, f"{splits.coverage.mean():.1%}"]
        )
    return table(
        ["", "RMSE", "boosting's", "best published", "NLL", "best published", "Coverage"], rows
    )
