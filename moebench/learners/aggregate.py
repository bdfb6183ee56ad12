"""A mixture for each ε, combined by Q-aggregation on rows that none of them saw.

The probit loss is not convex, as Theorem A needs, so the weights come from the squared loss. The
result draws a member, since only a draw keeps the limit that ε sets.
"""

import numpy as np

from moebench.aggregation.q import q_aggregate
from moebench.core.strictness import strictness
from moebench.evaluation.answers import answers_of
from moebench.evaluation.certificates import try_to_refute
from moebench.evaluation.summary import summarise
from moebench.learners.mixture import MixtureFit


class AggregateFit(MixtureFit):
    def _train_further(self) -> None:
        super()._train_further()
        (rows, labels), task = self.part(self.weighing), self.learner.task
        answers = [answers_of(member, rows) for member in self.predictor.members]
        votes, truths = zip(*(task.as_regression(each, labels) for each in answers), strict=True)
        self.predictor.weights = q_aggregate(np.stack(votes, axis=1), truths[0], bound=1.0).weights

    def _assess(self) -> None:
        predictor, labels = self.predictor, self.data.labels
        for member in predictor.members:
            if not member.is_built_in:
                try_to_refute(member, summarise(member, self.rows, labels))
        predictor.certificate = strictness(self.data.caveats)  # the holdout bound alone applies
        predictor.training_scores = self.learner.task.scores(
            predictor.answers_of(self.rows), labels
        )
        pairs = zip(self.learner.epsilons, predictor.weights.tolist(), strict=True)
        predictor.details["member_weights"] = {f"{epsilon:g}": weight for epsilon, weight in pairs}
