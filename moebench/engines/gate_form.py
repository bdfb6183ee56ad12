"""Our gates as both kernels see them: one formula with a few numbers."""

import math
from typing import NamedTuple

from moebench.model.gates import BoxGate, FrobeniusGate, Gate, ResponseGate
from moebench.model.knapsack import Knapsack

# `response` is SOFTMAX with a share under 1 and a floor.
SOFTMAX, FROBENIUS, BOX, KNAPSACK = range(4)
_KINDS = {FrobeniusGate: FROBENIUS, BoxGate: BOX}


class GateForm(NamedTuple):
    """The Triton kernel reads these by position."""

    kind: int
    experts: int
    reach: float = 1.0  # ε/4, where the scores are bounded
    share: float = 1.0  # γ; of a knapsack, 1 − e^−ε
    floor: float = 0.0  # (1 − γ)/n; of a knapsack, e^−ε


def gate_form(gate: Gate) -> GateForm:
    if isinstance(gate, Knapsack):
        share, floor = -math.expm1(-gate.epsilon), math.exp(-gate.epsilon)
        return GateForm(KNAPSACK, gate.experts, gate.epsilon / 4, share, floor)
    if not gate.is_private:
        return GateForm(SOFTMAX, gate.experts)
    if isinstance(gate, ResponseGate):
        share, floor = map(math.exp, gate.log_shares())
        return GateForm(SOFTMAX, gate.experts, share=share, floor=floor)
    return GateForm(_KINDS[type(gate)], gate.experts, gate.epsilon / 4)
