"""Warning of models that do no better than always answering with the largest class, or the mean."""

import statistics

from moebench.report.cells import CellRuns, grouped
from moebench.report.names import listed_titles, titles
from moebench.report.units import number_text

_ROUNDING = 1e-9
_ADVICE = (
    "If the classes are unequal, try train.class_weight=balanced, and judge by a metric such as "
    "metrics=[balanced_accuracy] table.metric=balanced_accuracy."
)
_ADVICE_IF_WEIGHTED = (
    "Class weights give up some error for the heavier classes, so judge by a metric such as "
    "balanced_accuracy."
)


def majority_warnings(cells: list[CellRuns], names: dict[CellRuns, str]) -> dict[str, list[str]]:
    """By data set, as a plan's own warnings are."""
    warnings: dict[str, list[str]] = {}
    useless = [cell for cell in cells if cell.model != "majority" and _is_no_better(cell)]
    for alike in grouped(useless, lambda cell: (cell.data_title, _is_weighted(cell))):
        cell = alike[0]
        error = statistics.fmean(majority for each in alike for _, majority in _errors(each))
        where = f"With {titles(cell.labels(cell.data_keys))}, " * bool(cell.data_keys)
        who = listed_titles([names[each] for each in alike])
        advice = _ADVICE_IF_WEIGHTED if _is_weighted(cell) else _ADVICE
        answer = f"the largest class, whose test error is {error:.3g}. {advice}"
        if cell.is_regression:
            rmse = number_text(error, cell, "test_error", 3)
            answer = f"the training rows' mean, whose test RMSE is {rmse}."
        warnings.setdefault(cell.dataset, []).append(
            f"{where}{who} {'do' if alike[1:] else 'does'} no "
            f"better than always answering with {answer}"
        )
    return warnings


def _errors(cell: CellRuns) -> list[tuple[float, float]]:
    """The test error of each run, beside that of the largest class. Old records lack the latter."""
    return [
        (record.metrics["test_error"], majority)
        for record in cell.records.values()
        if (majority := record.details.get("majority_error")) is not None
    ]


def _is_no_better(cell: CellRuns) -> bool:
    gains = [majority - own for own, majority in _errors(cell)]
    unit = cell.least_rmse if cell.is_regression else 1
    return bool(gains) and statistics.fmean(gains) <= _ROUNDING * unit


def _is_weighted(cell: CellRuns) -> bool:
    return cell.settings.get("train.class_weight") is not None
