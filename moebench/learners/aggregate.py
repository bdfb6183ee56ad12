"""A mixture for each ε, combined by Q-aggregation on rows that none of them saw."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from moebench.core.errors import UserError
from moebench.core.strictness import strictness
from moebench.learners.certified import CertifiedLearner
from moebench.learners.mixture import MixtureLearner, Parts

if TYPE_CHECKING:
    from moebench.learners.fit import MixtureFit

_MEMBERS = {"mixture": MixtureLearner, "certified": CertifiedLearner}
_OWN_KEYS = ("model.members", "model.member_kind", "model.epsilons", "model.weighing_share")


@dataclass(frozen=True)
class AggregateLearner(MixtureLearner):
    @classmethod
    def keys(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        # An unknown kind is refused when its own key is checked.
        member = _MEMBERS.get(values.get("model.member_kind") or "", MixtureLearner)
        return *(key for key in member.keys(values) if key != "epsilon"), *_OWN_KEYS

    @property
    def member(self) -> MixtureLearner:
        return _MEMBERS[self.model.member_kind](**vars(self))

    @property
    def epsilons(self) -> tuple[float, ...]:
        return self.model.epsilons

    @property
    def preset(self) -> str:
        return "aggregate"

    def parts(self, rows: int) -> Parts:
        weighing = round(self.model.weighing_share * rows)
        if not 0 < weighing < rows:
            raise UserError(
                f"model.weighing_share={self.model.weighing_share} of {rows} training rows leaves "
                "none for the weights or none for the members."
            )
        return self.member.parts(rows - weighing)._replace(weighing=weighing)

    def complete(self, fit: "MixtureFit") -> None:
        from moebench.aggregation.q import q_aggregate
        from moebench.evaluation.losses import chances_of

        self.member.complete(fit)
        rows, labels = fit.part(fit.weighing)
        # Each class's chance is a prediction of its own. Of two, the second says it all.
        first = 1 if self.classes == 2 else 0
        votes = [chances_of(member, rows)[:, first:].ravel() for member in fit.ensemble.members]
        truth = np.eye(self.classes)[labels, first:].ravel()
        found = q_aggregate(2 * np.stack(votes, axis=1) - 1, 2 * truth - 1, bound=1.0)
        fit.ensemble.weights = found.weights

    def assess(self, fit: "MixtureFit") -> None:
        from moebench.evaluation.certificates import try_to_refute
        from moebench.evaluation.losses import score, summarise

        for member in fit.ensemble.members:
            if not member.is_built_in:
                try_to_refute(member, summarise(member, fit.rows, fit.data.labels))
        ensemble, names = fit.ensemble, (f"{epsilon:g}" for epsilon in self.epsilons)
        ensemble.certificate = strictness(fit.data.caveats)  # the holdout bound alone applies
        ensemble.training_scores = asdict(
            score(ensemble.probabilities_of_features(fit.rows), fit.data.labels)
        )
        ensemble.details["member_weights"] = dict(
            zip(names, ensemble.weights.tolist(), strict=True)
        )
