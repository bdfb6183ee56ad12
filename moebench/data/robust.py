"""Heavy tails, drawn in. A column stays as it is around its median, and grows as a log beyond."""

import numpy as np

NOT_ROBUST = "has no effect, as it needs dense rows that are standardised or have gaps."
_REACH = 4  # median deviations; for a normal column, that is where Tukey's fences stand
_ROUNDING = 1e-12


def reaches(columns: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """How far each column stays linear. Values at the median do not count, as they may be most."""
    found = np.ones(len(medians))
    for at, deviations in enumerate(np.abs(columns - medians).T):
        rounding = _ROUNDING * max(abs(medians[at]), np.quantile(deviations, 0.99))
        if len(real := deviations[deviations > rounding]):
            found[at] = _REACH * np.median(real)
    return found


def with_log_tails(rows: np.ndarray, medians: np.ndarray, reach: np.ndarray) -> np.ndarray:
    offsets = rows - medians
    is_far = np.abs(offsets) > reach
    far, slots, found = offsets[is_far], is_far.nonzero()[1], np.array(rows, order="K")
    lengths = reach[slots] * (1 + np.log(np.abs(far)) - np.log(reach[slots]))
    found[is_far] = medians[slots] + np.copysign(lengths, far)
    return found
