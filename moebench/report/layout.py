"""Giving each cell its row and column."""

from dataclasses import dataclass

from moebench.report.cells import CellRuns, Label, grouped, is_about_data
from moebench.report.contenders import contenders_of
from moebench.report.names import sort_key, titles
from moebench.results.merge import canonical
from moebench.settings.table import TableSettings


@dataclass(frozen=True)
class Column:
    labels: list[Label]

    @property
    def title(self) -> str:
        return titles(self.labels)


@dataclass(frozen=True)
class Row:
    labels: list[Label]
    cells: list[CellRuns | None]  # one a column; None where nothing was planned


@dataclass(frozen=True)
class TableLayout:
    columns: list[Column]
    rows: list[Row]


def lay_out(cells: list[CellRuns], options: TableSettings) -> TableLayout:
    """Table 1's layout, or the one that `options` asks for. No two cells share a place.

    A model without ε that the columns' key does not set apart stands in a further column: in its
    data set's row if there is one such row, else in a row that these models have to themselves.
    """
    is_wide = options.columns == "model" or (options.style, options.columns) == (
        "compact",
        "epsilon",
    )
    if is_wide and (options.rows == "dataset" or is_about_data(options.rows)):
        return _a_row_a_data_set(cells, options)
    further = {cell for cell in cells if _is_further(cell, options.columns)}
    regular = [cell for cell in cells if cell not in further]
    named = [key for key in ("model", "epsilon") if len(_values(regular, key)) > 1]

    row_of = {cell: _row_labels(cell, named, options) for cell in regular}
    column_of = {cell: cell.labels([options.columns]) for cell in regular}
    for cell in further:
        hosts = [row_of[other] for other in regular if other.data_title == cell.data_title]
        data_keys = [key for key in ("dataset", *cell.data_keys) if key != options.columns]
        row_of[cell] = hosts[0] if len(set(map(canonical, hosts))) == 1 else cell.labels(data_keys)
        column_of[cell] = cell.labels(["model", *cell.model_keys])

    def column_rank(cell: CellRuns) -> tuple:
        return cell in further, [sort_key(*label) for label in column_of[cell]]

    columns = grouped(sorted(cells, key=column_rank), lambda cell: canonical(column_of[cell]))
    index_of = {cell: index for index, column in enumerate(columns) for cell in column}
    rows = []
    for members in grouped(cells, lambda cell: canonical(row_of[cell])):
        placed = {index_of[cell]: cell for cell in members}
        assert len(placed) == len(members), "two cells share a place"
        rows.append(Row(row_of[members[0]], [placed.get(i) for i in range(len(columns))]))
    rows.sort(key=lambda row: sort_key(options.rows, dict(row.labels).get(options.rows)))
    return TableLayout([Column(column_of[column[0]]) for column in columns], rows)


def _a_row_a_data_set(cells: list[CellRuns], options: TableSettings) -> TableLayout:
    """Each model, at each of its settings, is a column."""
    contenders = contenders_of(cells, name_models=options.columns == "model")
    index_of = {cell: index for index, each in enumerate(contenders) for cell in each.cells}
    rows = []
    for members in grouped(cells, lambda cell: canonical(_data_labels(cell, options))):
        placed = {index_of[cell]: cell for cell in members}
        assert len(placed) == len(members), "two cells share a place"
        labels = _data_labels(members[0], options)
        rows.append(Row(labels, [placed.get(index) for index in range(len(contenders))]))
    rows.sort(key=lambda row: sort_key(options.rows, dict(row.labels).get(options.rows)))
    return TableLayout([Column(each.labels) for each in contenders], rows)


def _data_labels(cell: CellRuns, options: TableSettings) -> list[Label]:
    leading = [options.rows] * (cell.settings.get(options.rows) is not None)
    return cell.labels(dict.fromkeys([*leading, "dataset", *cell.data_keys]))


def _is_further(cell: CellRuns, column_key: str) -> bool:
    if cell.epsilon is not None:
        return False
    if column_key == "model":
        return not cell.model_keys
    is_of_the_data = column_key == "dataset" or is_about_data(column_key)
    return not is_of_the_data and column_key not in cell.model_keys


def _values(cells: list[CellRuns], key: str) -> set[tuple]:
    return {canonical(cell.settings.get(key)) for cell in cells}


def _row_labels(cell: CellRuns, named: list[str], options: TableSettings) -> list[Label]:
    wanted = [options.rows, "dataset", *cell.data_keys, *named, *cell.model_keys]
    varied = {*cell.data_keys, *cell.model_keys}
    return cell.labels(
        key
        for key in dict.fromkeys(wanted)
        if key != options.columns and (key in varied or cell.settings.get(key) is not None)
    )
