"""What training minimises. Ours are functions of a batch, with a value a row, as a user's are."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from moebench.core.components import check_call, is_ours
from moebench.core.errors import ComponentError
from moebench.model import penalties
from moebench.model.contracts import check_shape, tried
from moebench.model.mixture import Batch, Mixture
from moebench.model.pool import ClassPool, at_label
from moebench.model.stages import RankedBatch
from moebench.settings.parts import CROSS_ENTROPY, name_of, parse_part
from moebench.settings.train import WARMUP_SOFTENING, TrainSettings

_LEAST_PROBABILITY = 1e-4  # in a pilot's log loss, so that no one row decides
LEAST_RIGHT = 1e-12  # added to an expert's probability of being right, before its log
FADING = 4  # the log loss's part falls as this power of the training that is left
_MIND_UNUSED = "Mind that a loss may be 0, and that log_gate is −inf where an expert is not used."


def loss(batch: Batch) -> Tensor:
    return batch.mixture_loss


def likelihood(batch: Batch) -> Tensor:
    return -batch.mixture_log_likelihood


def warm_up(batch: Batch) -> Tensor:
    return -(1 + WARMUP_SOFTENING - batch.mixture_loss).log()


def guided(batch: Batch) -> Tensor:
    """The sum of three terms, under which the gate learns before the experts settle.

    The gate's scores learn to name an expert of the row's class. The gate also minimises the
    mixture's loss, and each expert its log loss on its share of the row. A regression has no
    classes to name, and so minimises the loss alone.
    """
    if batch.mixture.gaussian:
        return batch.mixture_loss
    scores, shares = batch.scores, batch.log_gate.exp()
    is_own = at_label(_stands_for(batch.mixture, batch.y.device), batch.y) > 0
    naming = scores.logsumexp(-1) - scores.masked_fill(~is_own, -torch.inf).logsumexp(-1)
    log_right = at_label(batch.mixture.class_pool.log_softmax(batch.x), batch.y)
    own = (shares * log_right.detach().expm1() + shares.detach() * log_right).sum(-1)
    return naming - own + batch.loss_of_guess


def cross_entropy(batch: Batch) -> Tensor:
    """For a gate that has an expert for each class. It teaches a ranked gate's networks."""
    return -at_label(batch.log_gate[..., None, :], batch.y)[..., 0]


def ranked_loss(batch: RankedBatch) -> Tensor:
    """`guided` for a ranked gate's experts and floors: the mixture's loss, if b or f is right.

    That of classes is flat where an expert is surely wrong, so they begin with their log loss.
    """
    right, shares, fade = batch.right, batch.log_gate.exp(), (1 - batch.progress) ** FADING
    if batch.mixture.gaussian:
        return -(shares * right).sum(-1)
    excess = -(right + LEAST_RIGHT).log() - (1 - right)
    return (shares * (1 - right) + fade * shares.detach() * excess).sum(-1)


def _stands_for(mixture: Mixture, device: torch.device) -> Tensor:
    """[n, K]. Expert i stands for class c if the two are equal modulo the lesser of n and K."""
    sizes = mixture.gate.experts, mixture.task.classes
    experts, classes = (torch.arange(size, device=device) % min(sizes) for size in sizes)
    return experts[:, None] == classes


class Objective:
    """`train.objective` with its penalties, and what follows from the choice."""

    fits_labels = True  # whether the experts, before sharpening, give the label's probability
    pilot_rows = 4000  # the most that a pilot run uses
    pilots_sharpened = True  # whether pilots are compared as they would answer
    pilot_margin = 1.5  # the standard errors by which a later candidate's pilot must do better

    def __init__(self, train: TrainSettings) -> None:
        function = parse_part("train.objective", train.objective)
        penalty = train.penalty and parse_part("train.penalty", train.penalty)
        self.usual = [(getattr(penalties, name), w) for name, w in train.penalties.items()]
        self.parts = [function, penalty] if penalty else [function]
        for part in self.parts:
            check_call(str(part), part.factory(), "batch")
        self.of_rows: Callable[[Batch], Tensor] = function.factory()
        self.penalty: Callable[[Batch], Tensor] | None = penalty.factory() if penalty else None

    @property
    def is_built_in(self) -> bool:
        """Whether it takes a batch that is filled up, and does nothing that a CUDA graph cannot."""
        return not self.penalty and is_ours(self.parts[0].target)

    def __call__(
        self, batch: Batch, weights: Tensor, is_warm: Tensor | None = None, penalise: bool = True
    ) -> Tensor:
        """The one number that a step lowers. `weights` is each row's part in the batch's mean."""
        of_rows = self.of_rows(batch)
        if is_warm is not None:
            of_rows = torch.where(is_warm, warm_up(batch), of_rows)
        total = (of_rows * weights).sum()
        for usual, weight in self.usual:
            total = total + weight * usual(batch)
        return total + self.penalty(batch) if self.penalty and penalise else total

    def label_probabilities(self, pool: Any, x: Tensor) -> Tensor:
        """Each expert's probability of each label, [rows, n, K], in the form that was trained."""
        return pool.answers(x)

    def pilot_losses(self, mixture: Mixture, x: Tensor, y: Tensor) -> np.ndarray:
        """What pilot runs are compared by, for each row."""
        return (mixture.gate(x) * mixture.pool.exact_losses(x, y)).sum(-1).numpy()

    @torch.enable_grad()
    def check(self, mixture: Mixture, x: Tensor, y: Tensor) -> None:
        """Tries each function on these rows."""
        weights = [weight for weight in mixture.parameters() if weight.requires_grad]
        for part, shape in zip(self.parts, ({"rows": len(y)}, {}), strict=False):
            check_shape(
                str(part), found := tried(str(part), part.factory(), mixture.batch(x, y)), **shape
            )
            if not found.isfinite().all():
                raise ComponentError(f"{part} gives NaN or infinity. {_MIND_UNUSED}")
            if found.requires_grad:
                slopes = torch.autograd.grad(found.sum(), weights, materialize_grads=True)
                if not all(slope.isfinite().all() for slope in slopes):
                    raise ComponentError(f"{part} has a gradient that is NaN. {_MIND_UNUSED}")
            elif shape or found != 0:  # a penalty may be switched off
                raise ComponentError(f"{part} has no gradient, so it would train nothing.")


class LossObjective(Objective):
    """The loss rewards the likeliest label alone, whatever its probability."""

    fits_labels = False


class LogLossObjective(Objective):
    pilot_rows = 32_000  # its gate overfits fewer, and would ask for more dropout than all need
    pilots_sharpened = False
    pilot_margin = 0.0  # the log loss is steady enough to compare as it is


class LikelihoodObjective(LogLossObjective):
    def pilot_losses(self, mixture: Mixture, x: Tensor, y: Tensor) -> np.ndarray:
        if mixture.gaussian:  # a density is calibrated later, and its mean is not
            weights = mixture.gate.log_probabilities(x).softmax(-1)
            return ((weights * mixture.gaussian.means(x)).sum(-1) - y).square().numpy()
        right = mixture.batch(x, y).mixture_log_likelihood.exp()
        return -(right + _LEAST_PROBABILITY).log().numpy()


class GuidedObjective(LogLossObjective):
    def label_probabilities(self, pool: ClassPool, x: Tensor) -> Tensor:
        return pool.log_softmax(x).exp()

    def pilot_losses(self, mixture: Mixture, x: Tensor, y: Tensor) -> np.ndarray:
        """How well the first term is learned. It bypasses g(x), so no figure may show it."""
        if mixture.gaussian:
            return super().pilot_losses(mixture, x, y)
        scores, logs = (
            mixture.gate.layer3(mixture.gate.network(x)),
            mixture.class_pool.log_softmax(x),
        )
        among_own = logs.masked_fill(~_stands_for(mixture, x.device), -torch.inf)
        named = scores.softmax(-1) * at_label(among_own.softmax(-1), y)
        return -(named.sum(-1) + _LEAST_PROBABILITY).log().numpy()


def objective_of(train: TrainSettings) -> Objective:
    kinds = {
        "loss": LossObjective,
        "likelihood": LikelihoodObjective,
        **dict.fromkeys(("guided", CROSS_ENTROPY), GuidedObjective),
    }
    return kinds.get(name_of(parse_part("train.objective", train.objective)), Objective)(train)
