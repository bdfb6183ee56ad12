"""Mixtures of linear experts whose gate is locally differentially private.

The public API is `__all__` and `moebench.bounds`. Each name loads its libraries on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moebench.aggregation.estimators import QAggregationClassifier, QAggregationRegressor
    from moebench.aggregation.q import q_aggregate
    from moebench.aggregation.rivals import rival_weights
    from moebench.estimators.classifier import LDPMixtureClassifier
    from moebench.estimators.regressor import LDPMixtureRegressor
    from moebench.model.gates import BoxGate, FrobeniusGate, Gate, ResponseGate
    from moebench.model.privacy import check_gate
    from moebench.sweep.from_python import run
    from moebench.sweep.output import load

__version__ = "0.2.0"
__all__ = [
    "BoxGate",
    "FrobeniusGate",
    "Gate",
    "LDPMixtureClassifier",
    "LDPMixtureRegressor",
    "QAggregationClassifier",
    "QAggregationRegressor",
    "ResponseGate",
    "check_gate",
    "load",
    "q_aggregate",
    "rival_weights",
    "run",
]

_MODULES = {
    **dict.fromkeys(("BoxGate", "FrobeniusGate", "Gate", "ResponseGate"), "model.gates"),
    "check_gate": "model.privacy",
    **dict.fromkeys(("QAggregationClassifier", "QAggregationRegressor"), "aggregation.estimators"),
    "LDPMixtureClassifier": "estimators.classifier",
    "LDPMixtureRegressor": "estimators.regressor",
    "load": "sweep.output",
    "run": "sweep.from_python",
    "q_aggregate": "aggregation.q",
    "rival_weights": "aggregation.rivals",
}


def __getattr__(name: str) -> Any:
    if name == "bounds":
        return importlib.import_module("moebench.bounds")
    if name not in _MODULES:
        raise AttributeError(f"module 'moebench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"moebench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "bounds", "__version__"]
