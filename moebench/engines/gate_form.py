"""The three gates as both kernels see them: one formula with a few numbers."""

import math
from typing import NamedTuple

from moebench.model.gates import BoxGate, Gate, ResponseGate

KERNEL_GATES = ("frobenius", "box", "response")
SOFTMAX, FROBENIUS, BOX = range(3)  # `response` is SOFTMAX with a share under 1 and a floor


class GateForm(NamedTuple):
    """The Triton kernel reads these by position."""

    kind: int
    experts: int
    reach: float = 1.0  # ε/4, where the scores are bounded
    share: float = 1.0  # γ
    floor: float = 0.0  # (1 − γ)/n


def gate_form(gate: Gate) -> GateForm:
    if math.isinf(gate.epsilon):
        return GateForm(SOFTMAX, gate.experts)
    if isinstance(gate, ResponseGate):
        share, floor = map(math.exp, gate.log_shares())
        return GateForm(SOFTMAX, gate.experts, share=share, floor=floor)
    return GateForm(BOX if isinstance(gate, BoxGate) else FROBENIUS, gate.experts, gate.epsilon / 4)
