"""Reading outputs/reference, and setting its figures as the docs do."""

import functools
import math
from pathlib import Path

import pandas as pd

REFERENCE = Path(__file__).parents[2] / "outputs/reference"


@functools.cache
def read(folder, name="runs.csv"):
    return pd.read_csv(REFERENCE / folder / name)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "|".join(["", *(f" {c} " if c != "---" else c for c in line), ""]) for line in lines
    )


def epsilon_name(epsilon):
    return "No LDP" if math.isinf(epsilon) else f"ε = {epsilon:g}"


def by_contender(runs, column):
    """Each table's mean, with a column for each contender."""
    names = [
        f"`{run.model}`" + (f", {epsilon_name(run.epsilon)}" if run.epsilon > 0 else "")
        for run in runs.itertuples()
    ]
    return runs.assign(name=names).pivot_table(column, "dataset", "name")
