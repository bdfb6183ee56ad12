"""What a mixture asks of its experts, and how any torch module comes to answer it.

Shapes: n experts, K classes; leading dimensions are rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from moebench.core.components import is_ours


class ExpertPool(ABC):
    @abstractmethod
    def answers(self, x: Tensor) -> Tensor:
        """Each expert's, in the task's form, [..., n, width], and as exact as the bounds need."""

    @property
    def answer_error(self) -> float:
        """By how much a loss that is computed from `answers` may be too low."""
        return 0.0

    @abstractmethod
    def answer_losses(self, answers: Tensor, y: Tensor) -> Tensor:
        """Each expert's loss, [..., n]."""

    def exact_losses(self, x: Tensor, y: Tensor) -> Tensor:
        """As exact as `answers`, which may have no gradient."""
        return self.answer_losses(self.answers(x), y)

    @property
    def is_separable(self) -> bool:
        """Whether one expert can be evaluated without the others."""
        return True

    @abstractmethod
    def only(self, expert: int) -> "ExpertPool":
        """A pool of that one, if they are separable."""

    def kl(self) -> Tensor | None:
        """Each expert's divergence from its prior; None if they have no posterior."""
        return None

    def sharpen(self, factor: float) -> None:  # noqa: B027
        """Leaves less of each answer to chance."""


class ClassPool(ExpertPool):
    """Experts whose `answers` are the probabilities of the classes."""

    def answer_losses(self, answers: Tensor, y: Tensor) -> Tensor:
        """A sum over the wrong answers keeps a small loss's digits."""
        return (answers * ~_is_label(answers, y)).sum(-1)

    @abstractmethod
    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        """Each expert's probability of a wrong answer, [..., n], with a gradient."""

    @abstractmethod
    def log_likelihood(self, x: Tensor, y: Tensor) -> Tensor:
        """ln(1 − `losses`), which keeps its digits where an expert is surely wrong."""

    @abstractmethod
    def log_softmax(self, x: Tensor) -> Tensor:
        """The answers as a softmax, in logs, [..., n, K]. It may only be close to them."""


@dataclass
class ModulePool(ClassPool):
    """Experts whose `forward` gives the log-probability of each answer."""

    module: Any
    sharpness: Tensor | None  # None if they have a KL, which holds for their answers as they are

    def answers(self, x: Tensor) -> Tensor:
        return self.log_softmax(x).exp()

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        return self.exact_losses(x, y)

    def log_likelihood(self, x: Tensor, y: Tensor) -> Tensor:
        return at_label(self.log_softmax(x), y)

    def log_softmax(self, x: Tensor) -> Tensor:
        logs: Tensor = self.module(x).clamp_min(-1e4)  # −inf would turn the gradient into NaN
        logs = logs if self.sharpness is None else logs * self.sharpness
        if logs.shape[-1] == 2:
            return logs_of_two(logs[..., 1] - logs[..., 0])
        return logs.log_softmax(-1)

    @property
    def is_separable(self) -> bool:
        return has_forward_expert(self.module)

    def only(self, expert: int) -> ExpertPool:
        return ModulePool(lambda x: self.module.forward_expert(x, expert)[:, None], self.sharpness)

    def kl(self) -> Tensor | None:
        return self.module.kl() if self.sharpness is None else None

    def sharpen(self, factor: float) -> None:
        if self.sharpness is not None:
            self.sharpness.mul_(factor)


def first_sharpness(experts: Any) -> Tensor | None:
    """None for experts that hold their own, or have none."""
    return (
        None
        if (isinstance(experts, ExpertPool) and is_ours(experts)) or has_kl(experts)
        else torch.ones(())
    )


def has_kl(kind: Any) -> bool:
    """Whether such experts have a posterior. Our KL is not true of a class derived from ours."""
    return _has_own(kind, "kl")


def has_forward_expert(kind: Any) -> bool:
    """Ours does not pass to a derived class either, whose `forward` may be another."""
    return _has_own(kind, "forward_expert")


def _has_own(kind: Any, method: str) -> bool:
    return hasattr(kind, method) and (is_ours(kind) or not is_ours(getattr(kind, method)))


def logs_of_two(logit: Tensor) -> Tensor:
    """The log-softmax of two classes. They lie apart in memory, as no loop over two is quick."""
    return torch.stack([logsigmoid(-logit), logsigmoid(logit)]).movedim(0, -1)


def at_label(by_class: Tensor, y: Tensor) -> Tensor:
    """[..., n, K] to [..., n]."""
    return (by_class * _is_label(by_class, y)).sum(-1)


def _is_label(by_class: Tensor, y: Tensor) -> Tensor:
    return y[..., None, None] == torch.arange(by_class.shape[-1], device=y.device)
