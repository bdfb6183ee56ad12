"""The bounds that reports show, the one that stands for a cell, and whether it is strict."""

import math
from collections import defaultdict
from collections.abc import Collection

from moebench.core.strictness import of_unseen_rows
from moebench.report.cells import CellRuns, grouped
from moebench.report.text import listed

NOT_STRICT = "†"
BOUNDS = {
    "bound_catoni": "Catoni (Thm 3.3)",
    "bound_seeger": "Seeger (Thm 3.4)",
    "bound_rademacher": "Rademacher (Thm 4.4)",
    "bound_envelope": "Envelope",
    "bound_split": "Split",
    "bound_validation": "Validation",
    "bound_holdout": "Holdout",
    "generic_floor": "Generic floor",
}
HEADLINES = ("bound_validation", "bound_split", "bound_envelope")
ON_UNSEEN_ROWS = ("bound_validation", "bound_holdout")


def headline_bound(cell: CellRuns) -> str:
    """The one certificate shown for a cell, fixed beforehand: the least of several is invalid."""
    return next((bound for bound in HEADLINES if cell.values(bound)), HEADLINES[-1])


def is_strict(cell: CellRuns, bound: str) -> bool:
    """Whether the bound's rows are independent draws that nothing but the posterior saw."""
    return all(cell.values("rows_independent" if bound in ON_UNSEEN_ROWS else "bounds_strict"))


def is_vacuous(cell: CellRuns, bound: str) -> bool:
    values = cell.values(bound)
    return bool(values) and all(v >= most for v, most in zip(values, ceilings(cell), strict=False))


def ceilings(cell: CellRuns) -> list[float]:
    """The most that each run's loss can be: 1, or the width of a regression's range."""
    return [
        record.metrics.get("range_high", 1.0) - record.metrics.get("range_low", 0.0)
        for record in cell.records.values()
    ]


def clipping_notes(cells: list[CellRuns]) -> list[str]:
    """What the bounds of regressions are on, with each data set's range."""
    notes = []
    ranged = [cell for cell in cells if cell.values("range_low")]
    for alike in grouped(ranged, lambda cell: cell.settings.get("dataset.range") is None):
        ranges = "; ".join(map(_range_text, grouped(alike, lambda cell: cell.data_title)))
        notes.append(
            "A bound is on the RMSE with answers and targets clipped to the range of the run's "
            f"fitted rows: {ranges}."
            if alike[0].settings.get("dataset.range") is None
            else "A bound is on the RMSE with answers, and any target outside it, clipped to "
            f"dataset.range: {ranges}."
        )
    return notes


def _range_text(cells: list[CellRuns]) -> str:
    lows, highs = ({v for c in cells for v in c.values(f"range_{end}")} for end in ("low", "high"))
    low, high = min(lows), max(highs)
    digits = 6 + max(0, int(math.log10(max(-low, high) / (high - low))))  # far from zero, more
    within = "within " * (len(lows) + len(highs) > 2)
    return f"{within}{low:.{digits}g} to {high:.{digits}g} on {cells[0].data_title}"


def reasons_not_strict(cells: list[CellRuns], shown: Collection[tuple[CellRuns, str]]) -> list[str]:
    """A note for each reason why a `shown` bound is not strict, with the cells that it concerns."""
    concerned = defaultdict(list)
    for cell in cells:
        loose = {
            b for b in BOUNDS if (cell, b) in shown and cell.values(b) and not is_strict(cell, b)
        }
        for record in cell.records.values() if loose else ():
            reason = record.details.get("not_strict_because", "")
            if reason := reason if loose - {*ON_UNSEEN_ROWS} else of_unseen_rows(reason):
                concerned[reason].append(cell)

    def where(some: list[CellRuns]) -> str:
        models, data_sets = {c.model for c in some}, {c.data_title for c in some}
        whose = f" for {listed(sorted(models))}" * (models != {c.model for c in cells})
        return whose + f" on {listed(sorted(data_sets))}" * (
            data_sets != {c.data_title for c in cells}
        )

    return [f"{NOT_STRICT} Not strict{where(some)}: {why}" for why, some in concerned.items()]
