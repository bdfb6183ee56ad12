"""The one interface of all fitted models."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from moebench.tasks.base import Scores


@dataclass(kw_only=True, eq=False)
class Predictor(ABC):
    certificate: dict[str, Any] = field(default_factory=dict)  # bounds, and whether they are strict
    training_scores: Scores = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)  # further columns of runs.csv
    details: dict[str, Any] = field(default_factory=dict)  # for the figures

    @property
    def answer_error(self) -> float:
        """By how much a probability that it computes may be off. Bounds add it to a loss."""
        return 0.0

    @property
    def has_two_probabilities(self) -> bool:
        """Whether its answers cannot be read from its `label_probabilities`."""
        return False

    @abstractmethod
    def answer_probabilities(self, raw: Any) -> np.ndarray:
        """Of each answer, [rows, classes]."""

    @abstractmethod
    def label_probabilities(self, raw: Any) -> np.ndarray:
        """What its `predict_proba` gives, which may be less sure than its answers are."""

    @abstractmethod
    def scores(self, raw: Any, labels: np.ndarray) -> Scores: ...

    def routing(self, raw: Any, labels: np.ndarray) -> dict[str, Any] | None:
        """What its experts do on these rows, if it has a gate."""
        return None

    @abstractmethod
    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        """A fitted scikit-learn estimator of raw rows, whose classes are numbered from 0.

        `estimator_of` makes one of a mixture's predictor.
        """
