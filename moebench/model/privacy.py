"""A short search for two inputs that refute a gate's ε. It can refute one, and prove none."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from moebench.core.errors import UserError
from moebench.model.contracts import check_gate_outputs
from moebench.model.gates import CompositeGate, Gate
from moebench.model.networks import PLAIN_NETWORKS
from moebench.model.precision import in_float64

_RANDOM_CELLS = 2**21
_CLIMBED_EXPERTS = 16
_STEPS = 40


def check_gate(gate: Gate, *, any_weights: bool = True) -> float:
    """Search for two inputs whose probabilities of some expert differ by more than e^ε.

    Random inputs of every size are tried, and the most extreme are pushed further along their
    gradient. With the built-in network, so is every u in [−1, 1]. The gate is left unchanged.

    Parameters
    ----------
    gate : Gate
        An instance, such as ``MyGate(in_features=8, experts=4, epsilon=1.0)``.
    any_weights : bool, default=True
        Also try larger and shifted weights, since training may take them anywhere.

    Returns
    -------
    float
        The largest log-ratio found. Far below ε, it shows a gate that wastes its budget.

    Raises
    ------
    ValueError
        If the search refutes ε, `certified_epsilon` or `log_envelope`, or if the gate does not
        give log-probabilities that depend on each row alone.
    """
    if not gate.has_epsilon:
        raise UserError(f"{type(gate).__name__} defines log_weights, and so has no ε to check.")
    random = torch.Generator().manual_seed(0)
    precise = in_float64(gate)
    check_gate_outputs(precise, torch.randn(6, gate.in_features, generator=random).double())
    largest = _search(precise, random, "")
    for _ in range(2 if any_weights else 0):
        for weight in precise.parameters():
            weight.mul_(8).add_(torch.randn(weight.shape, generator=random))
        largest = max(largest, _search(precise, random, " once its weights are larger"))
    return largest


def refute(gate: Gate, least: Tensor, most: Tensor, where: str) -> float:
    """Raises if these extremes of each ln g_i break the gate's claims. Returns the ε they show."""
    name, proved = type(gate).__name__, gate.certified_epsilon()
    if not proved <= gate.epsilon:
        raise UserError(
            f"{name} proves only ε = {proved:.6g}, not {gate.epsilon:g}; no bound holds."
        )
    rounding = 1e-9 * (1 + most.abs())
    spread = (most - least).nan_to_num(0, posinf=math.inf)  # an expert that is never asked has none
    if (spread > proved + rounding).any():
        raise UserError(
            f"{name} breaks its own certified ε of {proved:.6g}{where}: two inputs show ε = "
            f"{float(spread.max()):.6g}, so no bound holds."
        )
    if (most > gate.log_envelope() + rounding).any():
        raise UserError(f"{name} exceeds its own log_envelope{where}, so no bound holds.")
    return float(spread.max())


def _search(gate: Gate, random: torch.Generator, where: str) -> float:
    seen = list(_tried(gate.log_probabilities, gate.in_features, random))
    reads_u = gate.is_private and not isinstance(gate, CompositeGate)
    if reads_u and type(gate.network) in PLAIN_NETWORKS:
        seen += _tried(lambda z: gate.ldp_log_probabilities(z.tanh()), gate.hidden, random)
    found = torch.cat(seen)
    found = found[~found.isnan().any(1)]
    return refute(gate, found.amin(0), found.amax(0), where)


def _tried(
    log_probabilities: Callable[[Tensor], Tensor], width: int, random: torch.Generator
) -> Iterator[Tensor]:
    """ln g at each batch of inputs that the search tries."""
    count = max(16, min(512, _RANDOM_CELLS // width))
    sizes = torch.logspace(-3, 3, count, dtype=torch.float64)[:, None]
    points = sizes * torch.randn(count, width, generator=random)
    points[0] = 0
    yield (found := log_probabilities(points))

    # The highest and the lowest point of the experts that vary most climb and descend.
    found = found.nan_to_num()
    experts = (found.amax(0) - found.amin(0)).argsort(descending=True)[:_CLIMBED_EXPERTS]
    starts = torch.cat([found.argmax(0)[experts], found.argmin(0)[experts]])
    signs = torch.tensor([1.0, -1.0]).repeat_interleave(len(experts))
    points, sizes = points[starts], sizes[starts]
    points, sizes = torch.cat([points, points / sizes]), torch.cat([sizes, sizes / sizes])
    for step in torch.logspace(0, -2, _STEPS):
        with torch.enable_grad():
            found = log_probabilities(points.requires_grad_())
            heights = found[torch.arange(len(points)), experts.repeat(4)] * signs.repeat(2)
            if not heights.requires_grad:
                return
            (slopes,) = torch.autograd.grad(heights.sum(), points, materialize_grads=True)
        yield found.detach()
        points = points.detach() + step * sizes * slopes.nan_to_num().sign()
