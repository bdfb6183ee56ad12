"""The built-in parts of a mixture, by the names that settings give them."""

from typing import Any

from moebench.core.components import Component

RAMPS = 192
BUILT_IN = {
    "model.gate": {
        "frobenius": "moebench.model.gates.FrobeniusGate",
        "box": "moebench.model.gates.BoxGate",
        "response": "moebench.model.gates.ResponseGate",
        "ranked": "moebench.model.ranked.RankedGate",
        "softmax": "moebench.model.gates.SoftmaxGate",
    },
    "model.network": {
        "mlp": "moebench.model.networks.MLPNetwork",
        "tabular": "moebench.model.networks.TabularNetwork",
        "conv": "moebench.model.networks.ConvNetwork",
    },
    "model.expert": {
        "linear": "moebench.model.experts.LinearExperts",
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
_GATES_WITHOUT_EPSILON = ("softmax",)
# The objectives of a ranked gate's two stages, which no user needs to name.
CROSS_ENTROPY = "moebench.model.objectives.cross_entropy"
RANKED_LOSS = "moebench.model.objectives.ranked_loss"


def parse_part(key: str, value: Any) -> Component:
    return value if isinstance(value, Component) else Component.parse(key, value, BUILT_IN[key])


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
