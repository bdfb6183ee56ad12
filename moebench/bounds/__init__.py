"""Risk certificates for one-out-of-n mixtures of experts, whatever the experts are.

Each bound holds with probability at least 1 − `delta` over `rows` independent rows, for a loss in
[0, 1]. Results are rounded up and capped at 1, which means vacuous. docs/certificates.md gives the
assumptions.
"""

from moebench.bounds._betting import betting_bound
from moebench.bounds._binomial import binomial_bound
from moebench.bounds._kl import kl_inverse
from moebench.bounds._paper import (
    catoni_bound,
    generic_floor,
    linear_complexities,
    rademacher_bound,
    seeger_bound,
)
from moebench.bounds._tighter import envelope_bound, holdout_bound, split_bound

__all__ = [
    "betting_bound",
    "binomial_bound",
    "catoni_bound",
    "envelope_bound",
    "generic_floor",
    "holdout_bound",
    "kl_inverse",
    "linear_complexities",
    "rademacher_bound",
    "seeger_bound",
    "split_bound",
]
