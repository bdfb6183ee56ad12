"""One mixture, trained on all the training rows. The other learners of mixtures build on it."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.core.errors import UserError
from moebench.core.limits import Limits
from moebench.data.extent import Extent
from moebench.engines.base import Job, Training
from moebench.engines.gate_form import lacking_in_kernels
from moebench.engines.loop import Trainer
from moebench.engines.recipe import Recipe
from moebench.evaluation.certificates import SAW_THE_ROWS, Certified, certify, strictness
from moebench.evaluation.curves import LearningCurve, curve_epochs, sample
from moebench.evaluation.losses import Summary, input_of
from moebench.learners.base import Fit, Learner, TrainingData
from moebench.learners.ensemble import Ensemble
from moebench.learners.feasibility import check_feasible, seconds_an_example
from moebench.learners.pilot import chosen_dropout, pilot_rows
from moebench.learners.settings import CHECKS, DEFAULTS, RECIPE_KEYS
from moebench.model.architecture import Architecture
from moebench.model.contracts import check_mixture

DIVERGED = "The loss turned NaN in training. Try a smaller train.lr."
_ARCHITECTURE = ("model.gate", "model.network", "model.expert", "model.experts", "model.hidden")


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
        return Architecture(model.gate, model.network, model.expert, model.experts, model.hidden)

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
        return "paper" if self.model.name == "paper" else "tuned"

    def notes(self) -> list[str]:
        lacking, expert = lacking_in_kernels(self.architecture), self.architecture.expert
        notes = [f"No kernel has {part}, so its runs use the torch engine." for part in lacking]
        if expert in lacking and hasattr(expert.target, "kl") and self.train.sharpen != 1:
            notes.append(f"train.sharpen leaves {expert} as it is, so that its kl() stays true.")
        return notes

    def parts(self, rows: int) -> Parts:
        return Parts(rows)

    def check(self, rows: int, extent: Extent, limits: Limits) -> None:
        self.parts(rows)
        check_feasible(self.training, len(self.epsilons), self.model.intercept, extent, limits)

    def seconds(self, rows: int, extent: Extent, engine: str) -> float:
        rows = self.parts(rows).fitting
        examples = len(self.epsilons) * rows + pilot_rows(rows) * (self.train.dropout == "auto")
        return self.train.epochs * examples * seconds_an_example(self.training, extent, engine)

    def prepare(self, data: TrainingData, seed: int) -> "MixtureFit":
        return MixtureFit(self, data, seed)

    def complete(self, fit: "MixtureFit") -> None:
        """Whatever training follows the engine's."""

    def assess(self, fit: "MixtureFit") -> None:
        """Gives the fit's ensemble its certificate, its scores and its diagnostics."""
        certified = certify(fit.ensemble.members[0], fit.rows, fit.data.labels, self.delta)
        seen = [SAW_THE_ROWS] if fit.ensemble.preprocessor.looks_at_rows else []
        self._describe(fit, certified, certified.summary, [*fit.data.doubts, *seen])

    def _describe(
        self, fit: "MixtureFit", certified: Certified, summary: Summary, doubts: list[str]
    ) -> None:
        """`summary` is of all the training rows, which the bounds need not be computed on."""
        ensemble = fit.ensemble
        ensemble.certificate = certified.bounds | strictness(doubts)
        ensemble.kls, ensemble.expert_losses = certified.kls, certified.summary.expert_losses
        ensemble.training_scores = asdict(summary.score)
        if "epsilon" in self.settings():
            ensemble.diagnostics["epsilon_observed"] = summary.epsilon_observed
            ensemble.diagnostics["effective_experts"] = summary.effective_experts
            shares = sorted(summary.mean_gate, reverse=True)
            ensemble.details["expert_weights"] = [float(f"{share:.4g}") for share in shares]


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
        return Architecture(gate, network, expert, experts=1, hidden=1)


class MixtureFit(Fit):
    def __init__(self, learner: MixtureLearner, data: TrainingData, seed: int) -> None:
        self.learner, self.data = learner, data
        count = len(data.labels)
        parts = learner.parts(count)
        self.is_split = parts.fitting < count
        # Users' rows are often sorted by class, and the parts must be drawn at random.
        order = np.random.default_rng([seed, 1]).permutation(count)
        fitting, self.bounded, self.weighing = np.split(order, np.cumsum(parts[:2]))

        seen = getattr(data.raw, "iloc", data.raw)[fitting] if self.is_split else data.raw
        self.ensemble = Ensemble(learner, seed, data.preprocessor.fit(seen), data.repeats)
        self.rows = self.ensemble.features(data.raw)
        self._check_users_modules()
        part = self.part(fitting) if self.is_split else (self.rows, data.labels)
        self.jobs = [Job(member, *part, seed) for member in self.ensemble.members]

    def part(self, indices: np.ndarray) -> tuple[csr_array, np.ndarray]:
        return self.rows[indices], self.data.labels[indices]

    def follow(self, raw: Any, labels: np.ndarray, seconds: float) -> None:
        if self.is_split:  # the engine's model is not yet the one that answers
            return
        (mixture,), tested = self.ensemble.members, sample(len(labels))
        units = mixture.gate.hidden + mixture.gate.experts
        self.checkpoints = curve_epochs(self.learner.train.epochs, self.rows, units, seconds)
        test = self.ensemble.features(getattr(raw, "iloc", raw)[tested]), labels[tested]
        train = self.part(sample(len(self.data.labels)))
        self.curve = LearningCurve(mixture, {"train": train, "test": test})

    def note(self, epoch: int) -> None:
        self.curve.note(epoch)
        if self.curve.points["epoch"]:
            self.ensemble.details["curve"] = self.curve.points

    def recipe(self, trainer: Trainer) -> Recipe:
        if self.learner.train.dropout != "auto":
            return self.learner.train
        started = time.perf_counter()
        dropout = chosen_dropout(self.learner.training, self.jobs[0], trainer)
        self.seconds += time.perf_counter() - started
        self.ensemble.diagnostics["dropout_chosen"] = dropout
        return replace(self.learner.train, dropout=dropout)

    def finish(self) -> Ensemble:
        for member in self.ensemble.members:
            if not all(parameter.isfinite().all() for parameter in member.parameters()):
                raise UserError(DIVERGED)
        self._check_users_modules()
        started = time.perf_counter()
        self.learner.complete(self)
        self.seconds += time.perf_counter() - started
        self.learner.assess(self)
        if not np.isfinite(self.ensemble.training_scores["loss"]):
            raise UserError(DIVERGED)
        return self.ensemble

    def _check_users_modules(self) -> None:
        for member in self.ensemble.members:
            if not member.is_built_in:
                check_mixture(member, input_of(member, self.rows[:7], torch.float32))
