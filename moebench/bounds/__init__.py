"""Risk certificates for one-out-of-n mixtures of experts, whatever the experts are.

Each bound holds with probability at least 1 − `delta` over `rows` independent rows, for a loss in
[0, 1]. Results are rounded up and capped at 1, which means vacuous. docs/certificates.md gives the
assumptions, which these functions cannot check. An argument that is NaN or out of range raises a
ValueError.

A one-out-of-n mixture draws one expert i ~ g(x), which answers alone. One that averages its experts
has only `binomial_bound`, `holdout_bound` and `betting_bound`, which serve any predictor.

In the bounds that take `epsilon`, `risk` is the mixture's mean loss on its training rows. `mean_kl`
is Σ_i g_i(x′) KL_i at any one input x′, and `mean_complexity` is the same mean of the complexities.
Each of those bounds, and `envelope_bound`, holds at once for every ε and every ε-LDP gate, given
the same rows, features, priors and number of experts. So `epsilon` may be the trained gate's own if
it is proved for every input, as `Gate.certified_epsilon` is. An observed one will not do.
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
