"""Config keys and columns in words, for the figures. Tables keep the keys, which one can type."""

from collections.abc import Iterable
from typing import Any

from moebench.report.certificates import BOUNDS
from moebench.report.metric import TableMetric
from moebench.report.names import title_parts

_KEYS = {
    "epsilon": "ε",
    "train_size": "training rows",
    "test_size": "share of test rows",
    "val_size": "share of validation rows",
    "data_id": "data",
    "bounds.delta": "δ",
    "model.hidden": "hidden units",
    "model.gate.k": "experts chosen, k",
    "train.lr": "learning rate",
    "train.gate_lr_ratio": "gate's relative learning rate",
    "train.adam_beta2": "Adam's β₂",
    "train.balance": "weight of load balancing",
    "train.entropy": "weight of entropy",
    "train.z_loss": "weight of z-loss",
    "train.mean_error": "weight of the mean's error",
    "train.run_decay": "weight decay over the run",
    "train.sharpen": "sharpening",
    "train.shift": "shift in pixels",
    "train.warmup": "warm-up",
}
_COLUMNS = {
    "epsilon_observed": "observed ε",
    "epsilon_certified": "certified ε",
    **{column: f"{name} bound" for column, name in BOUNDS.items() if column.startswith("bound")},
}
_WORDS = {"val": "validation", "neg": "negative", "roc": "ROC", "auc": "AUC", "r2": "R²"}


def key_words(key: str) -> str:
    return _KEYS.get(key, key.rpartition(".")[2].replace("_", " "))


def label_words(labels: Iterable[tuple[str, Any]]) -> str:
    """As `titles`, with "learning rate = 0.1" for "lr = 0.1"."""
    labels = list(labels)
    words = {key.split(".", 1)[-1]: key_words(key) for key, _ in labels}
    parts = (part.partition(" = ") for part in title_parts(labels))
    return ", ".join(
        (words.get(key, key) if rest else key) + sign + rest for key, sign, rest in parts
    )


def metric_words(metric: TableMetric) -> str:
    words = metric.title.replace("_", " ").split()
    return _COLUMNS.get(metric.column, " ".join(_WORDS.get(word, word) for word in words))
