"""What a saved model says of a piece of a file, and how well."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from moebench.data.dataset import Features
from moebench.data.new_labels import UNKNOWN
from moebench.learners.mixture_predictor import MixturePredictor, refuse_nan
from moebench.model.float32 import full_float32
from moebench.tasks.base import Scores


@dataclass
class Totals:
    """Sums over the rows that have a label. A regression's errors are squared."""

    rows: int = 0
    unknown: int = 0  # of a class that the model never saw
    sums: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Totals") -> None:
        self.rows, self.unknown = self.rows + other.rows, self.unknown + other.unknown
        self.sums.update(other.sums)

    def scores(self, is_regression: bool) -> Scores:
        means = {name: total / self.rows for name, total in self.sums.items()}
        return means | {name: math.sqrt(means[name]) for name in ("loss", "error") if is_regression}


@full_float32()
def answer(
    predictor: MixturePredictor, raw: Features, labels: np.ndarray
) -> tuple[list[np.ndarray], Totals]:
    """The prediction, then each class's probability or an interval's ends. NaN is no label."""
    task, has_label = predictor.task, ~np.isnan(labels)
    rows, y = predictor.features(raw), labels[has_label]
    sums: dict[str, float] = {}
    if task.is_regression:
        answers = predictor.answers_of(rows)
        columns = [task.predict(answers)]
        if density := predictor.density_of(rows):
            columns += [*refuse_nan(density.intervals()).T]
        if len(y):
            scores = task.scores(answers[has_label], y)
            sums = {name: len(y) * scores[name] ** 2 for name in ("loss", "error")}
        if len(y) and density:
            sums["coverage"] = float(np.sum((columns[1] <= labels) & (labels <= columns[2])))
    else:
        probabilities = predictor.label_probabilities_of(rows)
        columns, y = [task.predict(probabilities), *probabilities.T], y.astype(np.int64)
        if len(y):
            answers = (
                predictor.answers_of(rows[has_label])
                if predictor.has_two_probabilities
                else probabilities[has_label]
            )
            sums = {
                "loss": task.losses(answers, y).sum(),
                "error": np.sum(columns[0][has_label] != y),
            }
    unknown = 0 if task.is_regression else int(np.sum(y == UNKNOWN))
    return columns, Totals(len(y), unknown, Counter(sums))
