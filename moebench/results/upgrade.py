"""What it takes to open the output folders of earlier releases."""

import re
from dataclasses import replace
from typing import Any

from moebench.core.components import TARGET
from moebench.results.record import Record

# The keys that came later, at the values that earlier releases implied, by a key that they go with.
_LATER_KEYS: dict[str, dict[str, Any]] = {
    "dataset.deduplicate": {"dataset.repeats": "unknown"},
    "dataset.path": {"dataset.max_bytes": 4_000_000_000},
    "dataset.task": {"dataset.deactivated": False},
    "model.gate": {
        "model.network": "mlp",
        "model.expert": "linear",
        "model.mixing": "draw",
    },
    "train.gate_lr_ratio": {
        "train.balance": 0.0,
        "train.entropy": 0.0,
        "train.z_loss": 0.0,
        "train.gate_scale": 1.0,
    },
    "model.intercept": {"model.robust_features": False},
    "train.lr": {"train.shift": 0, "train.objective": "loss", "train.run_decay": 0.0},
}
# The plans of 0.1 have nothing but the names of its three rivals.
_FIRST_RIVALS: dict[str, dict[str, Any]] = {
    "logistic": {
        "model.estimator": "sklearn.model_selection.GridSearchCV",
        "model.estimator.estimator": "sklearn.linear_model.LogisticRegression",
        "model.estimator.estimator.max_iter": 1000,
        "model.estimator.param_grid.C": [0.01, 0.1, 1, 10, 100],
        "model.estimator.cv": 3,
        "model.estimator.scoring": "neg_log_loss",
        "model.sparse": True,
    },
    "boosting": {
        "model.estimator": "sklearn.ensemble.HistGradientBoostingClassifier",
        "model.sparse": "auto",
    },
    "mlp": {
        "model.estimator": "sklearn.neural_network.MLPClassifier",
        "model.estimator.hidden_layer_sizes": [64, 64],
        "model.sparse": True,
    },
}
# What the warnings in old plans show.
_REPEATS = re.compile(r"[\d,]+ of [\d,]+ rows repeat an earlier row")
_NO_OVERLAP = re.compile(r", and 0 of [\d,]+ test rows repeat")  # said of a fixed split alone
_IDENTIFIER = re.compile(
    r"identifier.*used as a feature|alone gives the label"
    r"|Column '(.*[ _.-])?(?i:id|key|no|nr|number|.*[a-z](?-i:I[dD]))' has [\d,]+ categories \("
)
# scikit-learn's scorers that read predict_proba. So may a user's function, whose name has a dot.
_OF_PROBABILITIES = re.compile(r"log_loss|brier|roc_auc|average_precision|top_k|\.")

_OLD_RULE = (
    "The rows may be copies or a distorted sample, or a column may tell which row it is, which an "
    "earlier moebench let pass. Run it again."
)
_UNDECLARED = (
    "dataset.deduplicate removed any repeated rows without declaring them copies. Run it again, "
    "with dataset.repeats=copies if they are."
)
_UNCHECKED = (
    "An earlier moebench judged these rows independent, but could miss copies, identifiers and "
    "dates among the features. Run them again before you quote a bound."
)
_SPLIT_REPEATS = (
    "An earlier moebench split these rows without regard to their repeats, so its test losses may "
    "flatter. Run them again."
)
_OLD_PROBABILITIES = (
    "An earlier moebench gave the metric {} a predict_proba that read a guided mixture's gate "
    "network directly. A figure from those probabilities is not the mixture's. Run them again."
)


def with_later_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """Keys that came later take their defaults, so that old and new runs share their cells."""
    later = [keys for beside, keys in _LATER_KEYS.items() if beside in settings]
    if settings.get("train.optimizer", "sgd") != "sgd":
        later.append({"train.adam_beta2": 0.999})
    if "model.version" in settings and not {"model.estimator", "train.lr"} & set(settings):
        later.append(_FIRST_RIVALS.get(settings["model"], {}))
    return settings | {k: v for keys in later for k, v in keys.items() if k not in settings}


def without_former_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """As a run would be set today. runs.csv still has what its plan says."""
    today = dict(settings)
    if today.pop("dataset.deduplicate", False):
        today["dataset.repeats"] = "copies"
    return today


def undeclared_copies(settings: dict[str, Any]) -> str:
    """Why such a run is not strict, though it stands in the cell of dataset.repeats=copies."""
    is_declared = settings.get("dataset.repeats") == "copies"
    return _UNDECLARED if settings.get("dataset.deduplicate") and not is_declared else ""


def judged_today(record: Record, settings: dict[str, Any], warnings: list[str]) -> Record:
    """An old record under today's rule of strictness, as far as its plan shows the facts.

    Its numbers stay. What else is in doubt about them is added to `warnings`.
    """
    if record.format > 1:
        return record
    metrics, reason = record.metrics, record.details.get("not_strict_because")
    is_own_data, repeats = "dataset.target" in settings, list(filter(_REPEATS.search, warnings))
    is_doubtful = (
        repeats
        or (is_own_data and any(map(_IDENTIFIER.search, warnings)))
        or (reason is None and settings.get("dataset.deduplicate"))
    )
    if not metrics.get("rows_independent", True):
        reason = reason or "The rows are not independent draws."
    elif is_doubtful:
        metrics = metrics | {"bounds_strict": False, "rows_independent": False}
        reason = f"{reason or ''} {_OLD_RULE}".strip()
    elif not metrics.get("bounds_strict", True):
        reason = reason or "The preprocessing was fitted on the rows that the bound is computed on."

    caveats = [_UNCHECKED] * bool(is_own_data and metrics.get("rows_independent"))
    caveats += [_SPLIT_REPEATS for text in repeats if not _NO_OVERLAP.search(text)]
    if settings.get("train.objective") == "guided":
        names = [m[TARGET] if isinstance(m, dict) else m for m in settings.get("metrics", ())]
        caveats += map(_OLD_PROBABILITIES.format, filter(_OF_PROBABILITIES.search, names))
    warnings += [caveat for caveat in dict.fromkeys(caveats) if caveat not in warnings]
    details = record.details | {"not_strict_because": reason or ""}
    return replace(record, metrics=metrics, details=details)
