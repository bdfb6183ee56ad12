"""What fills the table, the tests and the figures, and in which direction it is better."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from moebench.core.components import TARGET
from moebench.report.cells import GAP, CellRuns
from moebench.report.certificates import BOUNDS
from moebench.settings.table import TableSettings

SIDES = ("train", "val", "test")
LOSSES = ("loss", "error", "squared_loss")
# A regression's columns, after their side, with their titles.
RMSES = {"loss": "RMSE", "error": "RMSE of the mean", "clipped_loss": "clipped RMSE"}
OF_REGRESSIONS = RMSES | {"nll": "NLL", "coverage": "90% coverage"}
DIAGNOSTICS = ("epsilon_observed", "epsilon_certified", "effective_experts", "experts_per_row")
Functions = Mapping[str, Any]  # what each name among `metrics` stands for, as settings spell it


@dataclass(frozen=True)
class TableMetric:
    column: str = "test_loss"
    better: str = "lower"  # or "higher"
    is_regression: bool = False

    @property
    def title(self) -> str:
        side, _, name = self.column.partition("_")
        if side not in SIDES:
            gap = f"gap from train to test {self.loss_name}"
            return gap if self.column == GAP else self.column
        if self.is_regression:
            return f"{side} {OF_REGRESSIONS.get(name, name)}"
        return f"{side} {name.replace('_', ' ') if name in LOSSES else name}"

    @property
    def loss_name(self) -> str:
        return "RMSE" if self.is_regression else "loss"

    def of(self, column: str) -> "TableMetric":
        """Another column of the same task, which is better when lower."""
        return TableMetric(column, is_regression=self.is_regression)

    @property
    def on_training_rows(self) -> "TableMetric | None":
        """For a metric of the test rows, the same of the training rows."""
        side, _, name = self.column.partition("_")
        return replace(self, column=f"train_{name}") if side == "test" else None

    @property
    def side(self) -> str:
        """The part of the split that it is measured on."""
        side = self.column.partition("_")[0]
        others = {GAP: "test", "bound_holdout": "test", "bound_validation": "val"}
        return side if side in SIDES else others.get(self.column, "train")

    @property
    def is_test_error_rate(self) -> bool:
        """Whether it is a mean over the test rows of a loss in [0, 1]."""
        return self.column in ("test_loss", "test_error") and not self.is_regression

    @property
    def best(self) -> str:
        return "lowest" if self.better == "lower" else "highest"

    def as_loss(self, value: float) -> float:
        """The value with the sign that makes lower better."""
        return value if self.better == "lower" else -value

    def mean_loss(self, cell: CellRuns) -> float:
        mean = cell.mean(self.column)
        assert mean is not None
        return self.as_loss(mean)


TEST_LOSS = TableMetric()


def table_metric(options: TableSettings, functions: Functions, is_regression: bool) -> TableMetric:
    """The metric of options that have been checked."""
    column = column_of(options.metric, functions)
    known = known_direction(column, functions) or "lower"
    return TableMetric(column, known if options.better == "auto" else options.better, is_regression)


def column_of(name: str, functions: Functions) -> str:
    """A bare name, such as roc_auc, means its column for the test rows."""
    return f"test_{name}" if name in (*LOSSES, *OF_REGRESSIONS, *functions) else name


def known_direction(column: str, functions: Functions) -> str | None:
    side, _, name = column.partition("_")
    if column in (*BOUNDS, GAP, "seconds") or (side in SIDES and name in LOSSES):
        return "lower"
    if side in SIDES and name in ("clipped_loss", "nll") and name not in functions:
        return "lower"
    is_scorer = side in SIDES and name in functions and "." not in _path(functions[name])
    return "higher" if is_scorer else None


def functions_of(cells: Iterable[CellRuns]) -> dict[str, Any]:
    """Records have the metrics' names, and settings their functions, in the same order."""
    functions: dict[str, Any] = {}
    for cell in cells:
        values = cell.settings.get("metrics", [])
        usual = [_path(value).rpartition(".")[2] for value in values]
        names = next((record.details.get("metrics", []) for record in cell.records.values()), usual)
        functions |= zip(names, values, strict=False)
    return functions


def _path(function: Any) -> str:
    return str(function[TARGET] if isinstance(function, dict) else function)
