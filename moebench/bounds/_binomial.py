"""The exact bound on an error rate from a count of errors."""

from scipy.special import bdtr, betainccinv

from moebench.bounds import _checks as check
from moebench.core.errors import UserError

_MARGIN = 1e-10  # far more than SciPy's error in the quantile, far less than a printed digit


def binomial_bound(errors: int, *, rows: int, delta: float) -> float:
    """Clopper and Pearson's bound for a predictor that errs on `errors` of `rows` unseen rows.

    It is the p at which P(Binomial(rows, p) ≤ errors) = delta. `errors` must be a count: of a
    randomised predictor, draw one answer for each row. To pick among k predictors on the same
    rows, pass delta / k.
    """
    errors, rows = check.count("errors", errors, least=0), check.count("rows", rows)
    check.log_inverse_delta(delta)
    if errors > rows:
        raise UserError(f"errors must be at most rows, which is {rows}, not {errors}.")
    if errors == rows:
        return 1.0
    bound = min(1.0, float(betainccinv(errors + 1, rows - errors, delta)) * (1 + _MARGIN))
    # A quantile that is lost in a far tail must not pass for a bound.
    return bound if bdtr(errors, rows, bound) <= delta * (1 + 1e-6) else 1.0
