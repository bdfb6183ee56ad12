"""`save_predictions=true`: a run's rows, their parts and what the model says of them.

A rival without `predict_proba` has its answers as probabilities of 0 or 1. Its `roc_auc` and the
like cannot be checked from those, since they read its `decision_function`, which is not saved.
"""

import numpy as np

from moebench.learners.predictor import Predictor
from moebench.report.text import csv_text
from moebench.sweep.plan import Run


def predictions_file(run: Run, predictor: Predictor) -> bytes:
    data, split = run.data, run.rows()
    parts = split._asdict()
    rows = np.concatenate(list(parts.values()))
    names = np.repeat(list(parts), [len(some) for some in parts.values()])
    order = np.argsort(rows)
    rows, names = rows[order], names[order]
    raw, labels = data.rows(rows), run.labels(split)[rows]
    columns = {"row": data.source_rows[rows], "part": names}
    if data.is_regression:
        columns |= {"label": labels, "prediction": predictor.task.predict(predictor.answers(raw))}
        if density := predictor.density(raw):
            columns["low"], columns["high"] = density.intervals().T
            columns["log_density"] = density.at(labels)[0]
    else:
        columns["label"] = np.array(data.classes)[labels]
        columns |= _by_class("p", data.classes, predictor.label_probabilities(raw))
        if predictor.has_two_probabilities:
            columns |= _by_class("answer", data.classes, predictor.answers(raw))
    return csv_text(
        list(columns), zip(*(c.tolist() for c in columns.values()), strict=True)
    ).encode()


def _by_class(prefix: str, classes: tuple[str, ...], table: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_{name}": column for name, column in zip(classes, table.T, strict=True)}
