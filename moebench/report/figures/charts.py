"""The report's figures: which there are for a set of cells."""

from dataclasses import replace

from moebench.report.analysis import Analysis
from moebench.report.figures import certificates, experts, metrics, predictions, training
from moebench.report.figures.panels import Panels
from moebench.report.figures.plot import Chart, Fits, Plot, Routings
from moebench.report.notes import softmax_note


def charts_of(analysis: Analysis) -> list[Plot]:
    """A chart of each kind that has something to show, with a panel for each data set."""
    panels = Panels(analysis.cells)
    charts: list[Chart | Fits | Routings] = [
        *metrics.metric_charts(panels.cells, analysis.metric),
        *metrics.selection_charts(analysis),
        metrics.differences(panels, analysis.metric),
        *predictions.prediction_charts(panels),
        *certificates.certificate_charts(panels),
        training.observed_epsilon(panels),
        training.expert_weights(panels),
        *experts.routing_charts(panels.cells),
        training.learning_curves(panels),
        training.aggregation_weights(panels),
    ]
    diagrams = [metrics.rank_diagram(analysis.ranking)] if analysis.ranking else []
    figures: list[Plot] = [*diagrams, *(chart for chart in charts if chart.panels)]
    note = softmax_note(panels.cells)
    return [_with_note(figure, note) for figure in figures] if note else figures


def _with_note(figure: Plot, note: str) -> Plot:
    """On the axis too, since a figure's file goes without its caption."""
    if isinstance(figure, Chart) and figure.x_axis == "epsilon":
        figure = replace(figure, x_label=f"{figure.x_label} (No LDP is the softmax)")
    return replace(figure, caption=f"{figure.caption} {note}")
