"""Writing every file of a report into an output folder."""

from pathlib import Path

from moebench.report.cells import Cell, cells_of
from moebench.report.statistics import comparison
from moebench.report.statistics.differences import differences_from_no_ldp
from moebench.report.tables import sheets
from moebench.report.tables.content import bounds_table, loss_table
from moebench.report.tables.latex import tabular
from moebench.report.tables.layout import lay_out
from moebench.report.text import csv_text
from moebench.results.folder import Results
from moebench.results.ownership import remove_ours, write_ours

FIGURES = (
    "loss",
    "loss_train",
    "differences",
    "certificates_epsilon",
    "certificates_experts",
    "observed_epsilon",
    "expert_weights",
    "learning_curves",
    "aggregation_weights",
)
_ALWAYS = (
    *("runs.csv", "failures.csv", "summary.csv", "differences.csv"),
    *("table.csv", "table.tex", "bounds.csv", "bounds.tex"),
)
_COMPARISON = ("comparison.csv", "comparison.md")
_DRAWN = ("report.html", *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("pdf", "png")))
_DRAWN_FROM = ("summary.csv", "table.csv", "bounds.csv")


def report_files(results: Results, draw: bool) -> list[str]:
    """The files that `write_report` may write once the planned runs have finished."""
    settings = [entry.settings for entry in results.entries]
    return [
        *_ALWAYS,
        *(_COMPARISON if any("protocol" in each for each in settings) else ()),
        *(["weights.csv"] if any("model.weighing_share" in each for each in settings) else ()),
        *(_DRAWN if draw else ()),
    ]


def write_report(results: Results, out: Path, draw: bool) -> None:
    """Write the tables, and with `draw` the page and figures; drop ours that no longer apply."""
    cells = cells_of(results)
    layout = lay_out(cells, results.table)
    tables = {
        "table": loss_table(layout, results.table.digits),
        "bounds": bounds_table(layout, results.table.digits),
    }
    comparisons = comparison.compare_with_published(cells)

    csv_files = {
        "runs.csv": sheets.runs_sheet(cells),
        "failures.csv": sheets.failures_sheet(cells),
        "summary.csv": sheets.summary_sheet(cells),
        "differences.csv": sheets.differences_sheet(cells, differences_from_no_ldp(cells)),
        **{f"{name}.csv": sheets.table_sheet(table) for name, table in tables.items()},
    }
    others = {f"{name}.tex": tabular(t) for name, t in tables.items()}
    if comparisons:
        csv_files["comparison.csv"] = comparison.comparison_sheet(comparisons)
        others["comparison.md"] = comparison.comparison_markdown(comparisons)
    if any(cell.member_weights() for cell in cells):
        csv_files["weights.csv"] = sheets.weights_sheet(cells)

    files = others | {name: csv_text(*sheet) for name, sheet in csv_files.items()}
    is_same = all(_content(out / name) == files[name].encode() for name in _DRAWN_FROM)
    write_ours(out, files)
    outdated = {*_COMPARISON, "weights.csv", *(() if is_same else _DRAWN)}
    # Before drawing, so that an interruption leaves no old figure beside new tables.
    remove_ours(out, outdated - files.keys())
    if draw:
        _draw(results, cells, out)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _draw(results: Results, cells: list[Cell], out: Path) -> None:
    # Imported here: matplotlib and jinja2 take longer to load than a single cell to train.
    from moebench.report.figures.charts import charts_of
    from moebench.report.figures.drawing import render
    from moebench.report.page import page

    figures, files = [], dict[str, bytes]()
    for chart in charts_of(cells):
        png, pdf = render(chart)
        files |= {f"figures/{chart.name}.png": png, f"figures/{chart.name}.pdf": pdf}
        figures.append((chart, png))
    files["report.html"] = page(results, cells, figures)
    write_ours(out, files)
    remove_ours(out, set(_DRAWN) - files.keys())
