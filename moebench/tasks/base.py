"""The one interface of all tasks.

`answers` is the law of a model's answer on each row, [rows, ...], in the task's own form.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

Scores = dict[str, float]  # by the name of their columns, after `train_` or `test_`


@dataclass(frozen=True)
class Task(ABC):
    classes: int

    @property
    @abstractmethod
    def bounds(self) -> frozenset[str]:
        """The bounds from the training rows that hold for its loss, by their columns."""

    @abstractmethod
    def losses(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's expected loss, in [0, 1]."""

    @abstractmethod
    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        """The mean of `losses` as "loss", the error of `predict` as "error", and any others."""

    @abstractmethod
    def predict(self, answers: np.ndarray) -> np.ndarray:
        """The one best answer for each row."""

    @abstractmethod
    def decide(self, answers: np.ndarray) -> np.ndarray:
        """The answers of a model that always gives that best one. NaN stays NaN."""

    @abstractmethod
    def draw(self, answers: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """An answer for each row, from a draw in [0, 1)."""

    @abstractmethod
    def as_regression(self, answers: np.ndarray, labels: np.ndarray) -> tuple[Any, Any]:
        """Predictions and their targets, flat and in [−1, 1], as Q-aggregation takes them."""

    @abstractmethod
    def baseline_error(self, fitted: np.ndarray, tested: np.ndarray) -> float:
        """The error on the labels `tested` of the constant that is best for those `fitted`."""

    @abstractmethod
    def class_weights(self, labels: np.ndarray, asked: Any) -> np.ndarray:
        """`train.class_weight` as a weight for each class. Their mean over the rows is 1."""

    @abstractmethod
    def caveats(self, fitted: np.ndarray) -> list[str]:
        """Why no bound is strict for a model that was fitted on these labels, if none is."""
