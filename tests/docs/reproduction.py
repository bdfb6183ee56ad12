"""The figures of docs/results/reproduction.md."""

import math

from tests.docs.reference import PAPERS_SETS, data_name, epsilon_name, read, table

EPSILONS = [math.inf, 0.5, 2, 4, 5, 10]


def _comparison(folder="table1"):
    return read(folder, "comparison.csv").set_index(["dataset", "epsilon", "risk"]).sort_index()


def tally():
    agrees = _comparison().groupby("risk").agrees.sum()
    return f"{agrees['test']} of the 36 test losses and {agrees['train']} of the 36 train losses"


def losses():
    def text(cell):
        both = f"{cell['mean']:.4f} ({cell.published_mean:.4f})"
        return both if cell.agrees else f"*{both}*"

    cells = _comparison()
    rows = [
        [data_name(name), *(text(cells.loc[name, epsilon, "test"]) for epsilon in EPSILONS)]
        for name in PAPERS_SETS
    ]
    return table(["Ours (published)", *map(epsilon_name, EPSILONS)], rows)


def _private():
    return read("table1").query("epsilon < inf")


def most_effective_experts():
    return f"{math.ceil(_private().effective_experts.max() * 100) / 100:.2f}"


def most_observed_epsilon():
    return f"{math.ceil(_private().epsilon_observed.max() * 100) / 100:.2f}"


def label_leak():
    cells = _comparison("label_leak").xs("test", level="risk").query("epsilon != 0.5")
    assert cells.agrees.all(), "the page says that they agree"
    return f"{cells['mean'].min():.4f} to {cells['mean'].max():.4f}"


def ads_both_ways():
    means = read("repeats").pivot_table("test_loss", "dataset.repeats", "model")
    means = means[["paper", "tuned", "boosting", "forest"]]
    rows = [[f"`{way}`", *(f"{loss:.4f}" for loss in means.loc[way])] for way in means.index[::-1]]
    return table(["`dataset.repeats`", *(f"`{model}`" for model in means)], rows)
