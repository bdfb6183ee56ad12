"""What comes before and after an engine's training, for each kind of model.

A fit hands out jobs, so that the caller can train many fits' jobs together, before `complete`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from moebench.core.errors import UserError
from moebench.data.preprocessing import Preprocessor
from moebench.engines.base import Job
from moebench.engines.recipe import Recipe
from moebench.evaluation.certificates import LEAST_ROWS, SAW_THE_ROWS, certify, strictness
from moebench.evaluation.losses import Summary, chance_of_positive, summarise
from moebench.learners.pilot import Trainer, chosen_dropout
from moebench.learners.predictor import Predictor
from moebench.learners.settings import Method
from moebench.model.mixture import Mixture

DIVERGED = "The loss turned NaN in training. Try a smaller train.lr."


def part_sizes(method: Method, rows: int) -> tuple[int, int, int]:
    """How many training rows go to the engine, to the split bound, and to the members' weights."""
    model = method.model
    weighing = round(model.weighing_share * rows) if model.kind == "aggregate" else 0
    if model.kind == "aggregate" and not 0 < weighing < rows:
        raise UserError(
            f"model.weighing_share={model.weighing_share} of {rows} training rows leaves none for "
            "the weights or none for the members."
        )
    if not method.learns_priors:
        return rows - weighing, 0, weighing
    # With few rows the bound's ln(2√m/δ)/m outweighs what more of them would teach the prior.
    automatic = 0.3 if rows - weighing < 1000 else 0.45
    share = automatic if model.prior_share == "auto" else float(model.prior_share)
    learning = round(share * (rows - weighing))
    bounded = rows - weighing - learning
    if learning < 1 or bounded < LEAST_ROWS:
        raise UserError(
            f"model.prior_share={model.prior_share} of {rows - weighing} training rows leaves "
            f"{learning} for the prior and {bounded} for the bound; they need 1 and {LEAST_ROWS}."
        )
    return learning, bounded, weighing


class Fit:
    def __init__(
        self, method: Method, preprocessor: Preprocessor, raw: Any, labels: np.ndarray, seed: int
    ) -> None:
        """`raw` is a data frame, array or CSR matrix; `preprocessor` is not yet fitted."""
        self.method, self.labels = method, labels
        learning, bounded, _ = part_sizes(method, len(labels))
        is_split = learning < len(labels)
        # Users' rows are often sorted by class, and the parts must be drawn at random.
        order = np.random.default_rng([seed, 1]).permutation(len(labels))
        first, self.bounded, self.weighing = np.split(order, [learning, learning + bounded])

        seen = getattr(raw, "iloc", raw)[first] if is_split else raw
        self.predictor = Predictor(method, seed, preprocessor.fit(seen))
        self.rows = self.predictor.features(raw)
        part = self._part(first) if is_split else (self.rows, labels)
        self.jobs = [Job(self.predictor.add_member(each), *part, seed) for each in method.epsilons]

    def recipe(self, train: Trainer) -> Recipe:
        """What the jobs are to be trained by, with `dropout=auto` settled."""
        if self.method.train.dropout != "auto":
            return self.method.train
        return replace(self.method.train, dropout=chosen_dropout(self.method, self.jobs[0], train))

    def complete(self) -> None:
        """The rest of the training, once the jobs are done."""
        for member in self.predictor.members:
            if not all(parameter.isfinite().all() for parameter in member.parameters()):
                raise UserError(DIVERGED)
        if self.method.learns_priors:
            self.priors = [self._fit_posterior(member) for member in self.predictor.members]
        if self.method.model.kind == "aggregate":
            self._weigh_members()

    def certify(self, doubts: Sequence[str], positions: np.ndarray) -> Summary | None:
        """Gives the predictor its certificate. Returns a lone mixture's summary of all the rows.

        `doubts` are those about the rows' independence. `positions` says where the user finds
        each training row.
        """
        predictor = self.predictor
        if self.method.model.kind == "aggregate" or not self.jobs:
            predictor.certificate = strictness(doubts)  # the holdout bound alone applies
            return None
        (mixture,), delta = predictor.members, self.method.delta
        if self.method.learns_priors:
            predictor.priors, predictor.bound_rows = self.priors[0], positions[self.bounded]
            certified = certify(mixture, *self._part(self.bounded), delta, predictor.priors)
            predictor.certificate = certified.bounds | strictness(doubts)
            return summarise(mixture, self.rows, self.labels, np.zeros((mixture.gate.experts, 0)))
        certified = certify(mixture, self.rows, self.labels, delta)
        seen = [SAW_THE_ROWS] if predictor.preprocessor.looks_at_rows else []
        predictor.certificate = certified.bounds | strictness([*doubts, *seen])
        return certified.summary

    def _part(self, indices: np.ndarray) -> tuple[csr_array, np.ndarray]:
        return self.rows[indices], self.labels[indices]

    def _fit_posterior(self, mixture: Mixture) -> np.ndarray:
        """Returns the experts as they were before: their priors."""
        from moebench.learners.posterior import minimise_split_bound  # loads scipy.optimize

        priors = mixture.experts.weight.detach().numpy().copy()
        minimise_split_bound(mixture, *self._part(self.bounded), self.method.delta)
        return priors

    def _weigh_members(self) -> None:
        from moebench.aggregation.q import q_aggregate

        rows, labels = self._part(self.weighing)
        votes = [2 * chance_of_positive(member, rows) - 1 for member in self.predictor.members]
        self.predictor.weights = q_aggregate(np.stack(votes, axis=1), labels, bound=1.0).weights
