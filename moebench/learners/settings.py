"""What is fitted and how: the `model.*`, `train.*`, `epsilon` and `bounds.delta` keys."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from moebench.core import checks
from moebench.core.errors import UserError
from moebench.engines.recipe import OPTIMIZERS, SCHEDULES, Recipe

BASELINES = ("logistic", "boosting", "mlp")
MIXTURE_KINDS = ("mixture", "certified")


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are the paper's model."""

    name: str = "paper"
    kind: str = "mixture"
    version: int = 1
    experts: int = 100
    hidden: int = 64
    gate: str = "frobenius"
    intercept: bool = False
    prior_share: float | str = "auto"
    members: str = "tuned"
    member_kind: str = "mixture"
    epsilons: tuple[float, ...] = ()
    weighing_share: float = 0.25


_IDENTITY = ("model.name", "model.kind", "model.version", "bounds.delta")
_TRAINING = ("model.intercept", *(f"train.{field.name}" for field in fields(Recipe)))
_MIXTURE = (*_IDENTITY, "model.experts", "model.hidden", "model.gate", *_TRAINING)
_AGGREGATE = ("model.members", "model.member_kind", "model.epsilons", "model.weighing_share")
_KEYS_OF_KIND = {
    "mixture": (*_MIXTURE, "epsilon"),
    "certified": (*_MIXTURE, "epsilon", "model.prior_share"),
    "aggregate": (*_MIXTURE, *_AGGREGATE),
    "linear": (*_IDENTITY, *(key for key in _TRAINING if key != "train.gate_lr_ratio")),
    **dict.fromkeys(BASELINES, _IDENTITY),
}


@dataclass(frozen=True)
class Method:
    model: ModelSettings
    train: Recipe
    epsilon: float  # 0 where it does not apply
    delta: float

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Method":
        """Check flat settings, and forget those that do not apply to the kind of model."""
        kind = checks.one_of(_KEYS_OF_KIND)("model.kind", values["model.kind"])
        keys = _applicable(kind, values.get("model.member_kind"))
        checked = {key: _CHECKS[key](key, values[key]) for key in keys if key in values}
        if kind == "linear":  # a mixture of one, whose gate has nothing to decide
            checked |= {"model.experts": 1, "model.hidden": 1}

        def section(prefix: str) -> dict[str, Any]:
            return {k.removeprefix(prefix): v for k, v in checked.items() if k.startswith(prefix)}

        model, train = ModelSettings(**section("model.")), Recipe(**section("train."))
        return cls(model, train, checked.get("epsilon", 0.0), checked["bounds.delta"])

    @property
    def trains_mixtures(self) -> bool:
        return self.model.kind not in BASELINES

    @property
    def learns_priors(self) -> bool:
        return self.applies("model.prior_share")

    @property
    def epsilons(self) -> tuple[float, ...]:
        """The ε of each mixture that a run trains."""
        return self.model.epsilons or ((self.epsilon,) if self.trains_mixtures else ())

    def applies(self, key: str) -> bool:
        return key in _applicable(self.model.kind, self.model.member_kind)

    def values(self) -> dict[str, Any]:
        """The applicable settings, flat and fit for JSON. `parse` takes them back."""
        flat = {"epsilon": self.epsilon, "bounds.delta": self.delta}
        flat |= {f"model.{key}": value for key, value in asdict(self.model).items()}
        flat |= {f"train.{key}": value for key, value in asdict(self.train).items()}
        return {key: _plain(value) for key, value in flat.items() if self.applies(key)}


def _applicable(kind: str, member_kind: str | None) -> tuple[str, ...]:
    of_members = kind == "aggregate" and member_kind == "certified"
    return _KEYS_OF_KIND[kind] + (("model.prior_share",) if of_members else ())


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return "inf" if value == math.inf else value


def _gate(key: str, value: Any) -> str:
    from moebench.model.gates import GATES  # loads torch, which --help must not

    return checks.one_of(GATES)(key, value)


def _epsilons(key: str, value: Any) -> tuple[float, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not items:
        raise UserError(f"{key} needs at least one ε, such as [0.5,2,inf]; got {value!r}.")
    return tuple(sorted({checks.epsilon(key, item) for item in items}))


_CHECKS: dict[str, checks.Check] = {
    "epsilon": checks.epsilon,
    "bounds.delta": checks.fraction,
    "model.name": lambda key, value: str(value),
    "model.kind": checks.one_of(_KEYS_OF_KIND),
    "model.version": checks.whole(1),
    "model.experts": checks.whole(1),
    "model.hidden": checks.whole(1),
    "model.gate": _gate,
    "model.intercept": checks.switch,
    "model.prior_share": checks.auto_or(checks.fraction),
    "model.members": lambda key, value: str(value),
    "model.member_kind": checks.one_of(MIXTURE_KINDS),
    "model.epsilons": _epsilons,
    "model.weighing_share": checks.fraction,
    "train.epochs": checks.whole(0),
    "train.lr": checks.positive,
    "train.batch_size": checks.whole(1),
    "train.optimizer": checks.one_of(OPTIMIZERS),
    "train.gate_lr_ratio": checks.nonnegative,
    "train.schedule": checks.one_of(SCHEDULES),
    "train.weight_decay": checks.nonnegative,
    "train.warmup": checks.number(lambda value: 0 <= value <= 1, "from 0 to 1"),
    "train.dropout": checks.auto_or(checks.number(lambda value: 0 <= value < 1, "in [0, 1)")),
    "train.sharpen": checks.positive,
}
