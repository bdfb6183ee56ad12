"""The report's figures: which there are for a set of cells."""

from moebench.report.analysis import Analysis
from moebench.report.figures import certificates, experts, metrics, training
from moebench.report.figures.panels import Panels
from moebench.report.figures.plot import Chart, Diagram


def charts_of(analysis: Analysis) -> list[Chart | Diagram]:
    """A chart of each kind that has something to show, with a panel for each data set."""
    panels = Panels(analysis.cells)
    charts = [
        *metrics.metric_charts(panels.cells, analysis.metric),
        *metrics.selection_charts(analysis),
        metrics.differences(panels, analysis.metric),
        *certificates.certificate_charts(panels),
        training.observed_epsilon(panels),
        training.expert_weights(panels),
        *experts.routing_charts(panels.cells),
        training.learning_curves(panels),
        training.aggregation_weights(panels),
    ]
    diagrams = [metrics.rank_diagram(analysis.ranking)] if analysis.ranking else []
    return [*diagrams, *(chart for chart in charts if chart.panels)]
