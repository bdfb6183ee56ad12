"""report.html: one page that needs no network and no other file."""

import base64
from collections import defaultdict
from importlib.resources import files
from typing import Any

import jinja2

from moebench.core.errors import counted
from moebench.core.text import without_controls
from moebench.report.cells import Cell, grouped, swept_keys
from moebench.report.figures.plot import Chart
from moebench.report.names import title, titles
from moebench.report.statistics import comparison
from moebench.report.statistics.differences import differences_from_no_ldp, finding
from moebench.report.tables.content import (
    BOLD_NOTE,
    BOUNDS,
    bounds_table,
    loss_table,
    summary_table,
)
from moebench.report.tables.layout import lay_out
from moebench.report.text import listed, setting_text
from moebench.results.folder import Results


def page(results: Results, cells: list[Cell], figures: list[tuple[Chart, bytes]]) -> bytes:
    """The page, with each figure's PNG inside it."""
    folder = files("moebench.report")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # The page's own markup is of a subclass of str, and keeps its line ends.
        finalize=lambda value: without_controls(value) if type(value) is str else value,
    )
    environment.globals.update(title=title, titles=titles, counted=counted)
    template = environment.from_string(folder.joinpath("page.html").read_text("utf-8"))

    layout, digits = lay_out(cells, results.table), results.table.digits
    bounds = bounds_table(layout, digits)
    comparisons = comparison.compare_with_published(cells)
    html = template.render(
        style=folder.joinpath("page.css").read_text("utf-8"),
        overview=_overview(cells),
        findings=_findings(cells),
        digits=digits,
        table=loss_table(layout, digits),
        details=summary_table(layout, digits),
        bounds=bounds if any(len(block.lines) > 1 for block in bounds.blocks) else None,
        bold_note=BOLD_NOTE,
        line_names={**BOUNDS, "epsilon_certified": "Certified ε"},
        has_fixed_split=any(cell.has_test_file for cell in cells),
        comparison=comparison,
        comparisons=comparisons,
        figures={chart.name: (chart, base64.b64encode(png).decode()) for chart, png in figures},
        warnings={name: texts for name, texts in sorted(results.warnings.items()) if texts},
        failures=_failures(cells),
        commands=results.commands,
        machines=_machines(cells),
    )
    return html.encode()


def _overview(cells: list[Cell]) -> str:
    finished = sum(len(cell.records) for cell in cells)
    data_sets = list(dict.fromkeys(title("dataset", cell.dataset) for cell in cells))
    models = list(dict.fromkeys(cell.model for cell in cells))
    return (
        f"{counted(finished, 'finished run')} in {counted(len(cells), 'cell')}. "
        f"Data: {listed(data_sets)}. Model{'s' * (len(models) > 1)}: {listed(models)}."
    )


def _findings(cells: list[Cell]) -> list[dict[str, Any]]:
    has_models = len({cell.model for cell in cells}) > 1
    findings = []
    for family in differences_from_no_ldp(cells):
        cell = family[0].cell
        keys = ["dataset", *cell.data_keys, *["model"] * has_models, *cell.model_keys]
        name = titles(cell.labels(keys))
        findings.append({"name": name, "sentence": finding(family), "differences": family})
    return findings


def _failures(cells: list[Cell]) -> list[dict[str, str]]:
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


def _machines(cells: list[Cell]) -> list[tuple[dict[str, str], int]]:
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
