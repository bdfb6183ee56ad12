"""Which of K scores m_c + t_c is largest, where the t_c are independent standard normal variables.

    P(c) = ∫ φ(s − m_c) Π_{k≠c} N(s − m_k) ds

Both rules here are trapezoid rules: a coarse one to train by, and one with a proved error.
"""

import math

import torch
from torch import Tensor

NODES, SPACING = 16, 0.6  # of the coarse rule
LEAST_FACTOR = 1e-30  # in it, which is divided by
LOGIT_SCALE = 1.2  # softmax(1.2 m) is close to P, and has heavier tails

# |φ(x + iy)| and |N(x + iy)| are at most e^(y²/2) times their values at x. So by Theorem 5.1 of
# Trefethen and Weideman (SIAM Review 56, 2014), a step h misses P(c) by a share of at most
# 1/sinh(L), where L = 2π²/(h²K). Normalising doubles that, to 1.2e-9. The tails beyond the reach,
# and the classes that are left out as surely beaten, add less than 1e-13 for each class.
_L, _REACH, SURE_GAP = 22, 7.5, 12
_CELLS_AT_ONCE = 2**16


def quadrature_error(classes: int) -> float:
    """No sum of `winning_probabilities` is off by more. Two classes have a closed form."""
    return 0.0 if classes == 2 else 1e-8 + 1e-13 * classes


def normal_tail(z: Tensor) -> Tensor:
    """Φ(z), the probability that a standard normal variable exceeds z."""
    return torch.erfc(z / math.sqrt(2)) / 2


def coarse_rule(like: Tensor) -> tuple[Tensor, Tensor]:
    """Nodes and weights for a mean over one standard normal variable."""
    nodes = (torch.arange(NODES, dtype=like.dtype, device=like.device) - (NODES - 1) / 2) * SPACING
    return nodes, (-nodes.square() / 2).softmax(0)


def losing_probability(margins: Tensor, labels: Tensor) -> Tensor:
    """1 − P(label) by the coarse rule, with a gradient: [..., K] and [...] to [...]."""
    leads, weights = _leads(margins, labels)
    factors = normal_tail(-leads).clamp_min(LEAST_FACTOR)
    # The gradient of `prod` looks at its input's values, which a CUDA graph cannot.
    return 1 - (factors.log().sum(-2).exp() * weights).sum(-1)


def log_winning_probability(margins: Tensor, labels: Tensor) -> Tensor:
    """ln P(label) by the same rule."""
    leads, weights = _leads(margins, labels)
    return (torch.special.log_ndtr(leads).sum(-2) + weights.log()).logsumexp(-1)


def _leads(margins: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The label's lead over each class at each node, [..., K, nodes], and the nodes' weights."""
    is_label = labels[..., None] == torch.arange(margins.shape[-1], device=margins.device)
    leads = (margins * is_label).sum(-1, keepdim=True) - margins
    nodes, weights = coarse_rule(margins)
    return leads.masked_fill(is_label, SURE_GAP)[..., None] + nodes, weights


@torch.no_grad()
def winning_probabilities(margins: Tensor) -> Tensor:
    """P(c) for each class, [..., K], in float64. Only the classes near the leader compete."""
    behind = margins.double().reshape(-1, margins.shape[-1])
    behind = behind.amax(-1, keepdim=True) - behind
    is_near = ~(behind > SURE_GAP)  # NaN passes
    found, counts = is_near.double(), is_near.sum(-1)
    for count in counts[counts > 1].unique().tolist():
        rows = (counts == count).nonzero()
        near = is_near[rows[:, 0]].nonzero()[:, 1].reshape(-1, count)
        found[rows, near] = _contest(behind[rows, near])
    return found.reshape(margins.shape)


def _contest(behind: Tensor) -> Tensor:
    """The probabilities of classes that are so far behind their leader, [rows, classes]."""
    classes = behind.shape[1]
    if classes == 2:
        return normal_tail((behind - behind.flip(1)) / math.sqrt(2))
    step = math.pi * math.sqrt(2 / (_L * classes))
    reach = math.ceil(_REACH / step)
    nodes, parts = step * torch.arange(-reach, reach + 1, dtype=torch.float64), []
    for some in behind.split(max(1, _CELLS_AT_ONCE // (classes * len(nodes)))):
        z = some[..., None] + nodes
        below = normal_tail(-z)
        found = ((-z.square() / 2).exp() / below * below.prod(1, keepdim=True)).sum(-1)
        parts.append(found / found.sum(-1, keepdim=True))
    return torch.cat(parts)
