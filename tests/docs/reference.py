"""Reading outputs/reference, and setting its figures as the docs do."""

import functools
import math
from pathlib import Path

import pandas as pd

from moebench.report.names import title

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "outputs/reference"
PAPERS_SETS = ["ads", "breast_cancer", "heart", "mnist_0v8", "mnist_1v7", "mnist_5v6"]
# The tables that played no part in developing `tuned` and `moe`.
UNSEEN = ["bank", "mushroom", "pendigits", "phishing", "splice", "vehicle"]


@functools.cache
def read(folder, name="runs.csv"):
    return pd.read_csv(REFERENCE / folder / name)


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(map(str, cells)) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def number(value, form=".4f"):
    return "" if math.isnan(value) else format(value, form).replace("-", "−")


def data_name(dataset):
    return title("dataset", dataset)


def epsilon_name(epsilon):
    return "No LDP" if math.isinf(epsilon) else f"ε = {epsilon:g}"


def contender(run):
    return f"`{run.model}`" + (f", {epsilon_name(run.epsilon)}" if run.epsilon > 0 else "")


def by_contender(runs, column):
    """Each table's mean, with a column for each contender."""
    names = [contender(run) for run in runs.itertuples()]
    return runs.assign(name=names).pivot_table(column, "dataset", "name")


def mean_ranks(folder, name=contender):
    """By contender, the best first, each with a mark if it is clearly worse than the best."""
    return {
        name(row): f"{row.mean_rank:.2f}" + " (worse)" * (row.verdict == "worse")
        for _, row in read(folder, "ranks.csv").iterrows()
    }
