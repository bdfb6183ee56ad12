"""Why the paper's Heart cells at ε = 2 and 4 are out of reach on the Heart data.

An ε-LDP gate has R_S ≥ e^−ε · min_i R_S(w_i). In a set of rows that no hyperplane separates, every
expert has a margin of at most 0 on some row, which costs it at least 1/2.
"""

import math
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from moebench.data.load import load_dataset
from moebench.settings.data import DataSettings
from tests.data.samples import train_and_test


def disjoint_inseparable_sets(signed_rows):
    """By Gordan's theorem, rows are inseparable iff a convex combination of the y·x is zero."""
    remaining, sets = np.arange(len(signed_rows)), []
    while True:
        equations = np.vstack([signed_rows[remaining].T, np.ones(len(remaining))])
        found = linprog(np.zeros(len(remaining)), A_eq=equations, b_eq=np.eye(len(equations))[-1])
        if found.status != 0:
            return sets
        sets.append(remaining[found.x > 0])
        remaining = remaining[found.x <= 0]


def signed_training_rows(source, seed):
    data = load_dataset(DataSettings(source=source))
    train, _ = train_and_test(data, seed)
    raw = data.rows(train)
    return data.preprocessor().fit(raw).transform(raw).astype(float) * (
        2 * data.labels[train, None] - 1
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_ldp_mixture_reaches_the_published_train_loss(seed):
    rows = signed_training_rows("heart", seed)
    sets = disjoint_inseparable_sets(rows)
    for chosen in sets:  # the other side of the theorem: no w gives every row a margin of 1
        ones = np.ones(len(chosen))
        assert linprog(np.zeros(13), -rows[chosen], -ones, bounds=(None, None)).status == 2
    assert len(sets) >= 5
    published = pd.read_csv(files("moebench.report.statistics") / "published.csv", comment="#")
    published = published.query("dataset == 'heart'").set_index("epsilon").train_mean
    for epsilon in (2, 4):
        assert math.exp(-epsilon) * len(sets) / 2 / len(rows) > published[epsilon]


def test_with_the_label_among_the_features_the_obstacle_is_gone():
    assert disjoint_inseparable_sets(signed_training_rows("heart_label_leak", 0)) == []
