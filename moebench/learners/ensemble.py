"""Fitted mixtures with their preprocessing: what they answer, and whom they ask."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.data.preprocessing import Preprocessor
from moebench.evaluation.losses import (
    beliefs_of,
    blocks,
    chances_of,
    drawn_answers,
    refuse_nan,
    score,
)
from moebench.evaluation.routing import routing
from moebench.learners.base import Predictor, Scores
from moebench.model.float32 import full_float32
from moebench.model.mixture import Mixture, wrong_share

if TYPE_CHECKING:
    from moebench.learners.mixture import MixtureLearner


@dataclass(eq=False)
class Ensemble(Predictor):
    """Draws a member by `weights`, and lets it answer. Only an aggregate has several."""

    learner: "MixtureLearner"
    seed: int
    preprocessor: Preprocessor
    repeats: str  # the user's word on repeated rows
    members: list[Mixture] = field(init=False)
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    # What the bounds of a lone member were computed from. `bound_rows` is None for all the rows.
    kls: np.ndarray | None = None
    expert_losses: np.ndarray | None = None
    bound_rows: np.ndarray | None = None

    @full_float32()
    def __post_init__(self) -> None:
        width = self.preprocessor.n_features + self.learner.model.intercept
        build = self.learner.architecture.build
        self.members = [build(width, epsilon, self.seed) for epsilon in self.learner.epsilons]

    def features(self, raw: Any) -> csr_array:
        """The rows as the members see them."""
        rows = self.preprocessor.transform(raw)
        return self.preprocessor.canonical(rows, self.learner.model.intercept)

    @property
    def loss_error(self) -> float:
        return self.members[0].loss_error

    def probabilities_of_features(self, rows: csr_array) -> np.ndarray:
        """Of each answer, [rows, classes]."""
        return self._over_members(lambda member: chances_of(member, rows))

    def beliefs_of_features(self, rows: csr_array) -> np.ndarray:
        """Of each label, [rows, classes]. Only the guided objective trains for those."""
        if not (recipe := self.learner.train).is_guided:
            return self.probabilities_of_features(rows)
        return self._over_members(lambda member: beliefs_of(member, rows, recipe.sharpen))

    def beliefs(self, raw: Any) -> np.ndarray:
        return self.beliefs_of_features(self.features(raw))

    def probabilities(self, raw: Any) -> np.ndarray:
        return self.probabilities_of_features(self.features(raw))

    def scores(self, raw: Any, labels: np.ndarray) -> Scores:
        return asdict(score(self.probabilities(raw), labels))

    def routing(self, raw: Any, labels: np.ndarray) -> dict[str, Any] | None:
        has_gate = "epsilon" in self.learner.settings()
        return routing(self.members[0], self.features(raw), labels) if has_gate else None

    def as_estimator(self, classifier_of: Callable[[Any], Any]) -> Any:
        return classifier_of(self)

    def gate_probabilities(self, rows: csr_array) -> np.ndarray:
        """[rows, experts]. The experts of several members stand side by side."""
        gates = self._by_expert(
            rows, lambda some, mixture, x: mixture.gate.log_probabilities(x).exp()
        )
        return gates * np.repeat(self.weights, self.learner.architecture.experts)

    def losses_by_expert(self, rows: csr_array, labels: np.ndarray) -> np.ndarray:
        """Each expert's chance of a wrong answer, [rows, experts]."""
        y = torch.from_numpy(labels)
        return self._by_expert(
            rows, lambda some, mixture, x: wrong_share(mixture.answers(x), y[some])
        )

    def linear_weights(self) -> np.ndarray | None:
        """[experts, features], or [experts, classes, features] for more than two."""
        linear = [member.linear for member in self.members if member.linear]
        weights = [experts.weight.detach().unflatten(0, experts.shape) for experts in linear]
        return torch.cat(weights).numpy() if weights else None

    def sample_answers(self, rows: csr_array, random: np.random.RandomState) -> np.ndarray:
        """The class that each row's draw answers. Only the drawn linear expert is evaluated."""
        totals, count = self.gate_probabilities(rows).cumsum(1), rows.shape[0]
        drawn = (random.random_sample((count, 1)) * totals[:, -1:] >= totals[:, :-1]).sum(1)
        if (experts := self.linear_weights()) is None:
            answers = self._by_expert(rows, lambda some, mixture, x: mixture.answers(x))
            return drawn_answers(answers[np.arange(count), drawn], random.random_sample(count))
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

    @full_float32()
    def _over_members(self, measure: Callable[[Mixture], np.ndarray]) -> np.ndarray:
        pairs = zip(self.weights, self.members, strict=True)
        weighed = [weight * measure(each) for weight, each in pairs if weight > 0]
        return refuse_nan(np.sum(weighed, 0).clip(0, 1))

    @full_float32()
    def _by_expert(self, rows: csr_array, measure: Callable[..., torch.Tensor]) -> np.ndarray:
        columns = [
            torch.cat([measure(*b) for b in blocks(member, rows)]) for member in self.members
        ]
        return refuse_nan(torch.cat(columns, dim=1).numpy())
