"""A mixture's parts as the settings name them, and building it from a seed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import nn

from moebench.core.components import Component
from moebench.core.errors import ComponentError
from moebench.model.gates import Gate
from moebench.model.mixture import Mixture
from moebench.model.networks import MLPNetwork

Part = TypeVar("Part", bound=nn.Module)
_GENERATOR_LOCK = threading.RLock()


@dataclass(frozen=True)
class Architecture:
    gate: Component
    network: Component
    expert: Component
    experts: int
    hidden: int

    @property
    def components(self) -> tuple[Component, ...]:
        return self.gate, self.network, self.expert

    def build(self, features: int, epsilon: float, seed: int) -> Mixture:
        """Its starting weights are the same for every ε and gate. It is in evaluation mode."""
        sizes = {"in_features": features, "experts": self.experts}
        with seeded(seed), torch.device("cpu"):
            gate = _built(self.gate, Gate, **sizes, epsilon=epsilon, hidden=self.hidden)
            experts = _built(self.expert, nn.Module, **sizes, classes=2)
            # A gate comes with the paper's network. Another is drawn last, to leave the rest alike.
            if self.network.target is not MLPNetwork or self.network.arguments != "{}":
                shape = {"in_features": features, "hidden": self.hidden}
                gate.network = _built(self.network, nn.Module, **shape)
        if (gate.epsilon, gate.experts) != (epsilon, self.experts):
            raise ComponentError(f"{self.gate} must pass its experts and epsilon on to Gate.")
        return Mixture(gate, experts).float().eval()


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Modules draw from torch's global generators, so borrow those and hand them back unchanged."""
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def _built(component: Component, base: type[Part], **given: Any) -> Part:
    module = component.build(**given)
    if not isinstance(module, base):
        name = "moebench.Gate" if base is Gate else "torch.nn.Module"
        raise ComponentError(f"{component} must be a {name}, but is a {type(module).__name__}.")
    return module
