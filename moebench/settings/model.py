"""The `model.*` and `train.*` keys, `epsilon` and `bounds.delta`: their defaults and checks.

Imports nothing heavy.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from moebench.core import checks
from moebench.core.components import Component
from moebench.core.errors import IncompleteError, UserError
from moebench.settings.parts import parse_gate, parse_part
from moebench.settings.train import OPTIMIZERS, PENALTIES, SCHEDULES, TrainSettings


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are the paper's model. Once checked, a key that names a component holds one."""

    name: str = "paper"
    kind: Any = None  # "estimator" where there is one, else "mixture"
    version: int = 1
    experts: Any = 100  # or "auto"
    hidden: int = 64
    gate: Any = "frobenius"
    network: Any = "mlp"
    networks: Any = 1  # that a ranked gate averages, or any gate of a regression has; or "auto"
    expert: Any = "linear"
    mixing: str = "draw"
    intercept: bool = False
    robust_features: bool = False
    prior_share: float | str = "auto"
    calibration_share: float = 0.0  # of the rows, on which a regression's density is calibrated
    members: Any = "tuned"  # a preset, to train at each of `epsilons`; or a list of any presets
    member_kind: Any = None  # filled in from the preset that `members` names
    member_settings: Any = None  # likewise for a list: each member's flat settings
    epsilons: tuple[float, ...] = ()
    weighing_share: float = 0.25
    estimator: Any = None
    sparse: bool | str = "auto"
    scale_target: bool | str = False  # of a rival


DEFAULTS = {
    **{f"model.{name}": value for name, value in asdict(ModelSettings()).items()},
    **{f"train.{name}": value for name, value in asdict(TrainSettings()).items()},
    "epsilon": 2,
    "bounds.delta": 0.05,
}
MEMBER_KINDS = ("mixture", "certified")


def is_of_learner(key: str) -> bool:
    return key == "epsilon" or key.startswith(("model.", "train."))


def kind_of(values: Mapping[str, Any]) -> Any:
    is_listed = isinstance(values.get("model.members"), list | tuple)
    if is_listed and values.get("model.kind") == "aggregate":
        return "combination"
    return values.get("model.kind") or ("estimator" if values.get("model.estimator") else "mixture")


def _epsilons(key: str, value: Any) -> tuple[float, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not items:
        raise UserError(f"{key} needs at least one ε, such as [0.5,2,inf]; got {value!r}.")
    return tuple(sorted({checks.epsilon(key, item) for item in items}))


def _members(key: str, value: Any) -> str | tuple[str, ...]:
    if not isinstance(value, list | tuple):
        return str(value)
    if not all(isinstance(name, str) for name in value) or not len(set(value)) == len(value) > 1:
        raise UserError(
            f"{key} must list two presets or more, each once, such as [tuned,boosting]; got "
            f"{value!r}. Without brackets it names one preset, to train at each of model.epsilons."
        )
    return tuple(value)


def _class_weight(key: str, value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) >= 2:
        return tuple(checks.positive(key, weight) for weight in value)
    chosen = checks.one_of(("none", "balanced"))(key, "none" if value is None else value)
    return None if chosen == "none" else chosen


def _estimator(key: str, value: Any) -> Component:
    if value is None:
        raise IncompleteError(
            f"model=estimator needs a classifier or regressor: {key}._target_=sklearn.svm.SVC."
        )
    return Component.parse(key, value)


CHECKS: dict[str, checks.Check] = {
    "bounds.delta": checks.fraction,
    **dict.fromkeys(("model.name", "model.kind"), lambda key, value: str(value)),
    "model.members": _members,
    **dict.fromkeys(("model.version", "model.hidden"), checks.whole(1)),
    **dict.fromkeys(("model.experts", "model.networks"), checks.auto_or(checks.whole(1))),
    "model.gate": parse_gate,
    **dict.fromkeys(("model.network", "model.expert"), parse_part),
    "model.mixing": checks.one_of(("draw", "average")),
    **dict.fromkeys(("model.intercept", "model.robust_features"), checks.switch),
    "model.prior_share": checks.auto_or(checks.fraction),
    "model.calibration_share": checks.number(lambda value: 0 <= value <= 0.4, "from 0 to 0.4"),
    "model.member_kind": checks.one_of(MEMBER_KINDS),
    "model.epsilons": _epsilons,
    "model.weighing_share": checks.fraction,
    "model.estimator": _estimator,
    **dict.fromkeys(("model.sparse", "model.scale_target"), checks.auto_or(checks.switch)),
    "train.epochs": checks.auto_or(checks.whole(0)),
    "train.lr": checks.positive,
    "train.batch_size": checks.whole(1),
    "train.optimizer": checks.one_of(OPTIMIZERS),
    "train.adam_beta2": checks.fraction,
    "train.gate_lr_ratio": checks.nonnegative,
    "train.gate_scale": checks.auto_or(checks.positive),
    "train.schedule": checks.one_of(SCHEDULES),
    "train.weight_decay": checks.nonnegative,
    "train.warmup": checks.unit_interval,
    "train.dropout": checks.auto_or(checks.share),
    "train.sharpen": checks.number(lambda value: value >= 1e-30, "of at least 1e-30"),
    "train.class_weight": _class_weight,
    "train.shift": checks.whole(0),
    "train.objective": parse_part,
    "train.penalty": lambda key, value: None if value in (None, "none") else parse_part(key, value),
    "train.run_decay": checks.nonnegative,
    **{f"train.{name}": checks.nonnegative for name in PENALTIES},
}
