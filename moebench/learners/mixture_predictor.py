"""Fitted mixtures with their preprocessing: what they answer, and whom they ask."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array

from moebench.core.errors import UserError, counted
from moebench.data.preprocessing import Preprocessor
from moebench.evaluation.answers import answers_of, of_each_expert
from moebench.evaluation.blocks import blocks, slices
from moebench.evaluation.densities import Density
from moebench.evaluation.pictures import expert_lines
from moebench.evaluation.probabilities import label_probabilities
from moebench.evaluation.sparse import mix_by
from moebench.learners.predictor import Predictor
from moebench.model.building import build_mixture
from moebench.model.float32 import full_float32
from moebench.model.mixture import Mixture
from moebench.model.objectives import objective_of
from moebench.settings.learner import LearnerSettings
from moebench.tasks.base import Task
from moebench.tasks.regression import Regression


@dataclass(eq=False)
class MixturePredictor(Predictor):
    """A lone mixture; or an aggregate, which draws one of its members by `weights`."""

    learner: LearnerSettings
    seed: int
    preprocessor: Preprocessor
    repeats: str  # the value of dataset.repeats
    members: list[Mixture] = field(init=False)
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    # What the bounds of a lone member were computed from. `bound_rows` is None for all the rows.
    kls: np.ndarray | None = None
    expert_losses: np.ndarray | None = None
    bound_rows: np.ndarray | None = None

    @full_float32()
    def __post_init__(self) -> None:
        learner = self.learner
        width = self.preprocessor.n_features + learner.has_constant_feature
        self.members = [build_mixture(learner, width, each, self.seed) for each in learner.epsilons]

    def features(self, raw: Any) -> csr_array:
        """The rows as the members see them."""
        rows = self.preprocessor.transform(raw)
        del raw  # which may be the largest thing in memory
        return self.preprocessor.canonical(rows, self.learner.has_constant_feature)

    @property
    def task(self) -> Task:
        return self.learner.task

    @property
    def answer_error(self) -> float:
        return self.members[0].pool.answer_error

    @property
    def has_two_probabilities(self) -> bool:
        return self.learner.averages or objective_of(self.learner.train).fits_labels

    def answers_of(self, rows: csr_array) -> np.ndarray:
        """`answers` of rows that are already `features`."""
        return self._aggregated(self._over_members(lambda member: answers_of(member, rows)))

    def answers(self, raw: Any) -> np.ndarray:
        return self.answers_of(self.features(raw))

    def label_probabilities(self, raw: Any) -> np.ndarray:
        return self.label_probabilities_of(self.features(raw))

    def label_probabilities_of(self, rows: csr_array) -> np.ndarray:
        objective = objective_of(recipe := self.learner.train)
        return self._over_members(
            lambda member: label_probabilities(member, rows, objective, recipe.sharpen)
        )

    @property
    def has_density(self) -> bool:
        """It has one if the objective has trained the experts' σ."""
        experts = self.members[0].gaussian
        return bool(experts and experts.groups[0].sigma_bias.any())

    def density(self, raw: Any) -> Density | None:
        return self.density_of(self.features(raw)) if self.has_density else None

    def density_of(self, rows: csr_array) -> Density | None:
        if self.has_density and isinstance(self.task, Regression):
            return Density(self.task, self.members, self.weights, rows)
        return None

    def expert_lines(self, raw: Any) -> dict[str, Any]:
        if not (self.learner.has_one_gate and isinstance(self.task, Regression)):
            return {}
        return expert_lines(self.task, self.members[0], self.features(raw))

    def as_estimator(self, estimator_of: Callable[[Any], Any]) -> Any:
        return estimator_of(self)

    def gate_probabilities(self, rows: csr_array) -> np.ndarray:
        """[rows, experts]. The experts of several members stand side by side."""
        gates = self._by_expert(
            rows, lambda some, mixture, x: mixture.gate.log_probabilities(x).exp()
        )
        return gates * np.repeat(self.weights, self.members[0].gate.experts)

    def losses_by_expert(self, rows: csr_array, labels: np.ndarray) -> np.ndarray:
        """Each expert's probability of a wrong answer, or its squared error: [rows, experts]."""
        if isinstance(self.task, Regression):
            return np.square(self._means(rows) - labels[:, None])
        y = torch.from_numpy(labels)
        return self._by_expert(rows, lambda some, mixture, x: mixture.pool.exact_losses(x, y[some]))

    def linear_weights(self) -> np.ndarray | None:
        """[experts, features], or [experts, classes, features] for more than two."""
        linear = [member.by_margins for member in self.members if member.by_margins]
        weights = [experts.weight.detach().unflatten(0, experts.shape) for experts in linear]
        groups = [group for each in self.members if each.gaussian for group in each.gaussian.groups]
        weights += [group.linear.weight.detach() for group in groups if group.linear]
        return torch.cat(weights).numpy() if weights else None

    def affine_experts(self) -> np.ndarray | None:
        """`linear_weights` with each intercept last; a regression's are in the target's units."""
        if (weights := self.linear_weights()) is None:
            return None
        weights, task = weights.astype(np.float64), self.task
        if isinstance(task, Regression):
            groups = [g for each in self.members if each.gaussian for g in each.gaussian.groups]
            intercepts = torch.cat([group.intercept_bias.detach() for group in groups]).double()
            return np.column_stack([task.spread * weights, task.decode(intercepts.numpy())])
        zeros = np.zeros((*weights.shape[:-1], 1 - self.learner.has_constant_feature))
        return np.concatenate([weights, zeros], -1)

    def sample_answers(self, rows: csr_array, random: np.random.RandomState) -> np.ndarray:
        """What each row's draw answers. Only the drawn expert need be evaluated."""
        count, task = rows.shape[0], self.task
        if self.learner.averages:
            return task.draw(self.answers_of(rows), random.random_sample(count))
        totals = self.gate_probabilities(rows).cumsum(1)
        drawn = (random.random_sample((count, 1)) * totals[:, -1:] >= totals[:, :-1]).sum(1)
        if not self.members[0].linear or (experts := self.linear_weights()) is None:
            answers = self._aggregated(self._answers_of_drawn(rows, drawn))
            return task.draw(answers, random.random_sample(count))
        cells = rows.tocoo()
        values = cells.data.astype(np.float64)
        norms = np.sqrt(np.bincount(cells.row, values**2, count))

        def scores(means: np.ndarray) -> np.ndarray:
            """For w ~ N(w_i, I), ⟨w, x⟩/‖x‖ is the margin plus one standard normal variable."""
            products = np.bincount(cells.row, values * means[drawn[cells.row], cells.col], count)
            return products / np.where(norms > 0, norms, 1) + random.standard_normal(count)

        if experts.ndim == 2:
            return (scores(experts) > 0).astype(np.int64)
        return np.argmax([scores(means) for means in experts.swapaxes(0, 1)], axis=0)

    def _aggregated(self, answers: np.ndarray) -> np.ndarray:
        """Theorem A is about a regression's members as they were weighed: within the range."""
        if not (self.learner.model.kind == "aggregate" and isinstance(self.task, Regression)):
            return answers
        answers = self.task.clipped(answers)
        return self.task.decide(answers) if self.learner.averages else answers

    def _means(self, rows: csr_array) -> np.ndarray:
        return self.task.predict(self._by_expert(rows, lambda some, each, x: each.pool.answers(x)))

    @full_float32()
    def _answers_of_drawn(self, rows: csr_array, drawn: np.ndarray) -> np.ndarray:
        every, experts = np.arange(len(drawn)), self.members[0].gate.experts
        if not self.members[0].pool.is_separable:
            return self._by_expert(rows, lambda some, each, x: each.pool.answers(x))[every, drawn]
        shape = len(drawn), len(self.members) * experts
        chosen = csc_array((np.ones(len(drawn)), (every, drawn)), shape)
        parts = [
            mix_by(member, rows, chosen[:, own], of_each_expert)
            for member, own in zip(self.members, slices(shape[1], experts), strict=True)
        ]
        return refuse_nan(np.sum(parts, 0))

    @full_float32()
    def _over_members(self, measure: Callable[[Mixture], np.ndarray]) -> np.ndarray:
        pairs = zip(self.weights, self.members, strict=True)
        weighed = [weight * measure(each) for weight, each in pairs if weight > 0]
        return refuse_nan(self.task.tidy(np.sum(weighed, 0)))

    @full_float32()
    def _by_expert(self, rows: csr_array, measure: Callable[..., torch.Tensor]) -> np.ndarray:
        columns = [
            torch.cat([measure(*b) for b in blocks(member, rows)]) for member in self.members
        ]
        return refuse_nan(torch.cat(columns, dim=1).numpy())


def refuse_nan(by_row: np.ndarray) -> np.ndarray:
    """A row without numbers would pass for one of the first class."""
    if (rows := np.isnan(by_row).any(tuple(range(1, by_row.ndim))).nonzero()[0]).size:
        raise UserError(
            f"The gate or an expert gives NaN on {counted(len(rows), 'row')}, of which the first "
            f"is at position {rows[0]}. Its values may overflow a module: mend the row, or bound "
            "the module's output."
        )
    return by_row
