"""What settings say of the gate. At ε = ∞ every gate with an ε but one is the plain softmax."""

from functools import cache
from typing import Any

from moebench.report.keys import belongs_to
from moebench.results.merge import is_regression
from moebench.settings.presets import CONF, preset

GATE, SOFTMAX, RANKED = "model.gate", "softmax", "ranked"
TOP_K, K = "top_k", "model.gate.k"
MIXING = "model.mixing"
_OF_ROUTER = (MIXING, "train.balance", "train.entropy", "train.z_loss")
Settings = dict[str, Any]


def router_of(settings: Settings) -> Settings:
    """The gate as it was named, the mixing and the penalties on the routing."""
    rest = without_gate(settings)
    return {key: value for key, value in settings.items() if key not in rest or key in _OF_ROUTER}


def averages(settings: Settings) -> bool:
    return settings.get(MIXING) == "average"


def without_gate(settings: Settings) -> Settings:
    """Less the gate's name, its arguments, and the keys that only some gates read."""
    return {k: v for k, v in settings.items() if not belongs_to(k, GATE, is_regression(settings))}


def is_gate_replaced(settings: Settings) -> bool:
    """Whether the softmax runs in place of the gate that is named."""
    return settings.get("epsilon") == "inf" and settings.get(GATE, RANKED) != RANKED


def as_run(settings: Settings) -> Settings:
    """With the gate that really runs."""
    return without_gate(settings) | {GATE: SOFTMAX} if is_gate_replaced(settings) else settings


def has_presets_gate(settings: Settings) -> bool:
    """False for a model of the user's, or of an earlier release, which has no preset here."""
    name = settings["model"]
    return name in _presets() and settings[GATE] == preset(name)[GATE]


@cache
def _presets() -> set[str]:
    return {path.stem for path in CONF.glob("model/*.yaml")}
