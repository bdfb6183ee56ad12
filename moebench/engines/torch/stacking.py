"""Which mixtures the torch engine can train as one stack, and how their ε may differ."""

import copy
import warnings
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from moebench.model.gates import Gate
from moebench.model.mixture import Mixture
from moebench.model.networks import TabularNetwork
from moebench.model.objectives import Objective


class GateOfAnyEpsilon(Gate):
    """Stands in for gates of one class. Each run of a stack has its own `which`, and so its ε."""

    which: Tensor

    def __init__(self, gate: Gate, epsilons: Sequence[float]) -> None:
        torch.nn.Module.__init__(self)  # Gate's would draw new layers
        self.network, self.layer3, self.experts = gate.network, gate.layer3, gate.experts
        self.gates = [copy.copy(gate) for _ in epsilons]  # they share those layers
        for each, epsilon in zip(self.gates, epsilons, strict=True):
            each.epsilon = epsilon
        self.register_buffer("which", None, persistent=False)

    def route(self, u: Tensor) -> Tensor:
        found = self.gates[0].route(u)
        for number, gate in enumerate(self.gates[1:], 1):
            found = torch.where(self.which == number, gate.route(u), found)
        return found


def behaviour_of(model: Mixture, objective: Objective) -> bytes | None:
    """Equal for models that differ in their weights alone. None for one that cannot be stacked.

    That is one which draws at random, keeps running statistics, or branches on its input.
    """
    # vmap loops over what it cannot batch, and asks its caller to tell torch's developers.
    warnings.filterwarnings("ignore", "There is a performance drop")
    if model.is_built_in and objective.is_built_in:
        return b"" if model.is_plain else None
    random = torch.Generator().manual_seed(0)
    weights = {
        name: (torch.randn(1, *weight.shape, generator=random) / 10).requires_grad_()
        for name, weight in model.named_parameters()
    }
    x = torch.rand(1, 4, model.gate.in_features, generator=random)
    y = torch.tensor([[1, 0, 1, 0]], dtype=x.dtype if model.gaussian else None)
    copied, leaves = copy.deepcopy(model).train(), list(weights.values())
    buffers = list(copied.buffers())

    def total(weights: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        measure = partial(objective, weights=torch.tensor([0.1, 0.2, 0.3, 0.4]))
        return torch.func.functional_call(copied, weights, (x, y, measure))

    try:
        with torch.enable_grad():
            losses = torch.vmap(total)(weights, x, y)
            slopes = torch.autograd.grad(losses.sum(), leaves, materialize_grads=True)
            # Under vmap no tensor seems to need a gradient, so a module may leave out a hook.
            plain = total({name: weight[0] for name, weight in weights.items()}, x[0], y[0])
            expected = torch.autograd.grad(plain, leaves, materialize_grads=True)
        torch.testing.assert_close(slopes, expected, rtol=1e-3, atol=1e-6)
    except Exception:  # vmap has many ways to say no; a true fault shows again in training
        return None
    if not losses.isfinite().all() or list(map(id, buffers)) != list(map(id, copied.buffers())):
        return None
    return b"".join(each.detach().numpy().tobytes() for each in (losses, *model.buffers()))


def counters_of(model: Mixture) -> dict[str, object]:
    """The plain numbers that its modules hold, which are neither written back nor saved."""
    return {
        f"{type(module).__name__}.{name}": value
        for module in model.modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float) and name != "training"
    }


def ramps_in_use(model: Mixture, is_stacked: bool) -> int:
    """None, half or all, so that few shapes are compiled. Half would part a stack."""
    network = model.gate.network
    if not isinstance(network, TabularNetwork):
        return 0
    is_used = (network.ramps.slopes != 0) | (network.ramp_weight != 0).any(0)
    counts = [0] if is_stacked else [0, len(is_used) // 2]
    enough = [count for count in counts if not is_used[count:].any()]
    return enough[0] if enough and model.tabular else len(is_used)  # a user's class may read all
