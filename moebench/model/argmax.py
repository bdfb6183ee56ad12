"""Which of K scores m_c + t_c is largest, where the t_c are independent standard normal variables.

    P(c) = ∫ φ(s − m_c) Π_{k≠c} N(s − m_k) ds

Both rules here are trapezoid rules: a coarse one to train by, and one with a proved error.
"""

import math

import torch
from torch import Tensor

NODES, SPACING = 16, 0.6  # of the coarse rule
LEAST_CHANCE = 1e-30  # of a factor in it, which is divided by
LOGIT_SCALE = 1.2  # softmax(1.2 m) is close to P, and has heavier tails

# |φ(x + iy)| and |N(x + iy)| are at most e^(y²/2) times their values at x. So by Theorem 5.1 of
# Trefethen and Weideman (SIAM Review 56, 2014), a step h misses P(c) by a share of at most
# 1/sinh(L), where L = 2π²/(h²K). Normalising doubles that, to 1.2e-9. The tails beyond the reach,
# and the classes that are left out as surely beaten, add less than 1e-13 for each class.
_L, _REACH, SURE_GAP = 22, 7.5, 12
_CELLS_AT_ONCE = 2**16


def error_of_chances(classes: int) -> float:
    """No sum of `chances_of_winning` is off by more. Two classes have a closed form."""
    return 0.0 if classes == 2 else 1e-8 + 1e-13 * classes


def normal_tail(z: Tensor) -> Tensor:
    """Φ(z), the chance that a standard normal variable exceeds z."""
    return torch.erfc(z / math.sqrt(2)) / 2


def coarse_rule(like: Tensor) -> tuple[Tensor, Tensor]:
    """Nodes and weights for a mean over one standard normal variable."""
    nodes = (torch.arange(NODES, dtype=like.dtype, device=like.device) - (NODES - 1) / 2) * SPACING
    return nodes, (-nodes.square() / 2).softmax(0)


def chance_of_losing(margins: Tensor, labels: Tensor) -> Tensor:
    """1 − P(label) by the coarse rule, with a gradient: [..., K] and [...] to [...]."""
    is_label = labels[..., None] == torch.arange(margins.shape[-1], device=margins.device)
    leads = (margins * is_label).sum(-1, keepdim=True) - margins
    nodes, weights = coarse_rule(margins)
    factors = normal_tail(-(leads.masked_fill(is_label, SURE_GAP)[..., None] + nodes))
    # The gradient of `prod` looks at its input's values, which a CUDA graph cannot.
    return 1 - (factors.clamp_min(LEAST_CHANCE).log().sum(-2).exp() * weights).sum(-1)


@torch.no_grad()
def chances_of_winning(margins: Tensor) -> Tensor:
    """P(c) for each class, [..., K], in float64. Only the classes near the leader compete."""
    behind = margins.double().reshape(-1, margins.shape[-1])
    behind = behind.amax(-1, keepdim=True) - behind
    is_near = ~(behind > SURE_GAP)  # NaN passes
    chances, counts = is_near.double(), is_near.sum(-1)
    for count in counts[counts > 1].unique().tolist():
        rows = (counts == count).nonzero()
        near = is_near[rows[:, 0]].nonzero()[:, 1].reshape(-1, count)
        chances[rows, near] = _contest(behind[rows, near])
    return chances.reshape(margins.shape)


def _contest(behind: Tensor) -> Tensor:
    """The chances of classes that are so far behind their leader, [rows, classes]."""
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
