"""A contender is a model with its settings, known again from one data set to the next."""

from dataclasses import dataclass

from moebench.report.cells import CellRuns, Label, grouped
from moebench.report.names import sort_key, titles
from moebench.results.merge import canonical


@dataclass(frozen=True, eq=False)
class Contender:
    labels: list[Label]  # just those that tell it from the others
    cells: list[CellRuns]

    @property
    def title(self) -> str:
        return titles(self.labels)


def contenders_of(cells: list[CellRuns], name_models: bool = False) -> list[Contender]:
    """A setting that follows the data set, as the paper's epochs do, makes no other contender."""
    has_epsilons = len({cell.epsilon for cell in cells} - {None}) > 1
    models = grouped(cells, lambda cell: cell.model)
    labels: dict[CellRuns, list[Label]] = {}
    for alike in models:
        keys = sorted({key for cell in alike for key in cell.model_keys})
        epsilons = {cell.epsilon for cell in alike}
        keys += ["epsilon"] * (len(epsilons) > 1 or (has_epsilons and epsilons != {None}))
        is_named = name_models or len(models) > 1 or not all(c.labels(keys) for c in alike)
        labels |= {cell: cell.labels(["model"] * is_named + keys) for cell in alike}
    ordered = sorted(cells, key=lambda cell: [sort_key(*label) for label in labels[cell]])
    same = grouped(ordered, lambda cell: canonical(labels[cell]))
    return [Contender(labels[some[0]], some) for some in same]


def contender_titles(cells: list[CellRuns]) -> dict[CellRuns, str]:
    return {cell: each.title for each in contenders_of(cells) for cell in each.cells}
