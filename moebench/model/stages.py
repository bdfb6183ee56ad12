"""What an engine trains of a ranked mixture: first each network, then the experts and the floors.

Each stage is a mixture that shares its weights with the whole.
"""

import functools

import torch
from torch import Tensor

from moebench.core.components import is_ours
from moebench.core.errors import ComponentError
from moebench.model.experts import ConstantExperts
from moebench.model.mixture import Batch, Mixture


def network_stage(mixture: Mixture, number: int) -> Mixture:
    """That network as a plain classifier."""
    assert mixture.ranked
    classifier, classes = mixture.ranked.classifiers[number], mixture.task.classes
    experts = ConstantExperts(classifier.in_features, classes, classes)
    return Mixture(mixture.task, classifier, experts, mixture.image).eval()


class ExpertStage(Mixture):
    """It has no network, and is told each row's b."""

    def __init__(self, mixture: Mixture) -> None:
        assert mixture.ranked
        super().__init__(mixture.task, mixture.ranked.knapsack, mixture.experts, mixture.image)
        self.sharpness = mixture.sharpness
        self.eval()

    @property
    def is_built_in(self) -> bool:
        return is_ours(self.experts)

    @property
    def is_plain(self) -> bool:
        return self.is_built_in

    def batch(self, x: Tensor, y: Tensor, **told: Tensor) -> Batch:
        return RankedBatch(self, x, y, **told)


class RankedBatch(Batch):
    """A trial, which has no `estimates` of the labels, takes the labels themselves."""

    def __init__(
        self,
        mixture: Mixture,
        x: Tensor,
        y: Tensor,
        estimates: Tensor | None = None,
        **told: Tensor,
    ) -> None:
        if estimates is None:
            estimates = y[..., None] == torch.arange(mixture.task.classes, device=y.device)
        self._right = functools.cache(
            lambda: (mixture.pool.log_softmax(x).exp() * estimates[..., None, :]).sum(-1)
        )
        super().__init__(mixture, x, y, **told)

    @property
    def right(self) -> Tensor:
        """What the experts are ranked by: each one's probability of being right, if b is."""
        return self._right()

    @property
    def scores(self) -> Tensor:
        raise ComponentError(
            "model.gate=ranked has no batch.scores: its networks are trained beforehand, on the "
            "labels alone. Choose a gate that trains with the experts, such as response."
        )

    def _routed(self) -> Tensor:
        return self.mixture.gate.route(self.right)
