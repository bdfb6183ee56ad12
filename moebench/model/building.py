"""Building a mixture from its architecture and a seed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import nn

from moebench.core.components import Component
from moebench.core.errors import ComponentError
from moebench.model.gates import Gate
from moebench.model.mixture import Mixture
from moebench.model.networks import MLPNetwork

if TYPE_CHECKING:
    from moebench.model.architecture import Architecture

Part = TypeVar("Part", bound=nn.Module)
_GENERATOR_LOCK = threading.RLock()


def built(parts: "Architecture", features: int, epsilon: float, seed: int) -> Mixture:
    """Its starting weights are the same for every ε and gate. It is in evaluation mode."""
    sizes = {"in_features": features, "experts": parts.experts}
    with seeded(seed), torch.device("cpu"):
        gate = _built_part(parts.gate, Gate, **sizes, epsilon=epsilon, hidden=parts.hidden)
        experts = _built_part(parts.expert, nn.Module, **sizes, classes=parts.classes)
        # A gate comes with the paper's network. Another is drawn last, to leave the rest alike.
        if parts.network.target is not MLPNetwork or parts.network.arguments != "{}":
            shape: dict[str, Any] = {"in_features": features, "hidden": parts.hidden}
            if parts.image and parts.network.takes("image"):
                shape["image"] = parts.image
            gate.network = _built_part(parts.network, nn.Module, **shape)
    if (gate.epsilon, gate.experts) != (epsilon, parts.experts):
        raise ComponentError(f"{parts.gate} must pass its experts and epsilon on to Gate.")
    return Mixture(gate, experts, parts.classes, parts.image).float().eval()


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Modules draw from torch's global generators, so borrow those and hand them back unchanged."""
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def _built_part(component: Component, base: type[Part], **given: Any) -> Part:
    module = component.build(**given)
    if not isinstance(module, base):
        name = "moebench.Gate" if base is Gate else "torch.nn.Module"
        raise ComponentError(f"{component} must be a {name}, but is a {type(module).__name__}.")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ComponentError(f"{component} has a lazy layer. Give each layer its size.")
    return module
