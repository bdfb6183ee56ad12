"""What settings say of the gate. At ε = ∞ every gate with an ε but one is the plain softmax."""

from functools import cache
from typing import Any

from moebench.settings.presets import CONF, preset

GATE, SOFTMAX, RANKED = "model.gate", "softmax", "ranked"
Settings = dict[str, Any]


def is_of_gate(key: str) -> bool:
    """The gate's name, or one of its arguments."""
    return key == GATE or key.startswith(f"{GATE}.")


def without_gate(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if not is_of_gate(key)}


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
