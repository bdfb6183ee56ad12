"""The bounds that reports show, the one that stands for a cell, and whether it is strict."""

from collections import defaultdict
from collections.abc import Collection

from moebench.core.strictness import of_unseen_rows
from moebench.report.cells import CellRuns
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
    return min(cell.values(bound), default=0) >= 1


def reasons_not_strict(cells: list[CellRuns], bounds: Collection[str] = BOUNDS) -> list[str]:
    """A note for each reason why one of these is not strict, with the cells that it concerns."""
    concerned = defaultdict(list)
    for cell in cells:
        loose = {bound for bound in bounds if cell.values(bound) and not is_strict(cell, bound)}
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
