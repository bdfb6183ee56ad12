"""`model.scale_target`: whether a rival is fitted to a regression's standardised target.

Even trees are not free of its scale: they take a variance under 2e-16 for none.
"""

import json
from collections.abc import Iterator
from typing import Any

from moebench.core.components import TARGET
from moebench.settings.model import ModelSettings

# The presets' estimators, each with those of its arguments that may read the target's units.
_IN_UNITS = {
    "sklearn.ensemble.HistGradientBoostingRegressor": ("loss", "scoring", "tol"),
    "sklearn.ensemble.RandomForestRegressor": ("criterion", "min_impurity_decrease", "ccp_alpha"),
    "sklearn.linear_model.Ridge": ("fit_intercept",),
    "sklearn.model_selection.GridSearchCV": ("scoring",),
    "sklearn.neural_network.MLPRegressor": ("loss",),
    "sklearn.svm.SVR": ("epsilon",),
    "catboost.CatBoostRegressor": ("loss_function", "objective", "eval_metric", "target_border"),
}
# Values that mean the same in any units. CatBoost's take options after a colon.
_UNITLESS = (
    *("squared_error", "absolute_error", "friedman_mse", "quantile", "loss", "r2"),
    *("neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"),
    *("RMSE", "MAE", "Quantile", "Expectile", "R2", "None", "True"),
)


def scales_target(model: ModelSettings) -> bool:
    return not _why_not(model) if model.scale_target == "auto" else bool(model.scale_target)


def scaling_notes(model: ModelSettings) -> list[str]:
    if model.scale_target != "auto" or not (cause := _why_not(model)):
        return []
    return [
        f"model={model.name} gets the target in its own units, which {cause} may need. "
        "model.scale_target=true standardises it, as the preset does."
    ]


def _why_not(model: ModelSettings) -> str | None:
    """What the user has put into a preset that may expect the target as it is."""
    estimator = {TARGET: model.estimator.name, **json.loads(model.estimator.arguments)}
    return next(_readers_of_units(estimator), None)


def _readers_of_units(estimator: dict[str, Any]) -> Iterator[str]:
    if estimator[TARGET] not in _IN_UNITS:
        yield estimator[TARGET]
        return
    for name, value in estimator.items():
        if isinstance(value, dict) and TARGET in value:
            yield from _readers_of_units(value)
        elif name in _IN_UNITS[estimator[TARGET]] and str(value).split(":")[0] not in _UNITLESS:
            yield f"its {name}"
