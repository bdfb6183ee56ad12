"""scikit-learn's models as rivals. Each is deterministic, so its loss is its 0-1 error."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier

from moebench.core.errors import UserError

Predict = Callable[[csr_array], np.ndarray]
_MOST_DENSE_CELLS = 10**9
_FOLDS = 3


def fit_baseline(kind: str, rows: csr_array, labels: np.ndarray, seed: int) -> Predict:
    """Returns the fitted model's chance of answering +1, which is 0 or 1."""
    rarest = min(np.count_nonzero(labels > 0), np.count_nonzero(labels < 0))
    if rarest == 0:
        model = DummyClassifier()
    elif kind == "logistic":
        model = LogisticRegression(max_iter=1000)
        if rarest >= _FOLDS:
            grid = {"C": np.logspace(-2, 2, 5)}
            model = GridSearchCV(model, grid, cv=_FOLDS, scoring="neg_log_loss")
    elif kind == "boosting":
        model = HistGradientBoostingClassifier(random_state=seed)
    else:
        model = MLPClassifier(hidden_layer_sizes=(64, 64), random_state=seed)
    # The epoch limits are part of the settings. Not a `catch_warnings`, which threads would race.
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    model.fit(_rows_for(kind, rows), labels)
    return lambda rows: (model.predict(_rows_for(kind, rows)) > 0).astype(float)


def _rows_for(kind: str, rows: csr_array) -> np.ndarray | csr_array:
    if kind != "boosting":
        return rows
    if rows.shape[0] * rows.shape[1] > _MOST_DENSE_CELLS:
        raise UserError(
            f"model=boosting needs dense rows, and {rows.shape[0]:,} × {rows.shape[1]:,} cells are "
            "too many. Use model=logistic or model=mlp."
        )
    return rows.toarray()
