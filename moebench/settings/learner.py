"""All that decides a fit: the checked `model.*` and `train.*` keys, ε, δ and the data's task."""

import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from moebench.core import checks
from moebench.core.components import Component
from moebench.core.errors import UserError
from moebench.core.images import Image
from moebench.settings.by_task import for_task
from moebench.settings.flat import section
from moebench.settings.model import CHECKS, DEFAULTS, ModelSettings, kind_of
from moebench.settings.parts import (
    CROSS_ENTROPY,
    RAMPS,
    RANKED_LOSS,
    has_epsilon,
    name_of,
    parse_part,
)
from moebench.settings.train import PENALTIES, TrainSettings
from moebench.tasks.base import Task
from moebench.tasks.classification import Classification
from moebench.tasks.regression import Regression

_MOST_AUTOMATIC = 32  # experts; with one for each class, their cost grows as its square
_LEAST_RANKED = 16
_FOR_NUMBERS, _RANKED_FOR_NUMBERS = 16, 64  # the nearest of those answers, so they must lie densely
_NETWORKS, _NETWORKS_FOR_NUMBERS, _MANY_ROWS = 2, (6, 3), 25_000
_MEAN_ERROR_OF_NETWORKS = 1.0
_CALMER = 5
_BY_ERROR = ("loss", "guided")  # the objectives that train no σ
_EXACT = 1024.0  # a sharpening that makes a softmax an argmax, and is undone without rounding
_PARTS = ("model.gate", "model.network", "model.expert")
_TRAIN = tuple(key for key in DEFAULTS if key.startswith("train."))
_FEATURES = ("model.intercept", "model.robust_features")
_SIZES = ("model.networks", "model.experts", "model.hidden")
_MIXTURE = (*_PARTS, "model.mixing", "model.calibration_share", *_SIZES, *_FEATURES, *_TRAIN)
_OF_A_GATE = tuple(f"train.{name}" for name in ("gate_lr_ratio", "gate_scale", *PENALTIES))
_DEFAULT_PARTS = {key: CHECKS[key](key, DEFAULTS[key]) for key in (*_PARTS, "train.objective")}
_OF_EVERY_KIND = ("model.name", "model.kind", "model.version", "bounds.delta")
_OF_KIND = {
    "mixture": _MIXTURE,
    "certified": (*_MIXTURE, "model.prior_share"),
    "aggregate": ("model.members", "model.member_kind", "model.epsilons", "model.weighing_share"),
    "combination": ("model.members", "model.weighing_share"),  # an aggregate of listed members
    "linear": (*_FEATURES, *(key for key in _TRAIN if key not in _OF_A_GATE)),
    "estimator": ("model.estimator", "model.sparse", "model.scale_target", "train.class_weight"),
}


@dataclass(frozen=True)
class LearnerSettings:
    """A key that does not apply has its default, so that equal fits have equal settings."""

    model: ModelSettings
    train: TrainSettings
    epsilon: float | None  # None where it does not apply
    delta: float
    # Of the data, which no setting decides:
    task: Task = field(default_factory=Classification)
    image: Image = ()
    members: tuple[Self, ...] = ()  # of a combination, in the order of their names

    @classmethod
    def parse(cls, values: Mapping[str, Any], is_regression: bool = False) -> Self:
        """From flat settings."""
        values = for_task({k: v for k, v in values.items() if k in DEFAULTS}, is_regression)
        task = Regression() if is_regression else Classification()
        kind = checks.one_of(_OF_KIND)("model.kind", kind_of(values))
        keys = _keys(kind, values.get("model.member_kind"))
        given = DEFAULTS | dict(values) | {"model.kind": kind}
        found = _DEFAULT_PARTS | {key: CHECKS[key](key, given[key]) for key in keys}
        for key in _unread(found, task):
            found.pop(key, None)
        if kind == "linear":  # a mixture whose gate has nothing to decide
            found |= {"model.experts": 1, "model.hidden": 1}
        if kind == "estimator" and found["model.name"] == DEFAULTS["model.name"]:  # it has none
            found["model.name"] = found["model.estimator"].name.rpartition(".")[2]

        gate, epsilon = found["model.gate"], None
        if kind == "aggregate" and not has_epsilon(gate):
            raise UserError(
                f"model=aggregate weighs mixtures over ε, and {gate} has no ε. "
                "Choose one that has, such as model.gate=response."
            )
        if kind in ("mixture", "certified") and has_epsilon(gate):
            epsilon = checks.epsilon("epsilon", given["epsilon"])
        model, train = section(found, "model"), section(found, "train")
        parsed = cls(
            ModelSettings(**model), TrainSettings(**train), epsilon, found["bounds.delta"], task
        )
        _refuse_clashes(parsed)
        if kind != "combination":
            return parsed
        if not given["model.member_settings"]:
            raise UserError("To combine models, write model=aggregate model.members=[NAME,NAME].")
        members = (cls.parse(each, is_regression) for each in given["model.member_settings"])
        return replace(parsed, members=tuple(members))

    def for_data(
        self, classes: int, image: Image, given_range: tuple[float, float] | None = None
    ) -> Self:
        """Settings that were parsed for a regression take no classes."""
        assert self.task.is_regression == (not classes)
        task = Classification(classes) if classes else Regression(given_range=given_range)
        members = tuple(each.for_data(classes, image, given_range) for each in self.members)
        return replace(self, task=task, image=image, members=members)

    def for_rows(self, rows: int) -> Self:
        """With the number of its networks. Those of a large table differ less, and cost more."""
        if self.model.networks != "auto":
            return self
        count = _NETWORKS_FOR_NUMBERS[rows > _MANY_ROWS] if self.task.is_regression else _NETWORKS
        return replace(self, model=replace(self.model, networks=count))

    def with_train(self, **changes: Any) -> Self:
        members = tuple(each.with_train(**changes) for each in self.members)
        return replace(self, train=replace(self.train, **changes), members=members)

    def of_network(self) -> Self:
        """One of its networks, as the mixture that trains it.

        A ranked gate's has an expert for each class or, for numbers, is the usual mixture.
        """
        model = replace(self.model, networks=1)
        if not self.is_ranked:
            return replace(self, model=model)
        plain: dict[str, Any] = dict.fromkeys(("warmup", *PENALTIES), 0.0)
        if self.task.is_regression:
            expert, experts, objective = "linear", _FOR_NUMBERS, "likelihood"
            plain["mean_error"] = _MEAN_ERROR_OF_NETWORKS
        else:
            expert, experts, objective = "constant", self.task.classes, CROSS_ENTROPY
            plain["sharpen"] = _EXACT
        parts = {"gate": "softmax", "expert": expert}
        changes: dict[str, Any] = {k: parse_part(f"model.{k}", name) for k, name in parts.items()}
        model = replace(model, kind="mixture", experts=experts, epsilons=(), **changes)
        train = replace(
            self.train, objective=parse_part("train.objective", objective), penalty=None, **plain
        )
        return replace(self, model=model, train=train, epsilon=None)

    def recipe_for_experts(
        self, shape: tuple[int, int], of_networks: TrainSettings
    ) -> TrainSettings:
        """Of the second stage under a ranked gate, on rows of this shape."""
        recipe = self.train.settled_for_experts(*shape, of_networks.dropout)
        if self.task.is_regression:  # at the networks' rate, the experts would not settle
            ratio = recipe.gate_lr_ratio * _CALMER
            recipe = replace(recipe, lr=recipe.lr / _CALMER, gate_lr_ratio=ratio)
        if name_of(recipe.objective) != "guided":
            return recipe
        return replace(recipe, objective=parse_part("train.objective", RANKED_LOSS))

    def trains_experts(self, epsilon: float) -> bool:
        """Whether they have a stage of their own, as under a ranked gate.

        Without LDP that needs only an expert for each class, who always answers it.
        """
        if not self.is_ranked:
            return False
        is_ours = name_of(self.train.objective) == "guided" and not self.train.penalty
        can_stand = name_of(self.model.expert) == "linear" and self.has_constant_feature
        is_free = epsilon == math.inf and not self.train.warmup
        return not (is_free and is_ours and can_stand and self.experts >= self.task.classes)

    def candidates(self, rows: int) -> list[TrainSettings]:
        """The recipes that pilot runs choose among."""
        recipe = self.of_network().train
        if self.task.is_regression:
            return recipe.candidates_for_numbers(rows)
        return recipe.candidates(rows, self.is_ranked or name_of(recipe.objective) == "likelihood")

    def most_epochs(self, rows: int) -> int:
        """Of each of its networks."""
        return max(each.epochs for each in self.candidates(rows))

    def applicable(self) -> dict[str, Any]:
        """The checked value of each key that applies."""
        flat = {"bounds.delta": self.delta}
        flat |= {f"model.{key}": value for key, value in vars(self.model).items()}
        flat |= {f"train.{key}": value for key, value in vars(self.train).items()}
        keys = set(_keys(self.model.kind, self.model.member_kind))
        keys -= _unread(flat, self.task)
        epsilon = {} if self.epsilon is None else {"epsilon": self.epsilon}
        return epsilon | {key: value for key, value in flat.items() if key in keys}

    def values(self) -> dict[str, Any]:
        """What a run's id and a saved model hold. `parse` takes it back."""
        values = {key: _plain(value) for key, value in self.applicable().items()}
        members = [each.values() for each in self.members]
        return values | ({"model.member_settings": members} if members else {})

    def columns(self) -> dict[str, Any]:
        """The settings as reports show them, with a key for each argument of a component."""
        columns: dict[str, Any] = {}
        for key, value in self.applicable().items():
            if key not in ("model.name", "model.kind", "model.member_kind"):
                columns |= value.columns() if isinstance(value, Component) else {key: _plain(value)}
        for name, member in zip(self.model.members, self.members, strict=False):
            own = {k: v for k, v in member.columns().items() if k != "bounds.delta"}
            columns |= {f"model.members.{name}.{key}": value for key, value in own.items()}
        return columns

    def is_the_papers(self, epochs: int) -> bool:
        """Whether it follows the paper's protocol, at whatever ε and δ."""
        return self == replace(_the_papers(epochs), epsilon=self.epsilon, delta=self.delta)

    @property
    def components(self) -> list[Component]:
        own = [value for value in self.applicable().values() if isinstance(value, Component)]
        return own + [part for member in self.members for part in member.components]

    @property
    def mixtures(self) -> list[Self]:
        """What our engines train for it."""
        return [each for each in self.members or [self] if not each.is_rival]

    @property
    def can_be_saved(self) -> bool:
        return not (self.is_rival or self.members)

    @property
    def is_rival(self) -> bool:
        """Whether it is fitted by its own library, and not by one of our engines."""
        return bool(self.model.kind == "estimator")

    @property
    def has_one_gate(self) -> bool:
        return self.model.kind in ("mixture", "certified")

    @property
    def is_ranked(self) -> bool:
        return name_of(self.model.gate) == "ranked"

    @property
    def is_composite(self) -> bool:
        """Whether its gate's networks are trained one by one."""
        return self.is_ranked or self.model.networks != 1

    @property
    def has_constant_feature(self) -> bool:
        """The experts of a regression hold their intercepts themselves."""
        return self.model.intercept and not self.task.is_regression

    @property
    def averages(self) -> bool:
        return self.model.mixing == "average"

    @property
    def top_k(self) -> int | None:
        """The k of that gate."""
        gate = self.model.gate
        return json.loads(gate.arguments)["k"] if name_of(gate) == "top_k" else None

    @property
    def is_certified(self) -> bool:
        """Whether it, or each of its members, is trained for the split bound."""
        return "certified" in (self.model.kind, self.model.member_kind)

    @property
    def epsilons(self) -> tuple[float, ...]:
        """The ε of each mixture that a fit trains. A lone expert's gate gives nothing away."""
        if self.epsilon is not None:
            return (self.epsilon,)
        return self.model.epsilons or (math.inf if self.has_one_gate else 0.0,)

    @property
    def experts(self) -> int:
        if self.model.experts != "auto":
            return int(self.model.experts)
        if self.task.is_regression:
            return _RANKED_FOR_NUMBERS if self.is_ranked else _FOR_NUMBERS
        return min(max(self.task.classes, _LEAST_RANKED * self.is_ranked), _MOST_AUTOMATIC)

    @property
    def weight_vectors(self) -> int:
        """Of all the experts, if they are linear."""
        return self.experts * (1 if self.task.classes <= 2 else self.task.classes)

    @property
    def is_convolutional(self) -> bool:
        return name_of(self.model.network) == "conv"

    @property
    def ramps(self) -> int:
        """The most that the network may have."""
        if name_of(self.model.network) != "tabular":
            return 0
        given = json.loads(self.model.network.arguments).get("ramps")
        return given if isinstance(given, int) else RAMPS


def _refuse_clashes(learner: LearnerSettings) -> None:
    if learner.is_certified and learner.averages:
        raise UserError(
            "model=certified trains for the split bound, which does not hold under "
            "model.mixing=average. Keep draw, or take bound_validation from val_size=0.2."
        )
    if learner.is_ranked and learner.train.z_loss:
        raise UserError(
            "model.gate=ranked has no scores for train.z_loss: its networks are trained "
            "beforehand, on the labels alone. Set train.z_loss=0, or choose another gate."
        )


def _keys(kind: str, member_kind: Any) -> dict[str, None]:
    # An unknown kind of member is refused when its own key is checked.
    members = _OF_KIND.get(member_kind, ()) if kind == "aggregate" else ()
    return dict.fromkeys([*_OF_EVERY_KIND, *_OF_KIND[kind], *members])


def _unread(checked: Mapping[str, Any], task: Task) -> set[str]:
    """The keys that belong to another gate, objective, optimiser or task."""
    is_ranked, kind = name_of(checked["model.gate"]) == "ranked", checked["model.kind"]
    has_density = task.is_regression and name_of(checked["train.objective"]) not in _BY_ERROR
    unread = {
        "model.calibration_share": is_ranked or not has_density,
        "model.networks": not (is_ranked or task.is_regression),
        "model.scale_target": not task.is_regression,
        "train.adam_beta2": checked.get("train.optimizer") == "sgd",
        "train.mean_error": is_ranked or not task.is_regression,
        "train.sharpen": task.is_regression and (is_ranked or kind == "linear"),
    }
    return {key for key, is_unread in unread.items() if is_unread}


@functools.cache
def _the_papers(epochs: int) -> LearnerSettings:
    return LearnerSettings.parse({"train.epochs": epochs})


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return value.value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return "inf" if value == math.inf else value
