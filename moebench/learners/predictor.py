"""The one interface of all fitted models."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from moebench.evaluation.densities import Density
from moebench.tasks.base import Scores, Task


@dataclass(kw_only=True, eq=False)
class Predictor(ABC):
    certificate: dict[str, Any] = field(default_factory=dict)  # bounds, and whether they are strict
    training_scores: Scores = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)  # further columns of runs.csv
    details: dict[str, Any] = field(default_factory=dict)  # for the figures

    @property
    @abstractmethod
    def task(self) -> Task:
        """As it was fitted."""

    @property
    def answer_error(self) -> float:
        """By how much a probability that it computes may be off. Bounds add it to a loss."""
        return 0.0

    @property
    def has_two_probabilities(self) -> bool:
        """Whether its answers cannot be read from its `label_probabilities`."""
        return False

    @abstractmethod
    def answers(self, raw: Any) -> np.ndarray:
        """The law of its answer on each row, in the task's form."""

    @abstractmethod
    def label_probabilities(self, raw: Any) -> np.ndarray:
        """What its `predict_proba` gives, which may be less sure than its answers are."""

    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        return self.task.scores(answers, labels)

    def density(self, raw: Any) -> Density | None:
        """That of a regression's targets on these rows, if it has one."""
        return None

    def expert_lines(self, raw: Any) -> dict[str, Any]:
        """The means and the weights of a regression's experts on these rows, if it has a gate."""
        return {}

    @abstractmethod
    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        """A fitted scikit-learn estimator of raw rows, whose classes are numbered from 0.

        `estimator_of` makes one of a mixture's predictor.
        """
