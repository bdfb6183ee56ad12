"""Fitting a rival on arrays, as a run does."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from moebench.data.preprocessing import Preprocessor
from moebench.learners.fit import TrainingData
from moebench.learners.kinds import prepare
from moebench.settings.learner import LearnerSettings
from moebench.settings.presets import preset

_GIVEN = []


def given():
    return clone(_GIVEN[-1])


def fitted(estimator, X, y, groups=None, named=False, weights=None, classes=None, arguments=()):
    """`estimator` is scikit-learn's, or the name of a preset. A regression has `classes=0`."""
    values = {"model.name": "rival", "model.kind": "estimator", "train.class_weight": weights}
    if isinstance(estimator, str):
        values = preset(estimator) | {"train.class_weight": weights}
        values["model.estimator"] = values["model.estimator"] | dict(arguments)
    else:
        _GIVEN[:] = [estimator]
        values["model.estimator"] = f"{__name__}.given"
    classes = int(y.max()) + 1 if classes is None else classes
    learner = LearnerSettings.parse(values, not classes).for_data(classes, ())
    frame = table(X)
    template = Preprocessor.for_table(frame, "none")
    rows = np.arange(len(y))
    data = TrainingData(frame, y, template, rows, groups=groups, are_groups_named=named)
    return prepare(learner, data, 0).finish()


def table(X):
    return pd.DataFrame(X, dtype=float).add_prefix("x")


def blobs(sizes, apart=3.0, seed=0):
    """So many rows of each class, in float32 as a rival gets them."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), 3)) + apart * np.eye(3)[y]
    return X.astype(np.float32), y
