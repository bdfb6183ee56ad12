"""The one interface of all engines."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.sparse import csr_array

from moebench.engines.recipe import Recipe
from moebench.model.architecture import Architecture

if TYPE_CHECKING:
    from moebench.model.mixture import Mixture

# Held while work is queued on a GPU. Capturing a graph fails if another thread uses the device
# meanwhile, and Triton compiles during a kernel's first launch.
CUDA_LOCK = threading.RLock()


@dataclass(frozen=True)
class Training:
    """What decides which engines can train a job."""

    architecture: Architecture
    recipe: Recipe


@dataclass
class Job:
    """One model to train in place, and its rows."""

    model: "Mixture"
    rows: csr_array  # float32, in canonical form, with no stored zeros
    labels: np.ndarray  # ±1
    seed: int  # decides the order of examples

    def class_weights(self, recipe: Recipe) -> tuple[float, float]:
        """Of a negative and of a positive row. Their mean over the rows is 1."""
        positive = float((self.labels > 0).mean())
        if recipe.class_weight is None or positive in (0, 1):
            return 1.0, 1.0
        if recipe.class_weight == "balanced":
            return 0.5 / (1 - positive), 0.5 / positive
        first, second = recipe.class_weight
        mean = first * (1 - positive) + second * positive
        return first / mean, second / mean

    def label_over_norm(self) -> np.ndarray:
        """y/‖x‖ for each row in float32, with 0 for a row of zeros."""
        rows = self.rows

        def lengths(dtype: type) -> np.ndarray:
            squares = np.square(rows.data, dtype=dtype)
            return np.sqrt(csr_array((squares, rows.indices, rows.indptr), rows.shape).sum(axis=1))

        with np.errstate(over="ignore"):
            norms = lengths(np.float32)
        is_extreme = (np.diff(rows.indptr) > 0) & ((norms < 1e-15) | (norms > 1e15))
        if is_extreme.any():  # their squares leave float32
            norms[is_extreme] = lengths(np.float64)[is_extreme]
        return np.divide(self.labels, norms, out=np.zeros_like(norms), where=norms > 0)


class Engine(ABC):
    """The training of some jobs that share a recipe and a gate's class."""

    name: ClassVar[str]

    def __init__(self, jobs: Sequence[Job], recipe: Recipe, device: str) -> None:
        self.jobs, self.recipe, self.device = jobs, recipe, device

    @staticmethod
    def refusal(training: Training, device: str) -> str | None:
        """Why this engine cannot train such a model; None if it can."""
        return None

    @staticmethod
    @abstractmethod
    def stack_key(job: Job) -> object:
        """Jobs with equal keys may be given to one instance."""

    @abstractmethod
    def run_epochs(self, first: int, stop: int) -> None:
        """Train, and return once the work is done. How epochs are grouped changes no bit."""

    @abstractmethod
    def write_back(self) -> None:
        """Copy the present weights into the jobs' models."""


Choice = tuple[type[Engine], str]  # and its device
Trainer = Callable[[Sequence[Job], Recipe], object]  # `loop.train`, once its engine is chosen
