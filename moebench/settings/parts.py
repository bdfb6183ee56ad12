"""The built-in parts of a mixture, by the names that settings give them."""

from typing import Any

from moebench.core.components import Component

RAMPS = 192
BUILT_IN = {
    "model.gate": {
        "frobenius": "moebench.model.gates.FrobeniusGate",
        "box": "moebench.model.gates.BoxGate",
        "response": "moebench.model.gates.ResponseGate",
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
}


def parse_part(key: str, value: Any) -> Component:
    return Component.parse(key, value, BUILT_IN[key])
