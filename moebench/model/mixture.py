"""The mixture of experts of Akretche et al., arXiv:2410.10397, Section 5.

Shapes: d features, n experts, K classes; leading dimensions are rows. Labels are 0 to K − 1, or
the standardised targets of a regression.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from moebench.core.components import is_ours
from moebench.core.errors import ComponentError
from moebench.core.images import Image
from moebench.model.experts import LinearExperts, LogisticExperts, MarginExperts, pool_of
from moebench.model.gates import Gate
from moebench.model.gaussian import LOG_PEAK, UNCALIBRATED, Gaussians, log_density
from moebench.model.means import LinearMeans
from moebench.model.networks import PLAIN_NETWORKS, TabularNetwork
from moebench.model.pool import ClassPool, ExpertPool, first_sharpness
from moebench.model.ramps import MOST_FOR_A_FEATURE
from moebench.model.ranked import RankedGate
from moebench.tasks.base import Task

_LINEAR_IN_A_ROW = (LinearExperts, LogisticExperts, LinearMeans)
_RAMPS_FOR_NUMBERS = (10, 4, 0, 24, 4, 10)  # for each feature; the networks take them in turn


class Mixture(nn.Module):
    """Draws an expert i ~ g(x), and lets it draw an answer. It knows nothing of what trains it.

    One that `averages` draws nothing, and gives the best answer by Σ_i g_i p_i.
    """

    calibration: Tensor | None  # of a regression's density
    sharpness: Tensor | None

    def __init__(
        self, task: Task, gate: Gate, experts: nn.Module, image: Image = (), averages: bool = False
    ) -> None:
        super().__init__()
        self.task, self.gate, self.experts, self.image = task, gate, experts, image
        self.averages = averages
        self.register_buffer("sharpness", first_sharpness(experts))
        self.register_buffer("calibration", torch.tensor(UNCALIBRATED) if self.gaussian else None)

    @property
    def pool(self) -> ExpertPool:
        return self.gaussian or self.class_pool

    @property
    def class_pool(self) -> ClassPool:
        return pool_of(self.experts, self.sharpness)

    @property
    def gaussian(self) -> Gaussians | None:
        """The experts, if they are a regression's."""
        return self.experts if isinstance(self.experts, Gaussians) else None

    @property
    def expert_module(self) -> nn.Module:
        """What `model.expert` names; of several networks, the first one's."""
        return self.gaussian.groups[0].module if self.gaussian else self.experts

    @property
    def expert_weight(self) -> Tensor | None:
        """The weights of experts that are linear in a row, [vectors, d]."""
        module: Any = self.expert_module
        return module.weight if type(module) in _LINEAR_IN_A_ROW else None

    @property
    def linear(self) -> LinearExperts | None:
        """The experts, if they are the paper's."""
        return self.experts if type(self.experts) is LinearExperts else None

    @property
    def by_margins(self) -> MarginExperts | None:
        """The experts, if they are linear or logistic."""
        experts: Any = self.experts
        return experts if type(experts) in (LinearExperts, LogisticExperts) else None

    @property
    def is_sparse(self) -> bool:
        """Whether it evaluates only the experts to which the gate gives some weight."""
        return self.gate.may_leave_out and self.pool.is_separable

    @property
    def tabular(self) -> TabularNetwork | None:
        """The gate's network, if it is that one."""
        return self.gate.network if type(self.gate.network) is TabularNetwork else None

    @property
    def ranked(self) -> RankedGate | None:
        """The gate, if it is that one."""
        return self.gate if isinstance(self.gate, RankedGate) else None

    @property
    def is_built_in(self) -> bool:
        return all(map(is_ours, (self.gate.networked[0], self.gate.network, self.expert_module)))

    @property
    def is_plain(self) -> bool:
        """Whether it takes sparse rows, and treats each row alone in training too."""
        return self.is_built_in and type(self.gate.network) in PLAIN_NETWORKS

    def adapt_to(self, rows: csr_array, labels: np.ndarray, network: int = 0) -> "Mixture":
        """Settles what the rows that it will be trained on decide beforehand.

        Networks that cut the features in different ways, by their numbers, err on different rows.
        """
        if self.tabular:
            counts = _RAMPS_FOR_NUMBERS if self.gaussian else (MOST_FOR_A_FEATURE,)
            guide = labels if network % 2 else None
            self.tabular.ramps.place(rows, guide, counts[network % len(counts)])
        for group in self.gaussian.groups if self.gaussian else ():
            group.start_at_quantiles(labels)
        return self

    def answers(self, mixed: np.ndarray) -> np.ndarray:
        """The law of its answer on each row, from Σ_i g_i p_i."""
        return self.task.decide(mixed) if self.averages else mixed

    def batch(self, x: Tensor, y: Tensor, **told: Tensor) -> "Batch":
        return Batch(self, x, y, **told)

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        measure: Callable[["Batch"], Tensor] | None = None,
        **told: Tensor,
    ) -> Tensor:
        """`measure` of these rows; by default each one's loss, the summand of Equation 1."""
        batch = self.batch(x, y, **told)
        return measure(batch) if measure else batch.mixture_loss

    @torch.no_grad()
    def sharpen(self, factor: float) -> None:
        self.pool.sharpen(factor)
        self.gate.sharpen(factor)

    def show_experts_to_gate(self) -> None:
        """A ranked gate takes a copy of them as they are now."""
        if self.ranked:
            self.ranked.read(self.experts, self.sharpness)


class Batch:
    """Rows `x` and their labels `y`, as an objective or a penalty sees them.

    `scores`, `log_gate`, `log_router`, `log_likelihood`, `loss` and a regression's `means` are
    [rows, experts]. `progress` is the share of the training that is done in the middle of this
    epoch.
    """

    def __init__(
        self,
        mixture: Mixture,
        x: Tensor,
        y: Tensor,
        progress: Tensor | float = 0,
        is_real: Tensor | None = None,
    ) -> None:
        self.mixture, self.x, self.y, self.progress = mixture, x, y, progress
        self._is_real = is_real  # for our own functions, an engine may fill up the last batch
        # Each is computed at most once. Not by `cached_property`, whose lock all threads share.
        self._loss: Callable[[], Tensor]
        self._log_likelihood: Callable[[], Tensor]
        self._u = functools.cache(lambda: mixture.gate.network(x))
        if experts := mixture.gaussian:
            self._means = means = functools.cache(lambda: experts.means(x))
            self._loss = lambda: (means() - y[..., None]).square()
            self._log_likelihood = lambda: log_density(means(), experts.sigmas(), y)
        else:
            self._loss = functools.cache(lambda: mixture.class_pool.losses(x, y))
            self._log_likelihood = functools.cache(lambda: mixture.class_pool.log_likelihood(x, y))
        self.log_gate = self._routed()

    def _routed(self) -> Tensor:
        gate = self.mixture.gate
        has_own_way = type(gate).log_probabilities is not Gate.log_probabilities
        return gate.log_probabilities(self.x) if has_own_way else gate.route(self._u())

    @property
    def scores(self) -> Tensor:
        """W3 u + b3."""
        return self.mixture.gate.layer3(self._u())

    @property
    def log_router(self) -> Tensor:
        """ln g before any noise is added or expert left out: without ε, ln softmax(`scores`)."""
        gate = self.mixture.gate
        if gate.has_epsilon:
            return self.log_gate
        log_softmax = self.scores.log_softmax(-1)
        if is_ours(gate) or gate.guesses:
            return log_softmax
        # A user's gate may have scores of its own, so the experts that it uses divide their part as
        # it does. For a cut of `scores` that changes nothing.
        is_used = self.log_gate > -torch.inf
        log_part = log_softmax.masked_fill(~is_used, -torch.inf).logsumexp(-1, keepdim=True)
        return torch.where(is_used, self.log_gate + log_part, log_softmax)

    @property
    def means(self) -> Tensor:
        """Each expert's answer in a regression."""
        if not self.mixture.gaussian:
            raise ComponentError("Only a regression has batch.means, and these data have classes.")
        return self._means()

    @property
    def log_likelihood(self) -> Tensor:
        """ln of each expert's probability, or density, of the label."""
        return self._log_likelihood()

    @property
    def loss(self) -> Tensor:
        """Each expert's probability of a wrong answer, or its squared error."""
        return self._loss()

    @property
    def mixture_loss(self) -> Tensor:
        """[rows]."""
        return (self.log_gate.exp() * self.loss).sum(-1) + self.loss_of_guess

    @property
    def loss_of_guess(self) -> Tensor | float:
        """What the weight costs that a Switch gate gives to no expert.

        Its guess is any class, or the standard normal law.
        """
        if not self.mixture.gate.guesses:
            return 0.0
        classes = self.mixture.task.classes
        return (1 - self.log_gate.exp().sum(-1)) * (1 - 1 / classes if classes else self.y.square())

    @property
    def mixture_log_likelihood(self) -> Tensor:
        """ln Σ_i g_i p_i(y), [rows], with that guess."""
        joint = self.log_gate + self.log_likelihood
        if self.mixture.gate.guesses:
            classes = self.mixture.task.classes
            guess = -math.log(classes) if classes else LOG_PEAK - self.y[..., None].square() / 2
            joint = torch.where(self.log_gate > -torch.inf, joint, self.log_router + guess)
        return joint.logsumexp(-1)

    def mean(self, by_row: Tensor) -> Tensor:
        if self._is_real is None:
            return by_row.mean(0)
        return (self._is_real / self._is_real.sum()).to(by_row.dtype) @ by_row
