"""The mixture of experts of Akretche et al., arXiv:2410.10397, Section 5.

Shapes: d features, n experts, K classes; leading dimensions are rows. Labels are 0 to K − 1.
"""

import functools
from collections.abc import Callable

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from moebench.core.components import is_ours
from moebench.core.images import Image
from moebench.model.experts import LinearExperts
from moebench.model.gates import Gate
from moebench.model.networks import PLAIN_NETWORKS, TabularNetwork
from moebench.model.pool import ExpertPool, ModulePool, has_kl
from moebench.tasks.base import Task


class Mixture(nn.Module):
    """Draws an expert i ~ g(x), and lets it draw an answer. It knows nothing of what trains it."""

    sharpness: Tensor | None

    def __init__(self, task: Task, gate: Gate, experts: nn.Module, image: Image = ()) -> None:
        super().__init__()
        self.task, self.gate, self.experts, self.image = task, gate, experts, image
        self.register_buffer("sharpness", None if has_kl(experts) else torch.ones(()))

    @property
    def pool(self) -> ExpertPool:
        return self.linear or ModulePool(self.experts, self.sharpness)

    @property
    def linear(self) -> LinearExperts | None:
        """The experts, if they are the paper's."""
        return self.experts if type(self.experts) is LinearExperts else None

    @property
    def tabular(self) -> TabularNetwork | None:
        """The gate's network, if it is that one."""
        return self.gate.network if type(self.gate.network) is TabularNetwork else None

    @property
    def is_built_in(self) -> bool:
        return all(map(is_ours, (self.gate, self.gate.network, self.experts)))

    @property
    def is_plain(self) -> bool:
        """Whether it takes sparse rows, and treats each row alone in training too."""
        return self.is_built_in and type(self.gate.network) in PLAIN_NETWORKS

    def adapt_to(self, rows: csr_array) -> "Mixture":
        """Settles what the rows that it will be trained on decide beforehand."""
        if isinstance(self.gate.network, TabularNetwork):
            self.gate.network.ramps.place(rows)
        return self

    def forward(
        self, x: Tensor, y: Tensor, measure: Callable[["Batch"], Tensor] | None = None
    ) -> Tensor:
        """`measure` of these rows; by default each one's loss, the summand of Equation 1."""
        batch = Batch(self, x, y)
        return measure(batch) if measure else batch.mixture_loss

    @torch.no_grad()
    def sharpen(self, factor: float) -> None:
        self.pool.sharpen(factor)
        self.gate.sharpen(factor)


class Batch:
    """Rows `x` and their labels `y`, as an objective or a penalty sees them.

    `scores`, `log_gate`, `log_likelihood` and `loss` are [rows, experts].
    """

    def __init__(self, mixture: Mixture, x: Tensor, y: Tensor) -> None:
        self.mixture, self.x, self.y = mixture, x, y
        gate, pool = mixture.gate, mixture.pool
        # Each is computed at most once. Not by `cached_property`, whose lock all threads share.
        self._u = u = functools.cache(lambda: gate.network(x))
        self._loss = functools.cache(lambda: pool.losses(x, y))
        self._log_likelihood = functools.cache(lambda: pool.log_likelihood(x, y))
        has_own_way = type(gate).log_probabilities is not Gate.log_probabilities
        self.log_gate = gate.log_probabilities(x) if has_own_way else gate.route(u())

    @property
    def scores(self) -> Tensor:
        """W3 u + b3."""
        return self.mixture.gate.layer3(self._u())

    @property
    def log_likelihood(self) -> Tensor:
        """ln of each expert's probability of the label."""
        return self._log_likelihood()

    @property
    def loss(self) -> Tensor:
        """Each expert's probability of a wrong answer."""
        return self._loss()

    @property
    def mixture_loss(self) -> Tensor:
        """[rows]."""
        return (self.log_gate.exp() * self.loss).sum(-1)
