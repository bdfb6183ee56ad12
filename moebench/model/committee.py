"""Several gates as one: a network is drawn first, and then one of its own experts."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from moebench.model.gates import CompositeGate, Gate


class Committee(CompositeGate):
    """Each weight is a member's times a constant, so it is as private as its members are."""

    def __init__(self, members: Sequence[Gate]) -> None:
        super().__init__(members[0], sum(each.experts for each in members), members[0].epsilon)
        self.members: Any = nn.ModuleList(members)
        self.has_epsilon = members[0].has_epsilon  # type: ignore[misc]

    @property
    def networked(self) -> list[Gate]:
        return list(self.members)

    @property
    def may_leave_out(self) -> bool:
        return bool(self.members[0].may_leave_out)

    def log_probabilities(self, x: Tensor) -> Tensor:
        return self._side_by_side([each.log_probabilities(x) for each in self.members])

    def certified_epsilon(self) -> float:
        return max(each.certified_epsilon() for each in self.members)

    def log_envelope(self) -> Tensor:
        return self._side_by_side([each.log_envelope() for each in self.members])

    def _side_by_side(self, logs: list[Tensor]) -> Tensor:
        return torch.cat(logs, -1) - math.log(len(logs))
