"""The one interface of all models.

    fit = learner.prepare(training_data, seed)
    train_together([fit], choice)    # nothing to do for a rival, which has no jobs
    predictor = fit.finish()

The middle step stands apart so that an engine can train the jobs of many fits at once. Planning
needs the learners but no fit, so they import torch only once they fit.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from moebench.core.components import Component
from moebench.core.errors import UserError
from moebench.core.images import Image
from moebench.data.extent import Extent
from moebench.data.preprocessing import Preprocessor
from moebench.engines.base import Job, Training
from moebench.learners.pilot import Pilots
from moebench.settings.limits import Limits
from moebench.settings.model import CHECKS, DEFAULTS, ModelSettings
from moebench.settings.train import TrainSettings

Scores = dict[str, float]  # by the name of their columns, after `train_` or `test_`


@dataclass(frozen=True)
class TrainingData:
    raw: Any  # a data frame, an array or a CSR matrix
    labels: np.ndarray  # int64, from 0
    preprocessor: Preprocessor  # not yet fitted
    positions: np.ndarray  # where the user finds each row
    caveats: Sequence[str] = ()  # why the rows may not be independent draws
    repeats: str = "unknown"  # the user's word on repeated rows
    groups: np.ndarray | None = None  # each row's; any further split keeps a group whole
    are_groups_named: bool = False  # by dataset.group; otherwise they are only equal rows


@dataclass(frozen=True)
class Learner(ABC):
    """Checked settings, and the way to fit by them."""

    model: ModelSettings
    train: TrainSettings
    epsilon: float  # 0 where it does not apply
    delta: float
    # Of the data, which no setting decides:
    classes: int = 2
    image: Image = ()

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """From flat settings."""
        keys = cls.keys(values)
        checked = {key: CHECKS[key](key, values.get(key, DEFAULTS[key])) for key in keys}

        def section(prefix: str) -> dict[str, Any]:
            return {k.removeprefix(prefix): v for k, v in checked.items() if k.startswith(prefix)}

        model, recipe = ModelSettings(**section("model.")), TrainSettings(**section("train."))
        return cls(model, recipe, checked.get("epsilon", 0.0), checked["bounds.delta"])

    @classmethod
    def keys(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        """The keys that apply, given the settings."""
        return "model.name", "model.kind", "model.version", "bounds.delta"

    def settings(self) -> dict[str, Any]:
        """The checked value of each key that applies."""
        flat = {"epsilon": self.epsilon, "bounds.delta": self.delta}
        flat |= {f"model.{key}": value for key, value in vars(self.model).items()}
        flat |= {f"train.{key}": value for key, value in vars(self.train).items()}
        keys = self.keys(flat)
        return {key: value for key, value in flat.items() if key in keys}

    def values(self) -> dict[str, Any]:
        """What a run's id and a saved model hold. `parse` takes it back."""
        return {key: _plain(value) for key, value in self.settings().items()}

    def columns(self) -> dict[str, Any]:
        """The settings as reports show them, with a key for each argument of a component."""
        columns: dict[str, Any] = {}
        for key, value in self.settings().items():
            if key not in ("model.name", "model.kind", "model.member_kind"):
                columns |= value.columns() if isinstance(value, Component) else {key: _plain(value)}
        return columns

    @property
    def components(self) -> list[Component]:
        return [value for value in self.settings().values() if isinstance(value, Component)]

    @property
    def training(self) -> Training | None:
        """What an engine has to train; None if there is nothing."""
        return None

    def notes(self) -> list[str]:
        """What the user should know beforehand about how these settings are met."""
        return []

    def for_data(self, classes: int, image: Image) -> Self:
        return replace(self, classes=classes, image=image)

    def check(self, rows: int, extent: Extent, limits: Limits) -> None:
        """Raises if it cannot be fitted on so many rows of this extent."""
        limits.check("classes", self.classes, f"There are {self.classes:,} classes")
        weights = self.train.class_weight
        if isinstance(weights, tuple) and len(weights) != self.classes:
            raise UserError(
                f"train.class_weight has {len(weights)} weights, but there are {self.classes} "
                "classes. Give one for each, or use balanced."
            )

    def without_training(self) -> Self:
        """The same components, ready as soon as they are built."""
        return replace(self, train=replace(self.train, epochs=0, dropout=0.0))

    @abstractmethod
    def seconds(self, rows: int, extent: Extent, engine: str) -> float:
        """A rough estimate of a fit's time on one core."""

    @abstractmethod
    def prepare(self, data: TrainingData, seed: int) -> "Fit": ...


class Fit(ABC):
    """One fit under way."""

    jobs: Sequence[Job] = ()
    seconds = 0.0  # of training so far
    checkpoints: Collection[int] = ()  # the epochs after which `at_checkpoint` wants to be called

    def track_curve(self, raw: Any, labels: np.ndarray, seconds: float) -> None:  # noqa: B027
        """Offers test rows for a learning curve, and the time that training is likely to take."""

    def at_checkpoint(self, epoch: int) -> None:  # noqa: B027
        """Called at a checkpoint, when the jobs' models are up to date."""

    def pilots(self) -> Pilots:
        """The runs that choose what the jobs are trained by."""
        raise NotImplementedError

    def use_recipe(self, recipe: TrainSettings) -> None:
        """Takes note of their choice."""
        raise NotImplementedError

    @abstractmethod
    def finish(self) -> "Predictor":
        """The rest of the fit, once the jobs are trained."""


@dataclass(kw_only=True, eq=False)
class Predictor(ABC):
    certificate: dict[str, Any] = field(default_factory=dict)  # bounds, and whether they are strict
    training_scores: Scores = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)  # further columns of runs.csv
    details: dict[str, Any] = field(default_factory=dict)  # for the figures

    @property
    def loss_error(self) -> float:
        """By how much a chance that it computes may be off. Bounds add it to a loss."""
        return 0.0

    @abstractmethod
    def probabilities(self, raw: Any) -> np.ndarray:
        """The chance of each answer, [rows, classes]."""

    def beliefs(self, raw: Any) -> np.ndarray:
        """What its `predict_proba` gives, which may be less sure than its answers are."""
        return self.probabilities(raw)

    def routing(self, raw: Any, labels: np.ndarray) -> dict[str, Any] | None:
        """What its experts do on these rows, if it has a gate."""
        return None

    @abstractmethod
    def scores(self, raw: Any, labels: np.ndarray) -> Scores: ...

    @abstractmethod
    def as_estimator(self, classifier_of: Callable[[Any], Any]) -> Any:
        """A fitted scikit-learn classifier of raw rows, whose classes are numbered from 0.

        `classifier_of` makes one of a mixture's predictor.
        """


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return value.value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return "inf" if value == math.inf else value
