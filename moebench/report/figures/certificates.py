"""The charts of the bounds. One that is vacuous is named, and not drawn."""

import statistics
from dataclasses import replace
from typing import NamedTuple

from moebench.report.cells import CellRuns
from moebench.report.certificates import (
    BOUNDS,
    ceilings,
    clipping_notes,
    headline_bound,
    is_vacuous,
)
from moebench.report.figures.panels import Axis, Panels, Rows, Series, dots, main_series
from moebench.report.figures.plot import Chart, Panel, Trace
from moebench.report.names import titles
from moebench.report.text import listed

_NAMES = {"epsilon": "certificates_epsilon", "model.experts": "certificates_experts"}
_FLOOR_NOTE = " The generic floor is there for comparison, and is no certificate."
_NEAR_VACUOUS = 0.5  # from where the line at the ceiling is worth the room that it takes


class _Words(NamedTuple):
    """The loss that the bounds are on: its column, its name in a legend, and on an axis."""

    column: str
    loss: str
    risk: str


def certificate_charts(panels: Panels) -> list[Chart]:
    notes = clipping_notes(panels.cells)
    return [replace(c, caption=" ".join([c.caption, *notes])) for c in _charts(panels)]


def _charts(panels: Panels) -> list[Chart]:
    """Against ε and the number of experts; and the rest, against another key or by model."""
    axes = panels.swept_axes()
    usual = [axis for axis in axes if axis.key in _NAMES]
    charts = [_along(panels, axis, _NAMES[axis.key]) for axis in usual]
    certified = {cell for cell in panels.cells if cell.values(headline_bound(cell))}
    shown = usual or axes[:1]
    on_them = {cell for axis in shown for s in main_series(axis.key, panels.cells) for cell in s}
    if shown and certified <= on_them:
        return charts or [_along(panels, axes[0], "certificates")]
    return [*charts, _by_bound(panels) if len(panels.contenders) == 1 else _by_model(panels)]


def _along(panels: Panels, axis: Axis, name: str) -> Chart:
    """Every bound of one model; or, of several, each one's own certificate."""
    key, words = axis.key, _words(panels)
    every = [s for s in main_series(key, panels.cells) if key == "epsilon" or len(s) > 1]
    is_crowded = len({panels.name(s[-1], key) for s in every if not _is_certified(s)}) > 1

    def shown_bounds(series: Series) -> list[str]:
        if is_crowded or _is_certified(series):
            return list(dict.fromkeys(b for c in series if c.values(b := headline_bound(c))))
        return [bound for bound in BOUNDS if any(cell.values(bound) for cell in series)]

    def traces(cells: list[CellRuns]) -> list[Trace]:
        drawn = []
        for series in (series for series in every if series[0] in cells):
            is_brief = is_crowded or _is_certified(series)
            lines = []
            for bound in shown_bounds(series):
                own_name = f"{panels.name(series[-1], key)}: {BOUNDS[bound].lower()} bound"
                telling = [cell for cell in series if not is_vacuous(cell, bound)]
                label = own_name if is_brief else BOUNDS[bound]
                lines.append(axis.line(label, telling, bound, show_runs=False))
            if lines := [line for line in lines if line.points]:
                label = lines[0].label if is_brief else words.loss
                loss = axis.line(label, series, words.column, show_runs=False)
                drawn += [*lines, replace(loss, kind="dashed" if is_brief else "reference")]
        return drawn

    drawn = list(map(_without_far_ceiling, panels.of(traces, _ceiling, along=key)))
    caption = f"Mean certificates against {axis.title}, beside the {words.loss}."
    caption += _vacuous_note([(c, b) for s in every for b in shown_bounds(s) for c in s])
    if any(t.label == BOUNDS["generic_floor"] for panel in drawn for t in panel.traces):
        caption += _FLOOR_NOTE
    chart = axis.chart(name, caption, words.risk, drawn)
    epsilons = {titles(s[0].labels(["epsilon"])) for s in every if s[0].epsilon is not None}
    if key != "epsilon" and len(epsilons) == 1:
        chart = replace(chart, x_label=f"{chart.x_label} ({epsilons.pop()})")
    return replace(chart, dashed_means=f"{words.loss}, by colour")


def _by_model(panels: Panels) -> Chart:
    words = _words(panels)

    def traces(rows: Rows) -> list[Trace]:
        bounds = [
            dots(
                f"{title.lower()} bound",
                [(r, c) for r, c in rows if headline_bound(c) == bound and _tells(c, bound)],
                bound,
                show_runs=False,
            )
            for bound, title in BOUNDS.items()
        ]
        return [
            *bounds,
            _test_loss(words, [(r, c) for r, c in rows if _tells(c, headline_bound(c))]),
        ]

    caption = f"Each model's mean certificate, beside its {words.loss}."
    caption += _vacuous_note([(cell, headline_bound(cell)) for cell in panels.cells])
    return panels.in_rows("certificates", caption, words.risk, traces)


def _by_bound(panels: Panels) -> Chart:
    words = _words(panels)
    shown = [bound for bound in BOUNDS if any(_tells(cell, bound) for cell in panels.cells)]

    def traces(cells: list[CellRuns]) -> list[Trace]:
        rows = [(row, c) for row, bound in enumerate(shown) for c in cells if _tells(c, bound)]
        points = [p for row, c in rows for p in dots("", [(row, c)], shown[row], False).points]
        return [Trace("bound", points, "dots"), _test_loss(words, rows)]

    is_tested = any(cell.has_test_rows for cell in panels.cells)
    caption = f"Mean certificates{f', beside the {words.loss}' * is_tested}."
    caption += _vacuous_note([(cell, bound) for cell in panels.cells for bound in BOUNDS])
    caption += _FLOOR_NOTE * ("generic_floor" in shown)
    names = [BOUNDS[bound] for bound in shown]
    return Chart("certificates", caption, "", words.risk, panels.of(traces), "rows", names)


def _words(panels: Panels) -> _Words:
    if panels.is_regression:
        return _Words("test_clipped_loss", "test RMSE", "clipped RMSE")
    return _Words("test_loss", "test loss", "risk")


def _test_loss(words: _Words, rows: Rows) -> Trace:
    return replace(dots(words.loss, rows, words.column, show_runs=False), kind="reference")


def _tells(cell: CellRuns, bound: str) -> bool:
    return bool(cell.values(bound)) and not is_vacuous(cell, bound)


def _is_certified(series: Series) -> bool:
    return any(cell.values("bound_split") for cell in series)


def _ceiling(cells: list[CellRuns]) -> dict[str, float]:
    return {"vacuous": statistics.fmean(each for cell in cells for each in ceilings(cell))}


def _without_far_ceiling(panel: Panel) -> Panel:
    highest = max(point.y for trace in panel.traces for point in trace.points)
    is_near = highest > _NEAR_VACUOUS * panel.levels["vacuous"]
    return panel if is_near else replace(panel, levels={})


def _vacuous_note(places: list[tuple[CellRuns, str]]) -> str:
    vacuous = {bound for cell, bound in places if is_vacuous(cell, bound)}
    names = listed([title for bound, title in BOUNDS.items() if bound in vacuous])
    return names and f" Left out where vacuous in every run: {names}."
