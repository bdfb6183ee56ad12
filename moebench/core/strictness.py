"""Whether a model's bounds are strict, and why not."""

from collections.abc import Sequence
from typing import Any

SAW_THE_ROWS = (
    "The scaling, imputation or categories were fitted on the rows that the bound is computed on "
    "(the certified preset avoids that)."
)
NOT_PAID_FOR = (
    "The run was chosen among several, which the bounds on its training rows have not paid for."
)


def of_unseen_rows(reasons: str) -> str:
    """Those that also concern a bound from validation or test rows."""
    return " ".join(reasons.replace(SAW_THE_ROWS, "").replace(NOT_PAID_FOR, "").split())


def strictness(caveats: Sequence[str]) -> dict[str, Any]:
    """The one verdict on a model's bounds: strict unless there is a caveat, which is then given."""
    if not caveats:
        return {"bounds_strict": True}
    return {"bounds_strict": False, "not_strict_because": " ".join(dict.fromkeys(caveats))}


def with_caveat(certificate: dict[str, Any], caveat: str) -> dict[str, Any]:
    """The certificate with one more caveat."""
    reason = certificate.get("not_strict_because", "")
    return certificate | ({} if caveat in reason else strictness([*filter(None, [reason]), caveat]))
