"""What a regression's record has beside its columns. See `moebench.results.record`."""

from typing import Any

import numpy as np
import pandas as pd

from moebench.data.dataset import Dataset
from moebench.data.splits import SplitRows
from moebench.evaluation import pictures
from moebench.evaluation.unseen_rows import moments
from moebench.learners.predictor import Predictor
from moebench.tasks.regression import Regression


def regression_details(
    data: Dataset,
    rows: SplitRows,
    task: Regression,
    predictor: Predictor,
    answers: dict[str, np.ndarray],
) -> dict[str, Any]:
    """`answers` has those of any test rows and validation rows."""
    true = data.labels[rows.test]
    details: dict[str, Any] = {}
    if len(true):
        details["predicted"] = pictures.scatter(true=true, mean=task.predict(answers["test"]))
    if len(rows.val):
        details["validation"] = moments(task, answers["val"], data.labels[rows.val])
    if len(true) and (density := predictor.density(data.rows(rows.test))):
        details["calibration"] = pictures.calibration(density.at(true)[1])
    features = data.features
    if isinstance(features, pd.DataFrame) and list(features.dtypes) == [np.float64]:
        details |= _along_the_feature(
            features.iloc[rows.train, 0], data.labels[rows.train], predictor
        )
    return details


def _along_the_feature(
    column: pd.Series, labels: np.ndarray, predictor: Predictor
) -> dict[str, Any]:
    is_known = column.notna().to_numpy()
    if column.nunique() < 2:
        return {}
    points = np.linspace(column.min(), column.max(), pictures.GRID)
    grid = pd.DataFrame({column.name: points})
    lines = {
        "data": pictures.scatter(x=column.to_numpy()[is_known], y=labels[is_known]),
        "x": pictures.listed(points),
        "mean": pictures.listed(predictor.task.predict(predictor.answers(grid))),
    }
    if density := predictor.density(grid):
        lines["low"], lines["high"] = map(pictures.listed, density.intervals().T)
    return {"lines": lines | predictor.expert_lines(grid)}
