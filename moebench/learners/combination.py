"""Any models, combined by Q-aggregation on rows that none of them saw."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from moebench.aggregation.q import q_aggregate
from moebench.core.strictness import strictness
from moebench.learners.fit import Fit, TrainingData
from moebench.learners.predictor import Predictor
from moebench.learners.shares import divided
from moebench.settings.learner import LearnerSettings
from moebench.tasks.base import Scores, Task
from moebench.tasks.regression import Regression


class CombinationFit(Fit):
    def __init__(
        self,
        learner: LearnerSettings,
        data: TrainingData,
        seed: int,
        prepare: Callable[[LearnerSettings, TrainingData, int], Fit],
    ) -> None:
        super().__init__(learner, data, seed)
        drawn = divided(learner, len(data.labels), data.groups, seed)
        fitting, _, self.weighing = map(np.sort, drawn)
        self.task = learner.task.fitted_to(data.labels[fitting])
        self.members = [prepare(each, _part(data, fitting), seed) for each in learner.members]

    @property
    def parts(self) -> list[Fit]:
        return self.members

    def finish(self) -> "Combination":
        data, task, members = self.data, self.task, [fit.finish() for fit in self.members]
        started, raw = time.perf_counter(), data.rows(self.weighing)
        pairs = (
            task.as_regression(_forecast(each, raw), data.labels[self.weighing]) for each in members
        )
        votes, truths = zip(*pairs, strict=True)
        weights = q_aggregate(np.stack(votes, axis=1), truths[0], bound=1.0).weights
        self.seconds = sum(fit.seconds for fit in self.members) + time.perf_counter() - started

        # Nothing of a member's certificate carries over: only the bounds on unseen rows apply.
        found = Combination(task, members, weights, certificate=strictness(data.caveats))
        found.training_scores = found.scores(found.answers(data.raw), data.labels)
        names = self.learner.model.members
        found.details["member_weights"] = dict(zip(names, weights.tolist(), strict=True))
        return found


def _part(data: TrainingData, rows: np.ndarray) -> TrainingData:
    groups = None if data.groups is None else np.unique(data.groups[rows], return_inverse=True)[1]
    return replace(
        data,
        chosen=data.in_table(rows),
        labels=data.labels[rows],
        preprocessor=copy.deepcopy(data.preprocessor),  # each member fits its own
        positions=data.positions[rows],
        groups=groups,
    )


def _forecast(member: Predictor, raw: Any) -> np.ndarray:
    """Its probabilities, or its mean answer within the range, in the form of `answers`."""
    if isinstance(task := member.task, Regression):
        return task.clipped(task.decide(member.answers(raw)))
    return member.label_probabilities(raw)


@dataclass(eq=False)
class Combination(Predictor):
    """It averages its members and draws nothing, so its loss is its error, and it has no ε."""

    fitted_task: Task
    members: list[Predictor]
    weights: np.ndarray

    @property
    def task(self) -> Task:
        return self.fitted_task

    def answers(self, raw: Any) -> np.ndarray:
        return self.task.decide(self._average(raw))

    def label_probabilities(self, raw: Any) -> np.ndarray:
        return self._average(raw)

    def scores(self, answers: np.ndarray, labels: np.ndarray) -> Scores:
        scores = self.task.scores(answers, labels)
        scores.pop("squared_loss", None)  # of certain answers, it would pass for the weighed one
        return scores

    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        return (_Regressor if self.task.is_regression else _Classifier)(self)

    def _average(self, raw: Any) -> np.ndarray:
        pairs = zip(self.weights, self.members, strict=True)
        return self.task.tidy(np.sum([w * _forecast(each, raw) for w, each in pairs if w > 0], 0))


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):
    """What a metric gets."""

    combination: Combination

    def predict(self, X: Any) -> np.ndarray:
        return self.combination.task.predict(self.combination.answers(X))


class _Regressor(RegressorMixin, _Estimator):
    pass


class _Classifier(ClassifierMixin, _Estimator):
    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.combination.task.classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.combination.label_probabilities(X)
