"""The one interface of all engines."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from moebench.model.mixture import Mixture
from moebench.settings.learner import LearnerSettings
from moebench.settings.train import TrainSettings
from moebench.tasks.classification import Classification

# Held while work is queued on a GPU. Capturing a graph fails if another thread uses the device
# meanwhile, and Triton compiles during a kernel's first launch.
CUDA_LOCK = threading.RLock()
_ROWS_AT_ONCE = 2**16


@dataclass
class Job:
    """One model to train in place, and its rows."""

    model: Mixture
    rows: csr_array  # float32, in canonical form, with no stored zeros
    labels: np.ndarray  # int64 from 0, or standardised targets in float32
    seed: int  # decides the order of examples
    estimates: np.ndarray | None = None  # for an `ExpertStage`: each row's b or f, in float32

    def class_weights(self, recipe: TrainSettings) -> np.ndarray:
        assert isinstance(self.model.task, Classification)
        return self.model.task.class_weights(self.labels, recipe.class_weight)

    def row_weights(self, recipe: TrainSettings) -> np.ndarray:
        if self.model.task.is_regression:
            return np.ones(len(self.labels))
        return self.class_weights(recipe)[self.labels]

    def label_over_norm(self) -> np.ndarray:
        """1/‖x‖ in float32, negated for the first of two classes, and 0 for a row of zeros."""
        rows = self.rows

        def lengths(dtype: type) -> np.ndarray:
            starts = range(0, rows.shape[0], _ROWS_AT_ONCE)
            blocks = (rows[start : start + _ROWS_AT_ONCE].astype(dtype) for start in starts)
            return np.sqrt(np.concatenate([block.power(2).sum(axis=1) for block in blocks]))

        with np.errstate(over="ignore"):
            norms = lengths(np.float32)
        is_extreme = (np.diff(rows.indptr) > 0) & ((norms < 1e-15) | (norms > 1e15))
        if is_extreme.any():  # their squares leave float32
            norms[is_extreme] = lengths(np.float64)[is_extreme]
        signs = np.where((self.labels == 0) & (self.model.task.classes == 2), -1, 1).astype(
            np.float32
        )
        return np.divide(signs, norms, out=np.zeros_like(norms), where=norms > 0)


class Engine(ABC):
    """The training of some jobs that share a recipe and a gate's class."""

    name: ClassVar[str]
    stacks = True  # whether it may train several runs at once

    def __init__(self, jobs: Sequence[Job], recipe: TrainSettings, device: str) -> None:
        self.jobs, self.recipe, self.device = jobs, recipe, device
        # An engine whose epochs are long says on the way how many, or what part of one, are done.
        self.on_progress: Callable[[float], None] = lambda epochs: None

    @staticmethod
    def refusal(learner: LearnerSettings, device: str) -> str | None:
        """Why this engine cannot train such a model; None if it can."""
        return None

    @staticmethod
    @abstractmethod
    def stack_key(job: Job, recipe: TrainSettings) -> object:
        """Jobs with equal keys may be given to one instance."""

    def prepare(self) -> None:  # noqa: B027
        """What may take long before the first step, and is no training: compiling, say."""

    @abstractmethod
    def run_epochs(self, first: int, stop: int) -> None:
        """Train, and return once the work is done. How epochs are grouped changes no bit."""

    @abstractmethod
    def write_back(self) -> None:
        """Copy the present weights into the jobs' models."""


Choice = tuple[type[Engine], str]  # and its device
