"""report.html: one page that needs no network and no other file."""

import base64
from collections import defaultdict
from importlib.resources import files
from typing import Any

import jinja2

from moebench.core.errors import counted
from moebench.core.text import without_controls
from moebench.report.analysis import Analysis
from moebench.report.cells import CellRuns, grouped, swept_keys
from moebench.report.certificates import BOUNDS
from moebench.report.figures.experts import routed_runs
from moebench.report.figures.plot import Plot, loss_chart_name
from moebench.report.figures.training import without_curves
from moebench.report.layout import lay_out
from moebench.report.names import title, title_parts, titles
from moebench.report.statistics import comparison
from moebench.report.statistics.differences import finding
from moebench.report.statistics.significance import p_text
from moebench.report.tables.content import bounds_table, compact_table, main_table, summary_table
from moebench.report.tables.routers import routers_by_data_set, routers_table
from moebench.report.tables.table import ReportTable
from moebench.report.text import listed, setting_text
from moebench.report.units import number_text
from moebench.settings.table import TableSettings


def page(figures: dict[Analysis, list[tuple[Plot, bytes]]]) -> bytes:
    """The page of these analyses, with each figure's PNG inside it."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # The page's own markup is of a subclass of str, and keeps its line ends.
        finalize=lambda value: without_controls(value) if type(value) is str else value,
    )
    environment.globals.update(title=title, titles=titles, title_parts=title_parts)
    environment.globals.update(counted=counted, p_text=p_text, number_text=number_text, zip=zip)
    of_task = environment.from_string(_source("page_task.html"))

    results = next(iter(figures)).results
    planned = [cell for analysis in figures for cell in analysis.planned]
    html = environment.from_string(_source("page.html")).render(
        style=_source("page.css"),
        overview=_overview(planned),
        tasks=[of_task.make_module(_content(*each)) for each in figures.items()],
        warnings=_warnings(results.warnings, *(analysis.warnings for analysis in figures)),
        failures=_failures(planned),
        commands=results.commands,
        machines=_machines(planned),
    )
    return html.encode()


def _source(name: str) -> str:
    return files("moebench.report").joinpath(name).read_text("utf-8")


def _content(analysis: Analysis, figures: list[tuple[Plot, bytes]]) -> dict[str, Any]:
    table, bounds = main_table(analysis), bounds_table(analysis)
    return {
        "analysis": analysis,
        "metric": analysis.metric,
        "ranking": analysis.ranking,
        "leaders": analysis.leaders,
        "overall": _overall_table(analysis, table),
        "routers": routers_table(analysis),
        "routers_by_data_set": routers_by_data_set(analysis),
        "findings": _findings(analysis),
        "digits": analysis.options.decimals,
        "table": table,
        "details": summary_table(analysis),
        "bounds": bounds if any(len(block.lines) > 1 for block in bounds.blocks) else None,
        "routed_runs": routed_runs(analysis.cells),
        "without_curves": without_curves(analysis.cells),
        "by_other_keys": [c.name for c, _ in figures if c.name.startswith(loss_chart_name(""))],
        "line_names": {**BOUNDS, "epsilon_certified": "Certified ε"},
        "has_fixed_split": any(cell.has_test_file for cell in analysis.cells),
        "comparison": comparison,
        "comparisons": analysis.comparisons,
        "figures": {chart.name: (chart, base64.b64encode(png).decode()) for chart, png in figures},
    }


def _overview(cells: list[CellRuns]) -> str:
    finished = sum(len(cell.records) for cell in cells)
    data_sets = list(dict.fromkeys(title("dataset", cell.dataset) for cell in cells))
    models = list(dict.fromkeys(cell.model for cell in cells))
    return (
        f"{counted(finished, 'finished run')} in {counted(len(cells), 'cell')}. "
        f"Data: {listed(data_sets)}. Model{'s' * (len(models) > 1)}: {listed(models)}."
    )


def _overall_table(analysis: Analysis, main: ReportTable) -> ReportTable | None:
    """All the models side by side, whatever layout the main table has."""
    if not (analysis.ranking or analysis.leaders):
        return None
    if main.is_compact:
        return main
    options = TableSettings(style="compact", digits=analysis.options.digits)
    return compact_table(analysis, lay_out(analysis.cells, options), options.decimals)


def _warnings(*sources: dict[str, list[str]]) -> dict[str, list[str]]:
    names = sorted({name for source in sources for name, texts in source.items() if texts})
    return {name: [text for source in sources for text in source.get(name, ())] for name in names}


def _findings(analysis: Analysis) -> list[dict[str, Any]]:
    has_models = len({cell.model for cell in analysis.cells}) > 1
    findings = []
    for family in analysis.differences:
        cell = family[0].cell
        keys = ["dataset", *cell.data_keys, *["model"] * has_models, *cell.model_keys]
        name = titles(cell.labels(keys))
        findings.append({"name": name, "sentence": finding(family), "differences": family})
    return findings


def _failures(cells: list[CellRuns]) -> list[dict[str, str]]:
    """A row for each cell and reason, since missing data fails every seed alike."""
    keys = ["dataset", "model", *swept_keys(cells), "epsilon"]
    return [
        {
            "cell": titles(label for label in cell.labels(keys) if label[1] is not None),
            "seeds": ", ".join(str(entry.seed) for entry, _ in alike),
            "reason": alike[0][1],
        }
        for cell in cells
        for alike in grouped(cell.failures(), lambda failure: failure[1])
    ]


def _machines(cells: list[CellRuns]) -> list[tuple[dict[str, str], int]]:
    """Each combination of versions and hardware, with the number of runs that it made."""
    engines = defaultdict(list)
    for record in (record for cell in cells for record in cell.records.values()):
        origin = record.provenance
        packages = sorted(origin.get("packages", {}).items())
        facts = {
            "moebench": origin.get("moebench"),
            "Commit": origin.get("commit"),
            "Python": origin.get("python"),
            "Packages": ", ".join(f"{name} {version}" for name, version in packages),
            "Platform": origin.get("platform"),
            "CPU": origin.get("cpu"),
            "Cores": origin.get("cores"),
            "GPU": origin.get("gpu"),
        }
        known = tuple((name, setting_text(fact)) for name, fact in facts.items() if fact)
        engines[known].append(record.engine)
    return [
        ({**dict(known), "Engine": ", ".join(sorted(set(used)))}, len(used))
        for known, used in sorted(engines.items())
    ]
