"""The charts of what a regression predicts: against the truth, and along a lone feature."""

import statistics

from moebench.report.cells import CellRuns
from moebench.report.figures.experts import data_words, few_runs
from moebench.report.figures.panels import Panels
from moebench.report.figures.plot import Chart, Fit, Fits, Panel, Point, Trace, experts_label
from moebench.report.figures.training import few_with


def prediction_charts(panels: Panels) -> list[Chart | Fits]:
    cells = [cell for cell in panels.cells if cell.model != "majority"]
    return [_expert_lines(cells), _predicted(cells), _calibration(panels)]


def _expert_lines(cells: list[CellRuns]) -> Fits:
    caption = (
        "A sample of the first run's training rows, with the model's mean and, if it has a "
        "density, its 90% interval. Each of the heaviest experts has a line, which fades where the "
        "gate gives it no weight; those weights are below. Of a committee of mixtures, the experts "
        "are the first one's."
    )
    return Fits("expert_lines", caption, few_runs(cells, lambda c, name: _fit(c, name, "lines")))


def _predicted(cells: list[CellRuns]) -> Chart:
    def panel(fit: Fit) -> Panel:
        points = list(map(Point, fit.lines["true"], fit.lines["mean"]))
        return Panel(fit.title, [Trace("", points, "cloud")], target=fit.target)

    caption = "The model's mean against the target, on a sample of the first run's test rows."
    fits = few_runs(cells, lambda cell, name: _fit(cell, name, "predicted"))
    return Chart("predicted", caption, "true", "predicted", list(map(panel, fits)), "diagonal")


def _fit(cell: CellRuns, name: str, detail: str) -> Fit | None:
    record = next(iter(cell.records.values()))
    if detail not in record.details:
        return None
    target = str(record.details.get("target") or "target")
    found = record.details[detail]
    shown, count = len(found.get("experts", ())), len(record.details.get("expert_weights", ()))
    return Fit(data_words(cell), name, target, found, _which(cell, shown, count))


def _which(cell: CellRuns, shown: int, count: int) -> str:
    """The lines of some experts do not add up to the mean, so the figure says whose they are."""
    if shown >= count:
        return ""
    if cell.settings.get("model.networks", 1) != 1 and cell.settings["model.gate"] != "ranked":
        return f"{shown} of {count} experts: the first network's heaviest"
    return experts_label(shown, count)


def _calibration(panels: Panels) -> Chart:
    def trace(cell: CellRuns) -> Trace:
        runs = [
            r.details["calibration"] for r in cell.records.values() if "calibration" in r.details
        ]
        shares = map(statistics.fmean, zip(*(run["coverage"] for run in runs), strict=True))
        return Trace(panels.name(cell), list(map(Point, runs[0]["level"], shares)))

    caption = (
        "The share of the test rows whose target lies in the central interval of each level, as a "
        "mean of the runs. Above the diagonal the intervals are too wide, and below it too narrow."
    )
    drawn = panels.of(lambda cells: list(map(trace, few_with(cells, "calibration"))))
    return Chart("calibration", caption, "level of the interval", "coverage", drawn, "diagonal")
