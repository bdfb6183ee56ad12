"""The one way in which every model is fitted.

    fit = prepare(learner, training_data, seed)
    train_together([fit], choice)    # only for mixtures; a rival trains as it finishes
    predictor = fit.finish()

The middle step stands apart so that an engine can train the jobs of many fits at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from moebench.data.preprocessing import Preprocessor
from moebench.learners.predictor import Predictor
from moebench.settings.learner import LearnerSettings


@dataclass(frozen=True)
class TrainingData:
    raw: Any  # a data frame, an array or a CSR matrix
    labels: np.ndarray  # int64 from 0, or a regression's float64 targets
    preprocessor: Preprocessor  # not yet fitted
    positions: np.ndarray  # where the user finds each row
    caveats: Sequence[str] = ()  # why the rows may not be independent draws
    repeats: str = "unknown"  # the value of dataset.repeats
    groups: np.ndarray | None = None  # each row's; any further split keeps a group whole
    are_groups_named: bool = False  # by dataset.group; otherwise they are only equal rows


class Fit(ABC):
    """One fit under way."""

    def __init__(self, learner: LearnerSettings, data: TrainingData, seed: int) -> None:
        self.learner, self.data, self.seed = learner, data, seed
        self.seconds = 0.0  # of training so far

    @property
    def parts(self) -> list["Fit"]:
        """The fits that are trained for it: itself, unless it combines others."""
        return [self]

    def track_curve(self, raw: Any, labels: np.ndarray) -> None:  # noqa: B027
        """Offers test rows for a learning curve."""

    @abstractmethod
    def finish(self) -> Predictor:
        """The rest of the fit, once an engine has done its part."""
