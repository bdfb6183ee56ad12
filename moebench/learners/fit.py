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

from moebench.data.dataset import take_rows
from moebench.data.preprocessing import Preprocessor
from moebench.learners.predictor import Predictor
from moebench.settings.learner import LearnerSettings


@dataclass(frozen=True)
class TrainingData:
    table: Any  # a data frame, an array or a CSR matrix
    labels: np.ndarray  # int64 from 0, or a regression's float64 targets
    preprocessor: Preprocessor  # not yet fitted
    positions: np.ndarray  # where the user finds each row
    caveats: Sequence[str] = ()  # why the rows may not be independent draws
    repeats: str = "unknown"  # the value of dataset.repeats
    groups: np.ndarray | None = None  # each row's; any further split keeps a group whole
    are_groups_named: bool = False  # by dataset.group; otherwise they are only equal rows
    chosen: np.ndarray | None = None  # the table's rows that are meant, if not all are

    @property
    def raw(self) -> Any:
        return self.table if self.chosen is None else take_rows(self.table, self.chosen)

    def rows(self, some: np.ndarray) -> Any:
        """Like `raw`, these are taken when asked for, so that no copy outlives its use."""
        return take_rows(self.table, self.in_table(some))

    def in_table(self, some: np.ndarray) -> np.ndarray:
        return some if self.chosen is None else self.chosen[some]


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
        """Offers a sample of the test rows for a learning curve."""

    @abstractmethod
    def finish(self) -> Predictor:
        """The rest of the fit, once an engine has done its part."""
