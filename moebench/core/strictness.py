"""Whether a model's bounds are strict, and why not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

SAW_THE_ROWS = (
    "The scaling, imputation or categories were fitted on the rows that the bound is computed on "
    "(the certified preset avoids that)."
)


def caveats_about_classes(fitted: np.ndarray, classes: int) -> list[str]:
    """The classes are taken as given, unless the rows that judge a model added one to it."""
    is_known = classes == 2 or len(np.unique(fitted)) == classes
    return [] if is_known else ["A class is known only from rows that the model was not fitted on."]


def strictness(caveats: Sequence[str]) -> dict[str, Any]:
    """The one verdict on a model's bounds: strict unless there is a doubt, which is then given."""
    if not caveats:
        return {"bounds_strict": True}
    return {"bounds_strict": False, "not_strict_because": " ".join(dict.fromkeys(caveats))}


def with_caveat(certificate: dict[str, Any], caveat: str) -> dict[str, Any]:
    """The certificate with one more doubt."""
    reason = certificate.get("not_strict_because", "")
    return certificate | ({} if caveat in reason else strictness([*filter(None, [reason]), caveat]))
