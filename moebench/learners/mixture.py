"""One mixture, trained on all the training rows. The other learners of mixtures build on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from moebench.core.strictness import SAW_THE_ROWS
from moebench.data.extent import Extent
from moebench.engines.base import Training
from moebench.learners.base import Learner, TrainingData
from moebench.learners.feasibility import check_feasible, seconds_an_example
from moebench.learners.pilot import pilot_examples
from moebench.model.architecture import Architecture
from moebench.settings.limits import Limits
from moebench.settings.model import CHECKS, DEFAULTS, RECIPE_KEYS

if TYPE_CHECKING:
    from moebench.learners.fit import MixtureFit

_ARCHITECTURE = ("model.gate", "model.network", "model.expert", "model.experts", "model.hidden")
_MOST_AUTOMATIC = 32  # experts; with one for each class, their cost grows as its square


class Parts(NamedTuple):
    """How many of the training rows go to the engine, to the split bound and to the weighing."""

    fitting: int
    bounded: int = 0
    weighing: int = 0


@dataclass(frozen=True)
class MixtureLearner(Learner):
    @classmethod
    def keys(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        return *super().keys(values), *_ARCHITECTURE, "model.intercept", *RECIPE_KEYS, "epsilon"

    @property
    def architecture(self) -> Architecture:
        model = self.model
        parts = model.gate, model.network, model.expert
        experts = min(self.classes, _MOST_AUTOMATIC) if model.experts == "auto" else model.experts
        return Architecture(*parts, experts, model.hidden, self.classes, self.image)

    @property
    def training(self) -> Training:
        return Training(self.architecture, self.train)

    @property
    def epsilons(self) -> tuple[float, ...]:
        """The ε of each mixture that a run trains."""
        return (self.epsilon,)

    @property
    def preset(self) -> str:
        """The estimator's preset from which these settings can be reached."""
        if self.model.name in ("paper", "conv"):
            return self.model.name
        return "tuned"

    def notes(self) -> list[str]:
        lacking, expert = self.training.lacking_in_kernels, self.architecture.expert
        notes = [f"No kernel has {part}, so its runs use the torch engine." for part in lacking]
        if not expert.is_built_in and str(expert) in lacking and self.train.sharpen != 1:
            from moebench.model.experts import has_kl

            if has_kl(expert.target):
                notes.append(f"train.sharpen leaves {expert} alone, so that its kl() stays true.")
        if self.train.is_guided and self.train.warmup == 1:
            notes.append("train.warmup=1 leaves no epoch for train.objective=guided.")
        return notes

    def parts(self, rows: int) -> Parts:
        return Parts(rows)

    def check(self, rows: int, extent: Extent, limits: Limits) -> None:
        super().check(rows, extent, limits)
        sizes = self.parts(rows).fitting, len(self.epsilons)
        check_feasible(self.training, *sizes, self.model.intercept, extent, limits)

    def seconds(self, rows: int, extent: Extent, engine: str) -> float:
        rows = self.parts(rows).fitting
        examples = len(self.epsilons) * rows * self.train.most_epochs(rows)
        examples += round(pilot_examples(self.train, rows))
        return examples * seconds_an_example(self.training, extent, engine)

    def prepare(self, data: TrainingData, seed: int) -> "MixtureFit":
        from moebench.learners.fit import MixtureFit

        return MixtureFit(self, data, seed)

    def complete(self, fit: "MixtureFit") -> None:
        """Whatever training follows the engine's."""

    def assess(self, fit: "MixtureFit") -> None:
        """Gives the fit's ensemble its certificate, its scores and its diagnostics."""
        fit.certify([SAW_THE_ROWS] if fit.ensemble.preprocessor.looks_at_rows else [])


@dataclass(frozen=True)
class LinearLearner(MixtureLearner):
    """One linear expert: a mixture whose gate has nothing to decide."""

    @classmethod
    def keys(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        of_the_gate = (*_ARCHITECTURE, "train.gate_lr_ratio", "epsilon")
        return tuple(key for key in super().keys(values) if key not in of_the_gate)

    @property
    def architecture(self) -> Architecture:
        gate, network, expert = (CHECKS[key](key, DEFAULTS[key]) for key in _ARCHITECTURE[:3])
        return Architecture(gate, network, expert, 1, 1, self.classes, self.image)
