"""Which cells come from one table, however it was named, read or split.

The tests on ranks take data sets to be independent, so a table counts once. So do all MNIST pairs,
which share their writers and pixels, and a loader, whatever its arguments. Files that differ in
both content and path count apart, even if one was made from the other.
"""

import os
from collections.abc import Hashable, Iterator

import scipy

from moebench.report.cells import CellRuns, grouped
from moebench.results.merge import PATH_KEYS


def by_source(cells: list[CellRuns]) -> list[list[CellRuns]]:
    """Cells that share a mark are of one source, and so are any that other cells link."""
    sources = scipy.cluster.hierarchy.DisjointSet(cells)  # SciPy loads `cluster` on first use
    for cell in cells:
        for mark in _marks(cell):
            sources.add(mark)
            sources.merge(cell, mark)
    return grouped(cells, sources.__getitem__)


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
