"""A frozen copy of a gate or a mixture that computes in float64, as the bounds need."""

import copy
import functools
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from moebench.core.components import is_ours
from moebench.model.gates import Gate
from moebench.model.gaussian import GaussianExperts
from moebench.model.mixture import Mixture
from moebench.model.networks import PLAIN_NETWORKS
from moebench.model.pool import has_forward_expert
from moebench.model.ranked import RankedGate

Model = TypeVar("Model", Gate, Mixture)


def in_float64(model: Model) -> Model:
    """A user's modules may be tied to float32, and convolutions are slow in any other.

    So only their output is widened. The gate's last layer, on which ε-LDP rests, is in float64.
    """
    model = copy.deepcopy(model).cpu().eval().requires_grad_(False)
    gate = model.gate if isinstance(model, Mixture) else model
    for each in gate.networked:
        if type(each.network) not in PLAIN_NETWORKS:
            each.network = _Widened(each.network)
    if isinstance(gate, RankedGate) and not is_ours(gate.ranked):
        gate.ranked = _Widened(gate.ranked)
    if isinstance(model, Mixture) and not is_ours(model.experts):
        model.experts = _Widened(model.experts)
    for group in [each for each in model.modules() if isinstance(each, GaussianExperts)]:
        if not is_ours(group.module):
            group.module = _Widened(group.module)
    return model.double()


class _Widened(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.call = module.__call__  # not the module itself, which `double` would convert
        if has_forward_expert(module):
            self.forward_expert = functools.partial(self._widened, module.forward_expert)
        self.takes = next(module.parameters(), torch.zeros(())).dtype

    def forward(self, x: Tensor) -> Tensor:
        return self._widened(self.call, x)

    def _widened(self, call: Any, x: Tensor, *others: int) -> Tensor:
        return call(x.to(self.takes), *others).double()
