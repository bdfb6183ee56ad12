"""Which cells come from one table, however it was named, read or split."""

import os
from collections.abc import Hashable, Iterator

from moebench.report.cells import CellRuns, grouped
from moebench.results.merge import PATH_KEYS


def by_source(cells: list[CellRuns]) -> list[list[CellRuns]]:
    """Cells that share a mark are of one source, and so are any that other cells link."""
    parents: dict[Hashable, Hashable] = {}

    def root(each: Hashable) -> Hashable:
        while each in parents:
            each = parents[each]
        return each

    for cell in cells:
        for mark in set(_marks(cell)):
            if root(cell) != root(mark):
                parents[root(cell)] = root(mark)
    return grouped(cells, root)


def _marks(cell: CellRuns) -> Iterator[Hashable]:
    """A record's `origins` know more than the settings do, but older records lack them."""
    for record in cell.records.values():
        yield from record.details.get("origins", ())
    if cell.settings["data_id"]:
        yield "content", cell.settings["data_id"]
    for settings in (cell.settings, cell.entries[0].settings):  # the cell may show a copy's path
        paths = [os.path.normpath(settings[key]) for key in PATH_KEYS if settings.get(key)]
        yield from (("file", path, settings.get("dataset.sheet")) for path in paths)
    keys = ("dataset.id", "dataset.task", "dataset.loader")
    named = [(key, str(value)) for key, value in cell.labels(keys) if value is not None]
    yield from named
    if cell.settings.get("dataset.digits"):
        yield "built in", "mnist"
    elif not (paths or named):
        yield "built in", cell.dataset
