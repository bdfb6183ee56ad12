"""What the charts share: a panel for each data set, and an axis for a key that was swept."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from moebench.report.cells import SPLIT_KEYS, CellRuns, grouped, series_along_epsilon, swept_keys
from moebench.report.certificates import BOUNDS, is_strict
from moebench.report.contenders import contenders_of
from moebench.report.figures.plot import Chart, Panel, Point, Trace
from moebench.report.gates import GATE
from moebench.report.keys import belongs_to
from moebench.report.names import sort_key
from moebench.report.text import setting_text
from moebench.report.words import key_words, label_words
from moebench.results.merge import canonical

Series = list[CellRuns]


@dataclass(frozen=True)
class Axis:
    """A swept key, with its values in order."""

    key: str
    values: list[object]

    @classmethod
    def of(cls, key: str, cells: list[CellRuns]) -> "Axis":
        values = [cell.settings.get(key) for series in _series(key, cells) for cell in series]
        distinct = {canonical(value): value for value in values}
        return cls(key, sorted(distinct.values(), key=lambda value: sort_key(key, value)))

    @property
    def title(self) -> str:
        return key_words(self.key)

    @property
    def is_numeric(self) -> bool:
        is_number = (type(value) in (int, float) for value in self.values)
        return self.key in ("epsilon", "train_size") or all(is_number)

    def x(self, cell: CellRuns) -> float:
        value: Any = cell.settings.get(self.key)
        if self.key == "train_size" and value is None:  # all of them
            return round((cell.mean("n_train") or 0) + (cell.mean("n_val") or 0))
        return float(value) if self.is_numeric else self.values.index(value)

    def line(self, label: str, series: Series, column: str, show_runs: bool = True) -> Trace:
        """Only numbers are joined by a line."""
        found = [point(self.x(cell), cell, column, show_runs) for cell in series]
        return Trace(label, list(filter(None, found)), "line" if self.is_numeric else "dots")

    def chart(self, name: str, caption: str, y_label: str, panels: list[Panel]) -> Chart:
        chart = Chart(name, caption, self.title, y_label, panels)
        if self.is_numeric:
            return chart if self.key == "epsilon" else replace(chart, x_axis="number")
        return replace(chart, x_axis="values", names=list(map(setting_text, self.values)))


class Panels:
    """The cells that have a finished run, by data set."""

    def __init__(self, cells: list[CellRuns]) -> None:
        self.cells = [cell for cell in cells if cell.records]
        self.is_regression = any(cell.is_regression for cell in self.cells)
        self.loss_name = "RMSE" if self.is_regression else "loss"
        self.contenders = contenders_of(self.cells)
        self._has_models = len({cell.model for cell in self.cells if cell.epsilon is not None}) > 1
        self._has_epsilons = len({cell.epsilon for cell in self.cells} - {None}) > 1

    def swept_axes(self) -> list[Axis]:
        """ε first, then the keys with the most values. Another data set is another panel."""
        others = [k for k in swept_keys(self.cells) if not k.startswith(("dataset.", "data_id"))]
        axes = [
            Axis.of(key, self.cells)
            for key in ("epsilon", *others)
            if any(len(series) > 1 for series in main_series(key, self.cells))
        ]
        return sorted(axes, key=lambda axis: (axis.key != "epsilon", -len(axis.values)))

    def of(
        self,
        traces: Callable[[list[CellRuns]], list[Trace]],
        levels: Callable[[list[CellRuns]], dict[str, float]] = lambda cells: {},
        along: str = "",
    ) -> list[Panel]:
        def title(cell: CellRuns) -> str:
            return label_words(
                cell.labels(key for key in ("dataset", *cell.data_keys) if key != along)
            )

        panels = [
            Panel(title(cells[0]), [t for t in traces(cells) if t.points], levels(cells))
            for cells in grouped(self.cells, lambda cell: (cell.dataset, title(cell)))
        ]
        return [panel for panel in panels if panel.traces]

    def in_rows(
        self, name: str, caption: str, label: str, traces: Callable[["Rows"], list[Trace]]
    ) -> Chart:
        """A chart with a row for each contender of which there is something to show."""
        drawn = [
            each
            for each in self.contenders
            if any(trace.points for trace in traces([(0, cell) for cell in each.cells]))
        ]
        row = {cell: index for index, each in enumerate(drawn) for cell in each.cells}
        panels = self.of(lambda cells: traces([(row[c], c) for c in cells if c in row]))
        return Chart(
            name, caption, "", label, panels, "rows", [label_words(each.labels) for each in drawn]
        )

    def name(self, cell: CellRuns, but: str = "") -> str:
        """The cell's name in a legend, without the setting that the axis shows."""
        keys = ["model"] if self._has_models or cell.epsilon is None else []
        keys += cell.model_keys
        keys += ["epsilon"] if self._has_epsilons and cell.epsilon is not None else []
        return label_words(cell.labels(key for key in keys if key != but)) or cell.model


Rows = Sequence[tuple[int, CellRuns]]


def _series(key: str, cells: list[CellRuns]) -> list[Series]:
    if key == "epsilon":
        return series_along_epsilon(cells)
    # Here none is a value too, as of a tree's depth.
    having = (c for c in cells if c.labels([key]) and key in (*c.model_keys, *SPLIT_KEYS))

    def rest(cell: CellRuns) -> tuple:
        """Without the key, and what only follows from it."""
        kept = {
            k: v
            for k, v in cell.settings.items()
            if k in cell.model_keys or not belongs_to(k, key, cell.is_regression)
        }
        return canonical(kept | {key: None})

    return grouped(having, rest)


def main_series(key: str, cells: list[CellRuns]) -> list[Series]:
    """The series along `key`, less lone cells of a method that is swept along it elsewhere."""
    every = _series(key, cells)
    swept = {cell.method for series in every if len(series) > 1 for cell in series}
    return [
        series
        for series in every
        # Along the gates, the softmax of ε = ∞ cannot but be alone.
        if len(series) > 1 or series[0].method not in swept or (key == GATE and series[0].aliases)
    ]


def point(x: float, cell: CellRuns, column: str, show_runs: bool = True) -> Point | None:
    """The cell's mean, if it has the column. A bound that is not strict is hollow."""
    if not (runs := cell.values(column)):
        return None
    is_loose = column in BOUNDS and not is_strict(cell, column)
    return Point(x, statistics.mean(runs), runs if show_runs else [], hollow=is_loose)


def dots(label: str, rows: Rows, column: str, show_runs: bool = True) -> Trace:
    points = (point(row, cell, column, show_runs) for row, cell in rows)
    return Trace(label, list(filter(None, points)), "dots")
