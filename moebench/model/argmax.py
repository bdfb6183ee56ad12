"""Which of K scores m_c + t_c is largest, where the t_c are independent standard normal variables.

    P(c) = ∫ φ(s − m_c) Π_{k≠c} N(s − m_k) ds

Both rules here are trapezoid rules: a coarse one to train by, and one with a proved error.
"""

import math

import torch
from torch import Tensor

NODES, SPACING = 16, 0.6  # of the coarse rule
LEAST_CHANCE = 1e-30  # of a factor in it, which is divided by

# |φ(x + iy)| and |N(x + iy)| are at most e^(y²/2) times their values at x. So by Theorem 5.1 of
# Trefethen and Weideman (SIAM Review 56, 2014), a step h misses P(c) by a share of at most
# 1/sinh(L), where L = 2π²/(h²K). Normalising doubles that, to 1.2e-9. The tails beyond the reach,
# and the classes that a sure winner leaves out, add less than 1e-13 for each class.
_L, _REACH, _SURE_GAP = 22, 7.5, 12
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
    factors = normal_tail(-(leads.masked_fill(is_label, _SURE_GAP)[..., None] + nodes))
    # The gradient of `prod` looks at its input's values, which a CUDA graph cannot.
    return 1 - (factors.clamp_min(LEAST_CHANCE).log().sum(-2).exp() * weights).sum(-1)


@torch.no_grad()
def chances_of_winning(margins: Tensor) -> Tensor:
    """P(c) for each class, [..., K], in float64."""
    classes = margins.shape[-1]
    behind = margins.double().reshape(-1, classes)
    behind = behind.amax(-1, keepdim=True) - behind
    is_near = ~(behind > _SURE_GAP)  # NaN passes
    chances = is_near.double()

    step = math.pi * math.sqrt(2 / (_L * classes))
    reach = math.ceil(_REACH / step)
    nodes = step * torch.arange(-reach, reach + 1, dtype=torch.float64)
    contested = (is_near.sum(-1) > 1).nonzero()[:, 0]
    for some in contested.split(max(1, _CELLS_AT_ONCE // (classes * len(nodes)))):
        z = (behind[some, :, None] + nodes).clamp_max(30)  # beyond, exp is slow and as good as 0
        below = normal_tail(-z)
        found = ((-z.square() / 2).exp() / below * below.prod(1, keepdim=True)).sum(-1)
        chances[some] = found / found.sum(-1, keepdim=True)
    return chances.reshape(margins.shape)
