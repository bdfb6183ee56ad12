"""Which parts each kernel has. Nothing else asks; the torch engine has them all.

A kernel lists what it takes beyond the paper's protocol, so it lacks a new key until it says so.
The kernels are kept beside the compiled torch step because that is slower, above all on single
examples and on sparse rows, which it makes dense.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from moebench.core.components import Component
from moebench.settings.learner import LearnerSettings
from moebench.settings.model import DEFAULTS
from moebench.settings.parts import name_of
from moebench.settings.train import PENALTIES, TrainSettings

ANY = ()
_PARTS = ("gate", "network", "expert")


@dataclass(frozen=True)
class Kernel:
    has: Mapping[str, tuple[Any, ...]]  # for each key, its further values
    classes: tuple[int, float] = (0, math.inf)  # the least and the most; a regression has none
    instead: Mapping[str, Any] = field(default_factory=dict)  # what it has for the paper's value

    def lacks(self, learner: LearnerSettings) -> list[str]:
        """The settings, as `key=value`, that this kernel cannot train by."""
        parts = {f"model.{name}": getattr(learner.model, name) for name in _PARTS}
        task = learner.task
        has_task = self.classes[0] <= task.classes <= self.classes[1]
        return [*self._lacking(parts), *self.lacks_of(learner.train), *[str(task)] * (not has_task)]

    def lacks_of(self, recipe: TrainSettings) -> list[str]:
        return self._lacking({f"train.{name}": value for name, value in vars(recipe).items()})

    def _lacking(self, asked: dict[str, Any]) -> list[str]:
        lacking = []
        for key, value in asked.items():
            name = name_of(value) if isinstance(value, Component) else value
            usual = self.instead.get(key, DEFAULTS[key])
            if self.has.get(key) != ANY and name not in (usual, *self.has.get(key, ())):
                lacking.append(f"{key}={name}")
        return lacking


TRITON = Kernel(
    {
        "model.gate": ("box", "response", "softmax"),
        **{f"train.{name}": ANY for name in ("epochs", "lr", "gate_scale")},
    },
    classes=(2, 2),
)
# numba's two: one takes plain SGD steps on single rows, and the other takes batches.
SINGLE = Kernel(
    {
        **TRITON.has,
        **{f"train.{name}": ANY for name in ("warmup", "dropout", "sharpen", "class_weight")},
        "train.schedule": ("cosine",),
    },
    classes=(2, math.inf),
)
BATCH = Kernel(
    {
        **SINGLE.has,
        **{f"train.{name}": ANY for name in ("batch_size", "gate_lr_ratio")},
        **{f"train.{name}": ANY for name in ("weight_decay", "run_decay", "adam_beta2")},
        "model.network": ("tabular",),
        "train.objective": ("guided",),
        "train.optimizer": ("adam", "lazy_adam"),
        "train.schedule": ("cosine", "one_cycle"),
    }
)
# The batch kernel again: in the two stages of a ranked gate, and by the likelihood.
_OF_ANY_OBJECTIVE = {
    k: v for k, v in BATCH.has.items() if k not in ("model.gate", "train.objective", "train.warmup")
}
RANKED = Kernel(_OF_ANY_OBJECTIVE, instead={"model.gate": "ranked", "train.objective": "guided"})
LIKELIHOOD = Kernel(
    {
        **_OF_ANY_OBJECTIVE,
        **{f"train.{name}": ANY for name in PENALTIES},
        "model.gate": (*BATCH.has["model.gate"], "top_k", "switch"),
    },
    instead={"model.expert": "logistic", "train.objective": "likelihood"},
)
NORMAL_LIKELIHOOD = replace(LIKELIHOOD, instead={"train.objective": "likelihood"})


def lacking_on_cpu(learner: LearnerSettings) -> list[str]:
    """What keeps these settings from numba's kernels."""
    if learner.is_ranked:
        return [f"{each} under model.gate=ranked" for each in RANKED.lacks(learner)]
    objective = name_of(learner.train.objective)
    likelihood = NORMAL_LIKELIHOOD if learner.task.is_regression else LIKELIHOOD
    kernel = likelihood if objective == "likelihood" else BATCH
    known = {*BATCH.lacks(learner)} & {*likelihood.lacks(learner)}
    return [
        each if each in known else f"{each} under train.objective={objective}"
        for each in kernel.lacks(learner)
    ]
