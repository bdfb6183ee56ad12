"""What an engine trains of a composite gate: each network, and then a ranked gate's experts.

Each stage is a mixture that shares its weights with the whole.
"""

import functools

import torch
from torch import Tensor

from moebench.core.components import is_ours
from moebench.core.errors import ComponentError
from moebench.model.committee import Committee
from moebench.model.experts import ConstantExperts
from moebench.model.mixture import Batch, Mixture
from moebench.model.ranked import RankedByDistance


def network_stage(mixture: Mixture, number: int) -> Mixture:
    """That network, with the experts that it is trained on."""
    gate, task = mixture.gate.networked[number], mixture.task
    if isinstance(mixture.gate, RankedByDistance):
        experts = mixture.gate.their_experts[number]
    elif mixture.gaussian:
        experts = mixture.gaussian.groups[number]
    else:
        experts = ConstantExperts(gate.in_features, task.classes, task.classes)
    return Mixture(
        task, gate, experts, mixture.image, mixture.averages and not mixture.ranked
    ).eval()


class ExpertStage(Mixture):
    """It has no network, and is told each row's estimate: b, or f."""

    def __init__(self, mixture: Mixture) -> None:
        assert mixture.ranked
        super().__init__(mixture.task, mixture.ranked.knapsack, mixture.experts, mixture.image)
        self.sharpness = mixture.sharpness
        self.eval()

    @property
    def is_built_in(self) -> bool:
        return is_ours(self.expert_module)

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
            classes = torch.arange(mixture.task.classes, device=y.device)
            estimates = y[..., None] if mixture.gaussian else y[..., None] == classes

        def right() -> Tensor:
            if mixture.gaussian:
                return -(self.means - estimates).square()
            return (mixture.class_pool.log_softmax(x).exp() * estimates[..., None, :]).sum(-1)

        self._right = functools.cache(right)
        super().__init__(mixture, x, y, **told)

    @property
    def right(self) -> Tensor:
        """What ranks the experts: each one's chance of being right if b is, or −(μ_i − f)²."""
        return self._right()

    @property
    def scores(self) -> Tensor:
        raise ComponentError(
            "model.gate=ranked has no batch.scores: its networks are trained beforehand, on the "
            "labels alone. Choose a gate that trains with the experts, such as response."
        )

    def _routed(self) -> Tensor:
        return self.mixture.gate.route(self.right)


def last_stage(mixture: Mixture) -> Mixture:
    """What `train.objective` trains: all of it, one network of a committee, or ranked experts."""
    if mixture.ranked:
        return ExpertStage(mixture)
    return network_stage(mixture, 0) if isinstance(mixture.gate, Committee) else mixture
