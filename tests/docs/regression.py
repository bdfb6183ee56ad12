"""The tables of docs/results/regression.md."""

import math

import numpy as np

from tests.docs.reference import by_contender, epsilon_name, read, table

DEVELOP = ["abalone", "airfoil", "bike", "california", "cpu_act", "insurance"]
TUNED = [f"`tuned`, {epsilon_name(epsilon)}" for epsilon in (math.inf, 5, 2, 0.5)]
MODELS = ["`moe`", "`boosting`", "`catboost`", *TUNED, "`linear`"]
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


def _number(value, form):
    return format(value, form).replace("-", "−").rstrip(".")


def over_boosting():
    means = _means("test_loss")
    logs = np.log(means.div(means["`boosting`"], axis=0))
    parts = logs, logs.loc[DEVELOP], logs.drop(DEVELOP), logs.drop("yacht")
    rows = [
        [name, *(f"{math.exp(part[name].mean()):.2f}" for part in parts)]
        for name in MODELS
        if name != "`boosting`"
    ]
    return table(
        ["RMSE over boosting's", "All 14", "6 of development", "8 others", "All but yacht"], rows
    )


def by_table():
    coverage = _means("test_coverage")["`moe`"]
    rows = [
        [name, *(_number(x, ",.0f" if x > 1000 else "#.3g") for x in each), f"{coverage[name]:.1%}"]
        for name, each in _means("test_loss")[MODELS].iterrows()
    ]
    return table(["Test RMSE", *MODELS, "Coverage of `moe`"], rows)


def usual_splits():
    def with_error(values, digits):
        return f"{_number(values.mean(), f'.{digits}f')} ± {values.sem():.{digits}f}"

    rows = []
    for name, splits in read("regression", "published.csv").groupby("dataset"):
        digits = max(2, 1 - math.floor(math.log10(splits.rmse.mean()) - 0.3))
        rmse, nll = (_number(each, ".2f") for each in PUBLISHED[name])
        ours = with_error(splits.rmse, digits), f"{splits.boosting_rmse.mean():.{digits}f}"
        rows.append(
            [name, *ours, rmse, with_error(splits.nll, 2), nll, f"{splits.coverage.mean():.1%}"]
        )
    return table(
        ["", "RMSE", "boosting's", "best published", "NLL", "best published", "Coverage"], rows
    )
