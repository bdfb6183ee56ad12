"""How data sets, models and settings are named and ordered for a reader."""

from collections.abc import Iterable, Sequence
from typing import Any

from moebench.report.gates import GATE, SOFTMAX, TOP_K, K
from moebench.report.text import listed, setting_text
from moebench.results.merge import canonical

WORD = "word"  # the key of a label that is no setting, and is shown as it is
LABEL_LEAK = "heart_label_leak"
LABEL_LEAK_NOTE = (
    "Heart (label leak) is a diagnostic: the label is among the features, so its figures say "
    "nothing about heart disease."
)

_MODEL_ORDER = (  # with the names that stored folders may have
    *("paper", "tuned", "tuned_v1", "certified", "certified_v1", "aggregate", "conv", "moe"),
    *("linear", "linear_v1"),
    *("logistic", "boosting", "catboost", "mlp", "forest", "svm", "majority"),
)
_TITLES = {
    "ads": "Ads",
    "breast_cancer": "Breast Cancer",
    "diabetes_progression": "Diabetes Progression",
    "heart": "Heart",
    LABEL_LEAK: "Heart (label leak)",
    "moons": "Moons",
    "mnist": "MNIST",
    "mnist_10": "MNIST-10",
    "fashion_mnist": "Fashion-MNIST",
    **{f"mnist_{a}v{b}": f"MNIST {a} vs {b}" for a in range(10) for b in range(10)},
}
_GATE_TITLES = {SOFTMAX: "Softmax", "switch": "Switch", TOP_K: "Top-k"}


def title(key: str, value: Any) -> str:
    """One setting, for a reader: "Breast Cancer", "No LDP", "ε = 2", "experts = 10"."""
    text = setting_text(value)
    if key == "dataset":
        return _TITLES.get(text, text)
    if key in ("model", WORD):
        return text
    if key == GATE and text in _GATE_TITLES:
        return _GATE_TITLES[text]
    if key == "epsilon":
        return "No LDP" if text == "inf" else f"ε = {text}"
    if key == "train_size" and value is None:
        return "all training rows"
    return f"{key.split('.', 1)[-1]} = {text}"


def title_parts(settings: Iterable[tuple[str, Any]]) -> list[str]:
    """A title for each setting, but one for `top_k` and its k: "Top-2"."""
    labels = list(settings)
    k = dict(labels).get(K) if (GATE, TOP_K) in labels else None
    return [
        f"Top-{k}" if k and key == GATE else title(key, value)
        for key, value in labels
        if not (k and key == K)
    ]


def titles(settings: Iterable[tuple[str, Any]]) -> str:
    return ", ".join(title_parts(settings))


def listed_titles(names: Sequence[str]) -> str:
    """Titles as prose. One with commas of its own is put as "tuned (ε = 2)"."""
    parts = (name.partition(", ") for name in names)
    return listed([f"{first} ({rest})" if rest else first for first, _, rest in parts])


def sort_key(key: str, value: Any) -> tuple:
    """Sorts a key's values: No LDP and then ε ascending, mixtures before baselines."""
    if key == "epsilon":
        return (value is None, value != "inf", canonical(value))
    if key == "train_size":
        return (value is None, canonical(value))
    if key == "model" and value in _MODEL_ORDER:
        return (False, _MODEL_ORDER.index(value), ())
    return (True, 0, canonical(value))
