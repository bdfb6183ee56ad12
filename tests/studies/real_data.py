"""The five aggregation procedures on real data.

    python -m tests.studies.real_data regressors FOLDER    FOLDER holds abalone.arff and kin8nm.arff
    python -m tests.studies.real_data mixtures

A run holds out a quarter of the rows for testing and a quarter of the rest for the weights.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import moebench
from moebench.aggregation.q import q_aggregate
from moebench.aggregation.rivals import RIVALS, rival_weights
from moebench.core.errors import UserError
from moebench.data.load import load_dataset
from moebench.data.readers.reading import read_table
from moebench.report.statistics.significance import corrected_t_test
from moebench.settings.data import DataSettings

EPSILONS = (0.5, 2, 4, 5, 10, math.inf)
# Each target is mapped from [0, this] to [−1, 1], so that b = 1 throughout.
CEILINGS = {"abalone": 30, "kin8nm": 1.5}


def regression_sets(folder):
    for name, ceiling in CEILINGS.items():
        frame = read_table(folder / f"{name}.arff").frame
        features = pd.get_dummies(frame.iloc[:, :-1], dtype=float)
        yield name, features, 2 * frame.iloc[:, -1].to_numpy() / ceiling - 1


def regressor_predictions(features, y, seed, others):
    for regressor in (
        Ridge(),
        make_pipeline(PolynomialFeatures(2), Ridge()),
        KNeighborsRegressor(10),
        SVR(),
        DecisionTreeRegressor(min_samples_leaf=20, random_state=seed),
        ExtraTreesRegressor(50, min_samples_leaf=3, random_state=seed),
        HistGradientBoostingRegressor(random_state=seed),
    ):
        yield (
            make_pipeline(StandardScaler(), regressor).fit(features, y).predict(others).clip(-1, 1)
        )


def classification_sets():
    for name in ("heart", "breast_cancer"):
        dataset = load_dataset(DataSettings(source=name))
        yield name, dataset.features, 2.0 * dataset.labels - 1


def mixture_predictions(features, y, seed, others):
    for epsilon in EPSILONS:
        mixture = moebench.LDPMixtureClassifier(epsilon=epsilon, preset="tuned", random_state=seed)
        yield 2 * mixture.fit(features, y).answer_proba(others)[:, 1] - 1


def one_run(features, y, predict, seed):
    """Each procedure's squared loss on the test rows, the rows that it weighed on, the margin."""
    order = np.random.default_rng(seed).permutation(len(y))
    test, rest = np.split(order, [math.ceil(len(y) / 4)])
    weighing, fitting = np.split(rest, [round(len(rest) / 4)])
    predictions = np.column_stack(list(predict(features.iloc[fitting], y[fitting], seed, features)))
    held_out = predictions[weighing], y[weighing]
    result = q_aggregate(*held_out, bound=1)
    weights = {name: rival_weights(name, *held_out, bound=1) for name in RIVALS}
    weights["q"] = result.weights
    losses = {name: np.mean((predictions[test] @ w - y[test]) ** 2) for name, w in weights.items()}
    return losses, len(weighing), result.expected_margin


def compare(sets, predict, runs):
    for name, features, y in sets:
        losses, rows, margins = zip(
            *(one_run(features, y, predict, s) for s in range(runs)), strict=True
        )
        table = pd.DataFrame(losses)
        for procedure, column in table.items():
            gaps = list(column - table.q)
            yield {
                "dataset": name,
                "procedure": procedure,
                "runs": runs,
                "weighing_rows": rows[0],
                "test_loss_mean": column.mean(),
                "test_loss_std": column.std(),
                "minus_q_mean": (column - table.q).mean(),
                "minus_q_p_value": corrected_t_test(gaps, 1 / 3).p_value if runs > 1 else None,
                "expected_margin": max(margins) if procedure == "q" else None,
            }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", choices=("regressors", "mixtures"))
    parser.add_argument("folder", nargs="?", type=Path, help="holds abalone.arff and kin8nm.arff")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("outputs/reference/aggregation"))
    options = parser.parse_args(argv)
    if options.models == "mixtures":
        sets, predict = classification_sets(), mixture_predictions
    elif options.folder is None:
        parser.error("regressors needs the folder that holds abalone.arff and kin8nm.arff")
    else:
        sets, predict = regression_sets(options.folder), regressor_predictions
    try:
        table = pd.DataFrame(compare(list(sets), predict, options.runs))
    except UserError as error:
        parser.error(str(error))
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / f"{options.models}.csv", index=False, float_format="%.6g")
    print(table.to_string(index=False, float_format="{:.4g}".format, na_rep=""))


if __name__ == "__main__":
    main()
