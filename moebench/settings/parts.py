"""The built-in parts of a mixture, by the names that settings give them."""

import json
from collections.abc import Mapping
from typing import Any

from moebench.core import checks
from moebench.core.components import TARGET, Component
from moebench.core.errors import UserError

RAMPS, TOP_K = 192, 2
BUILT_IN = {
    "model.gate": {
        "frobenius": "moebench.model.gates.FrobeniusGate",
        "box": "moebench.model.gates.BoxGate",
        "response": "moebench.model.gates.ResponseGate",
        "ranked": "moebench.model.ranked.RankedGate",
        "softmax": "moebench.model.gates.SoftmaxGate",
        "top_k": "moebench.model.sparse_gates.TopKGate",
        "switch": "moebench.model.sparse_gates.SwitchGate",
    },
    "model.network": {
        "mlp": "moebench.model.networks.MLPNetwork",
        "tabular": "moebench.model.networks.TabularNetwork",
        "conv": "moebench.model.networks.ConvNetwork",
    },
    "model.expert": {
        "linear": "moebench.model.experts.LinearExperts",
        "logistic": "moebench.model.experts.LogisticExperts",
        "mlp": "moebench.model.experts.MLPExperts",
        "constant": "moebench.model.experts.ConstantExperts",
    },
    "train.objective": {
        "loss": "moebench.model.objectives.loss",
        "guided": "moebench.model.objectives.guided",
        "likelihood": "moebench.model.objectives.likelihood",
    },
    "train.penalty": {},
}
# What the experts' names stand for in a regression.
MEANS = {
    "linear": "moebench.model.means.LinearMeans",
    "mlp": "moebench.model.means.MLPMeans",
    "constant": "moebench.model.means.ConstantMeans",
}
_GATES_WITHOUT_EPSILON = ("softmax", "top_k", "switch")
# The objectives of a ranked gate's two stages, which no user needs to name.
CROSS_ENTROPY = "moebench.model.objectives.cross_entropy"
RANKED_LOSS = "moebench.model.objectives.ranked_loss"


def parse_part(key: str, value: Any) -> Component:
    return value if isinstance(value, Component) else Component.parse(key, value, BUILT_IN[key])


def parse_gate(key: str, value: Any) -> Component:
    """`top_k` gets all its arguments, so that equal gates have equal settings."""
    gate = parse_part(key, value)
    if name_of(gate) != "top_k":
        return gate
    given = json.loads(gate.arguments)
    k, noise = given.pop("k", TOP_K), given.pop("noise", 0.0)
    if given:
        raise UserError(f"{key}=top_k takes k and noise, but no {min(given)}.")
    noise = checks.nonnegative(f"{key}.noise", float(noise) if isinstance(noise, bool) else noise)
    return parse_part(key, {TARGET: "top_k", "k": checks.whole(1)(f"{key}.k", k), "noise": noise})


def without_top_k_arguments(gate: Any) -> Any:
    """The value of `model.gate`, so that a sweep may hold `top_k` beside our other gates."""
    others = [name for name in BUILT_IN["model.gate"] if name != "top_k"]
    if isinstance(gate, Mapping) and gate.get(TARGET) in others:
        return {key: value for key, value in gate.items() if key not in ("k", "noise")}
    return gate


def name_of(part: Component) -> str:
    """One of ours has its short name, even where the settings give its path."""
    if part.is_built_in:
        return part.name
    names = {path: name for name, path in BUILT_IN[part.key].items()}
    return names.get(part.path, part.name)


def has_epsilon(gate: Component) -> bool:
    """Only a user's gate has to be imported for the answer."""
    if gate.is_built_in:
        return gate.name not in _GATES_WITHOUT_EPSILON
    return bool(getattr(gate.target, "has_epsilon", True))
