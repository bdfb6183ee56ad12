"""Building a mixture from its settings and a seed."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import nn

from moebench.core.components import Component
from moebench.core.errors import ComponentError
from moebench.core.streams import Stream
from moebench.model.committee import Committee
from moebench.model.gates import Gate
from moebench.model.gaussian import ExpertGroups, GaussianExperts
from moebench.model.knapsack import Knapsack
from moebench.model.mixture import Mixture
from moebench.model.networks import MLPNetwork
from moebench.model.ranked import RankedByDistance
from moebench.settings.learner import LearnerSettings
from moebench.settings.parts import MEANS, has_epsilon, name_of
from moebench.tasks.regression import Regression

Part = TypeVar("Part", bound=nn.Module)
_GENERATOR_LOCK = threading.RLock()


def build_mixture(learner: LearnerSettings, features: int, epsilon: float, seed: int) -> Mixture:
    """Its starting weights are the same for every ε and gate. It is in evaluation mode."""
    model, sizes = learner.model, {"in_features": features, "experts": learner.experts}
    if learner.is_composite:
        return _composite_mixture(learner, features, epsilon, seed)
    with seeded(seed), torch.device("cpu"):
        gate = _built_gate(model.gate, sizes, epsilon, model.hidden)
        experts = _built_experts(learner, sizes)
        # A gate comes with the paper's network. Another is drawn last, to leave the rest alike.
        if model.network.target is not MLPNetwork or model.network.arguments != "{}":
            shape: dict[str, Any] = {"in_features": features, "hidden": model.hidden}
            if learner.image and model.network.takes("image"):
                shape["image"] = learner.image
            is_unset = (
                name_of(model.network) == "tabular" and "dropout" not in model.network.arguments
            )
            if learner.task.is_regression and is_unset:
                shape["dropout"] = 0.0  # its noise would blur a precise target
            gate.network = _built_part(model.network, nn.Module, **shape)
    return _joined(learner, gate, experts)


def network_seeds(learner: LearnerSettings, seed: int) -> list[int]:
    """One for each network of a composite gate."""
    return Stream.NETWORKS.generator(seed).integers(2**31, size=learner.model.networks).tolist()


def _composite_mixture(
    learner: LearnerSettings, features: int, epsilon: float, seed: int
) -> Mixture:
    parts = [
        build_mixture(
            learner.of_network(), features, math.inf if learner.is_ranked else epsilon, each
        )
        for each in network_seeds(learner, seed)
    ]
    gates = [part.gate for part in parts]
    groups: list[Any] = [part.experts for part in parts]
    if not learner.is_ranked:
        return _joined(learner, Committee(gates), ExpertGroups(groups))
    sizes = {"in_features": features, "experts": learner.experts}
    with seeded(seed), torch.device("cpu"):
        experts = _built_experts(learner, sizes)
        knapsack = Knapsack(**sizes, epsilon=epsilon)
    if isinstance(experts, GaussianExperts):
        return _joined(learner, RankedByDistance(gates, groups, knapsack, experts), experts)
    given = {"classifiers": gates, "knapsack": knapsack, "ranked": experts}
    return _joined(learner, _built_part(learner.model.gate, Gate, **given), experts)


def _joined(learner: LearnerSettings, gate: Gate, experts: nn.Module) -> Mixture:
    return Mixture(learner.task, gate, experts, learner.image, learner.averages).float().eval()


def _built_experts(learner: LearnerSettings, sizes: dict[str, int]) -> nn.Module:
    part, task = learner.model.expert, learner.task
    if not isinstance(task, Regression):
        return _built_part(part, nn.Module, **sizes, classes=task.classes)
    if ours := MEANS.get(name_of(part)):
        part = replace(part, given=ours)
    return GaussianExperts(task, _built_part(part, nn.Module, **sizes), sizes["experts"])


def _built_gate(part: Component, sizes: dict[str, int], epsilon: float, hidden: int) -> Gate:
    given = {**sizes, "epsilon": epsilon, "hidden": hidden}
    if not has_epsilon(part) and part.takes("hidden") and not part.takes("epsilon"):
        del given["epsilon"]
    gate = _built_part(part, Gate, **given)
    if gate.has_epsilon != has_epsilon(part):
        raise ComponentError(f"{part} makes a gate without ε. Name that gate's class itself.")
    if gate.experts != sizes["experts"] or (gate.has_epsilon and gate.epsilon != epsilon):
        raise ComponentError(f"{part} must pass its experts and epsilon on to Gate.")
    return gate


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
