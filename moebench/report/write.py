"""Writing every file of a report into an output folder."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from moebench.report.analysis import REGRESSION_SUFFIX, Analysis
from moebench.report.cells import by_task, cells_of, compares_routers, is_aggregate, swept_keys
from moebench.report.figures.plot import Plot, loss_chart_name
from moebench.report.statistics import comparison
from moebench.report.statistics.ranks import LEAST_DATA_SETS
from moebench.report.tables import comparison_sheets, sheets
from moebench.report.tables.content import all_bounds_table, bounds_table, main_table
from moebench.report.tables.latex import tabular
from moebench.report.tables.routers import routers_sheet, routers_table
from moebench.report.text import csv_text
from moebench.results.folder import Results
from moebench.results.ownership import remove_ours, write_ours

Style = dict[str, Any] | None  # a user's, for Matplotlib
FIGURES = (
    "ranks",
    "models",
    "loss",
    "loss_train",
    "selection",
    "differences",
    "certificates",
    "certificates_epsilon",
    "certificates_experts",
    "observed_epsilon",
    "expert_weights",
    "expert_routing",
    "expert_plane",
    "expert_losses",
    "learning_curves",
    "aggregation_weights",
)
_OF_REGRESSIONS = ("predicted", "calibration", "expert_lines")
_ALWAYS = (
    *("runs.csv", "failures.csv", "summary.csv", "differences.csv"),
    *("experts.csv", "curves.csv"),
    *("table.csv", "table.tex", "bounds.csv", "bounds.tex"),
)
_COMPARISON = ("comparison.csv", "comparison.md")
_ROUTERS = ("routers.csv", "routers.tex")
_BESIDE_CLASSES = tuple(f"{name}{REGRESSION_SUFFIX}.tex" for name in ("table", "bounds", "routers"))
_SOMETIMES = (
    *(*_COMPARISON, *_ROUTERS, *_BESIDE_CLASSES),
    *("weights.csv", "selection.csv", "pairs.csv", "ranks.csv"),
)
_DRAWN_FROM = ("summary.csv", "table.csv", "bounds.csv")


def report_files(results: Results, draw: bool) -> list[str]:
    """The files that `write_report` may write once the planned runs have finished."""
    settings, cells = [entry.settings for entry in results.entries], cells_of(results)
    data_sets = {cell.data_title for cell in cells}
    is_mixed = len(by_task(cells)) > 1
    figures = [*FIGURES, *map(loss_chart_name, swept_keys(cells))]
    figures += _OF_REGRESSIONS * any(cell.is_regression for cell in cells)
    return [
        *_ALWAYS,
        *_BESIDE_CLASSES * is_mixed,
        *(_COMPARISON if any("protocol" in each for each in settings) else ()),
        *["weights.csv"] * any(map(is_aggregate, settings)),
        *["selection.csv"] * bool(results.select),
        *["pairs.csv"] * (len(cells) > len(data_sets)),
        *(_ROUTERS if compares_routers(cells) else ()),
        *["ranks.csv"] * (len(data_sets) >= LEAST_DATA_SETS),
        *(_drawn(figures, is_mixed) if draw else ()),
    ]


def write_report(analyses: list[Analysis], out: Path, draw: bool, style: Style = None) -> None:
    """Write the tables, and with `draw` the page and figures; drop ours that no longer apply."""
    files = _tables(analyses)
    is_same = all(_content(out / name) == files[name].encode() for name in _DRAWN_FROM)
    write_ours(out, files)
    outdated = {*_SOMETIMES, *(() if is_same else _drawn_in(out))}
    # Before drawing, so that an interruption leaves no old figure beside new tables.
    remove_ours(out, outdated - files.keys())
    if draw:
        _draw(analyses, out, style)


def _tables(analyses: list[Analysis]) -> dict[str, str]:
    """A CSV file has the rows of both tasks; a table for a paper is of one."""
    planned = [cell for analysis in analyses for cell in analysis.planned]
    csv_files = {
        "runs.csv": sheets.runs_sheet(planned),
        "failures.csv": sheets.failures_sheet(planned),
        "summary.csv": sheets.summary_sheet(planned),
        "experts.csv": sheets.experts_sheet(planned),
        "curves.csv": sheets.curves_sheet(planned),
    }
    if any(cell.member_weights() for cell in planned):
        csv_files["weights.csv"] = sheets.weights_sheet(planned)
    others, of_tasks = dict[str, str](), defaultdict[str, dict[str, sheets.Sheet]](dict)
    for analysis in analyses:
        its_sheets, texts = _tables_of_task(analysis)
        others |= texts
        for name, sheet in its_sheets.items():
            of_tasks[name][analysis.task] = sheet
    csv_files |= {name: sheets.stacked(some) for name, some in of_tasks.items()}
    return others | {name: csv_text(*sheet) for name, sheet in csv_files.items()}


def _tables_of_task(analysis: Analysis) -> tuple[dict[str, sheets.Sheet], dict[str, str]]:
    tables = {"table": main_table(analysis), "bounds": bounds_table(analysis)}
    csv_files = {
        "differences.csv": comparison_sheets.differences_sheet(analysis),
        "table.csv": sheets.table_sheet(tables["table"]),
        "bounds.csv": sheets.table_sheet(all_bounds_table(analysis)),
    }
    others = {f"{name}{analysis.suffix}.tex": tabular(table) for name, table in tables.items()}
    if comparisons := analysis.comparisons:
        csv_files["comparison.csv"] = comparison_sheets.comparison_sheet(comparisons)
        others["comparison.md"] = comparison.comparison_markdown(comparisons)
    if analysis.results.select:
        csv_files["selection.csv"] = comparison_sheets.selection_sheet(analysis.cells)
    if analysis.pairs:
        csv_files["pairs.csv"] = comparison_sheets.pairs_sheet(analysis)
    if analysis.ranking:
        csv_files["ranks.csv"] = comparison_sheets.ranks_sheet(analysis.ranking)
    if analysis.compares_routers:
        csv_files["routers.csv"] = routers_sheet(analysis)
    if routers := routers_table(analysis):
        others[f"routers{analysis.suffix}.tex"] = tabular(routers)
    return csv_files, others


def _drawn(figures: list[str], is_mixed: bool) -> list[str]:
    names = figures + [name + REGRESSION_SUFFIX for name in figures] * is_mixed
    return ["report.html", *(f"figures/{n}.{kind}" for n in names for kind in ("pdf", "png"))]


def _drawn_in(out: Path) -> set[str]:
    """An earlier plan may have swept other keys, after which its figures are named."""
    by_keys = (path.stem for path in out.glob(f"figures/{loss_chart_name('')}*"))
    return set(_drawn([*FIGURES, *_OF_REGRESSIONS, *by_keys], is_mixed=True))


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _draw(analyses: list[Analysis], out: Path, style: Style) -> None:
    # Imported here: matplotlib and jinja2 take longer to load than a single cell to train.
    from moebench.report.figures.charts import charts_of
    from moebench.report.figures.drawing import render
    from moebench.report.page import page

    figures, files = {each: list[tuple[Plot, bytes]]() for each in analyses}, dict[str, bytes]()
    for analysis in analyses:
        for chart in charts_of(analysis):
            png, pdf = render(chart, style)
            name = f"figures/{chart.name}{analysis.suffix}"
            files |= {f"{name}.png": png, f"{name}.pdf": pdf}
            figures[analysis].append((chart, png))
    files["report.html"] = page(figures)
    write_ours(out, files)
    remove_ours(out, _drawn_in(out) - files.keys())
