"""Giving each cell its row and column."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

from moebench.report.cells import (
    CellRuns,
    Label,
    grouped,
    is_about_data,
    series_along_epsilon,
    varied,
)
from moebench.report.contenders import Contender, contenders_of
from moebench.report.names import sort_key
from moebench.results.merge import canonical
from moebench.settings.table import TableSettings


@dataclass(frozen=True)
class Row:
    labels: list[Label]
    cells: list[CellRuns | None]  # one a column; None where nothing was planned


@dataclass(frozen=True)
class TableLayout:
    columns: list[Contender]
    rows: list[Row]


def lay_out(cells: list[CellRuns], options: TableSettings) -> TableLayout:
    """Table 1's layout, or the one that `options` asks for. No two cells share a place.

    A model without ε that the columns' key does not set apart stands in a further column: in its
    data set's row if there is one such row, else in a row that these models have to themselves.
    Where the columns are ε, a softmax stands as No LDP in the row of each gate that it replaced.
    """
    is_compact = options.style == "compact" and options.columns == "epsilon"
    if (is_compact or options.columns == "model") and is_about_data(options.rows):
        # A row a data set, and a column for each model at each of its settings.
        contenders = contenders_of(cells, name_models=options.columns == "model")
        return _filled(contenders, [(c, _data_labels(c, options)) for c in cells], cells, options)
    further = {cell for cell in cells if _is_further(cell, options.columns)}
    regular = [cell for cell in cells if cell not in further]
    named: list[str] = [key for key in ("model", "epsilon") if key in varied(regular)]

    column_of = {cell: [(options.columns, cell.settings.get(options.columns))] for cell in regular}
    series = series_along_epsilon(regular) if options.columns == "epsilon" else []
    rows = [each for each in series if len(each) > 1]
    in_series = set(chain(*rows))
    rows += [[cell] for cell in regular if cell not in in_series]
    places = [(cell, _row_labels(row[-1], named, options)) for row in rows for cell in row]
    rows_of_data: dict[str, dict[tuple, list[Label]]] = defaultdict(dict)
    for cell, labels in places:
        rows_of_data[cell.data_title][canonical(labels)] = labels
    for cell in further:
        own = cell.labels(key for key in ("dataset", *cell.data_keys) if key != options.columns)
        host, *others = rows_of_data[cell.data_title].values() or [own]
        # A row that names another gate is no place for it.
        places.append((cell, own if others or dict(host).keys() & cell.model_keys else host))
        column_of[cell] = cell.labels(["model", *cell.model_keys])

    def column_rank(cell: CellRuns) -> tuple:
        return cell in further, [sort_key(*label) for label in column_of[cell]]

    columns = grouped(sorted(cells, key=column_rank), lambda cell: canonical(column_of[cell]))
    return _filled([Contender(column_of[c[0]], c) for c in columns], places, cells, options)


def _filled(
    columns: list[Contender],
    places: list[tuple[CellRuns, list[Label]]],
    cells: list[CellRuns],
    options: TableSettings,
) -> TableLayout:
    """`places` has cells with the labels of their rows, which follow the order of `cells`."""
    index_of = {cell: index for index, column in enumerate(columns) for cell in column.cells}
    order = {cell: index for index, cell in enumerate(cells)}
    rows = []
    for members in grouped(sorted(places, key=lambda p: order[p[0]]), lambda p: canonical(p[1])):
        placed = {index_of[cell]: cell for cell, _ in members}
        assert len(placed) == len(members), "two cells share a place"
        rows.append(Row(members[0][1], [placed.get(index) for index in range(len(columns))]))
    rows.sort(key=lambda row: sort_key(options.rows, dict(row.labels).get(options.rows)))
    return TableLayout(columns, rows)


def _data_labels(cell: CellRuns, options: TableSettings) -> list[Label]:
    leading = [options.rows] * (cell.settings.get(options.rows) is not None)
    return cell.labels(dict.fromkeys([*leading, "dataset", *cell.data_keys]))


def _is_further(cell: CellRuns, column_key: str) -> bool:
    if cell.epsilon is not None:
        return False
    if column_key == "model":
        return not cell.model_keys
    return not is_about_data(column_key) and column_key not in cell.model_keys


def _row_labels(cell: CellRuns, named: list[str], options: TableSettings) -> list[Label]:
    wanted = [options.rows, "dataset", *cell.data_keys, *named, *cell.model_keys]
    swept = {*cell.data_keys, *cell.model_keys}
    return cell.labels(
        key
        for key in dict.fromkeys(wanted)
        if key != options.columns and (key in swept or cell.settings.get(key) is not None)
    )
