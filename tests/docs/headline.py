"""The figures of the README and the tutorial."""

import math

from tests.docs import ldp, regression
from tests.docs.reference import epsilon_name, number, read
from tests.docs.reference import table as markdown


def table():
    tuned = [f"`tuned`, {epsilon_name(epsilon)}" for epsilon in (2, 5, math.inf)]
    names = ["`linear`", *tuned, "`moe`", "`boosting`", "`catboost`"]
    losses, ratios = ldp.by_table("test_loss").mean(), regression.ratios()
    rows = [
        ["test loss, 17 tables of classes", *(f"{losses[name]:.3f}" for name in names)],
        ["RMSE over boosting's, 14 regressions", *(f"{ratios[name]:.2f}" for name in names)],
    ]
    return markdown(["", *names], rows)


def moons():
    means = read("moons").groupby("model").mean(numeric_only=True)
    means = means.loc[["paper", "tuned", "moe", "linear"]]
    rows = [
        ["test loss", *(number(loss, ".3f") for loss in means.test_loss)],
        ["effective experts", *(number(experts, ".1f") for experts in means.effective_experts)],
    ]
    return markdown(["", *(f"`{model}`" for model in means.index)], rows)
