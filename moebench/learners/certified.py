"""A mixture trained for the split bound, on rows that its gate and priors never saw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from moebench.bounds._checks import LEAST_ROWS
from moebench.core.errors import UserError
from moebench.learners.mixture import MixtureLearner, Parts

if TYPE_CHECKING:
    from moebench.learners.fit import MixtureFit


@dataclass(frozen=True)
class CertifiedLearner(MixtureLearner):
    @classmethod
    def keys(cls, values: Mapping[str, Any]) -> tuple[str, ...]:
        return *super().keys(values), "model.prior_share"

    @property
    def preset(self) -> str:
        return "certified"

    def parts(self, rows: int) -> Parts:
        # With few rows the bound's ln(2√m/δ)/m outweighs what more of them would teach the prior.
        given = self.model.prior_share
        share = (0.3 if rows < 1000 else 0.45) if given == "auto" else float(given)
        fitting = round(share * rows)
        if fitting < 1 or rows - fitting < LEAST_ROWS:
            raise UserError(
                f"model.prior_share={given} of {rows} training rows leaves {fitting} for the prior "
                f"and {rows - fitting} for the bound; they need 1 and {LEAST_ROWS}."
            )
        return Parts(fitting, rows - fitting)

    def complete(self, fit: "MixtureFit") -> None:
        """Linear experts become their own priors, and move on. Any others stay as they are."""
        from moebench.learners.posterior import minimise_split_bound

        for member in fit.ensemble.members:
            if member.linear:
                member.linear.prior = member.linear.weight.detach().clone()
                minimise_split_bound(member, *fit.part(fit.bounded), self.delta)

    def assess(self, fit: "MixtureFit") -> None:
        fit.certify([], fit.bounded)
