"""The header and rows of the CSV files that compare cells, with each other or the paper."""

from typing import Any

from moebench.report.analysis import Analysis
from moebench.report.cells import LEADING_KEYS, CellRuns, swept_keys
from moebench.report.certificates import is_strict
from moebench.report.gates import as_run
from moebench.report.selection import chosen_keys
from moebench.report.statistics.comparison import Comparison
from moebench.report.statistics.differences import Difference, finding
from moebench.report.statistics.ranks import Ranking
from moebench.report.tables.sheets import Sheet, cell_note, setting_fields

_TEST = ["pairs", "difference", "ci_low", "ci_high", "t", "p_value", "p_holm", "verdict"]


def differences_sheet(analysis: Analysis) -> Sheet:
    keys = [*LEADING_KEYS, *swept_keys(analysis.cells)]
    named = [] if analysis.metric.column == "test_loss" else [analysis.metric.column]
    rows = [
        [*setting_fields(each.cell.settings, keys), *_test_fields(each), finding(family), *named]
        for family in analysis.differences
        for each in family
    ]
    return [*keys, *_TEST, "finding", *["metric"] * len(named)], rows


def pairs_sheet(analysis: Analysis) -> Sheet:
    cells, names = analysis.cells, analysis.names
    of_data = ["dataset", *sorted({key for cell in cells for key in cell.data_keys})]
    of_model = ["model", "epsilon", *sorted({key for cell in cells for key in cell.model_keys})]
    rows = [
        [
            *setting_fields(each.cell.settings, of_data + of_model),
            *setting_fields(each.reference.settings, of_model),
            analysis.metric.column,
            *_test_fields(each),
            each.winner and names[each.winner],
        ]
        for family in analysis.pairs
        for each in family
    ]
    of_other = [f"other_{key}" for key in of_model]
    return [*of_data, *of_model, *of_other, "metric", *_TEST, "winner"], rows


def ranks_sheet(ranking: Ranking) -> Sheet:
    labels = {key for each in ranking.standings for key, _ in each.contender.labels}
    others, friedman = sorted(labels - {"model", "epsilon"}), ranking.friedman
    rows = [
        [
            *setting_fields(each.contender.cells[0].settings, ["model", "epsilon"]),
            *setting_fields(dict(each.contender.labels), others),
            *(each.mean_rank, each.wins, each.ties, each.losses, each.p_holm),
            *(each.p_value, each.p_holm_all_pairs, ranking.verdict(each)),
            *(ranking.metric.column, ranking.data_sets),
            *((friedman.chi_squared, friedman.p_value) if friedman else (None, None)),
            f"{ranking.finding} {ranking.omissions}".strip(),
        ]
        for each in ranking.standings
    ]
    header = ["model", "epsilon", *others, "mean_rank", "wins", "ties", "losses", "p_holm"]
    header += ["p_value", "p_holm_all_pairs", "verdict", "metric", "data_sets"]
    return [*header, "friedman_chi2", "friedman_p", "finding"], rows


def selection_sheet(cells: list[CellRuns]) -> Sheet:
    """A seed of which no candidate finished has a row too, without a choice."""
    keys = list(dict.fromkeys([*LEADING_KEYS, *swept_keys(cells), *chosen_keys(cells)]))
    figures = ["val_loss", "test_loss", "bound_validation"]
    rows = []
    for cell in cells:
        for entry in cell.entries:
            record = cell.records.get(entry.seed)
            settings = as_run(cell.settings | (entry.settings if record else {}))
            row: list[Any] = [*setting_fields(settings, keys), entry.seed]
            row += [record and record.metrics.get(figure) for figure in figures]
            row += [record and is_strict(cell, "bound_validation"), len(cell.candidates)]
            row += [sum(entry.seed in each.records for each in cell.candidates)]
            rows.append([*row, record and entry.run_id])
    return [*keys, "seed", *figures, "rows_independent", "candidates", "finished", "run_id"], rows


def comparison_sheet(comparisons: list[Comparison]) -> Sheet:
    keys = ["dataset", "epsilon", *swept_keys(each.cell for each in comparisons)]
    rows = [
        [
            *setting_fields(each.cell.settings, keys),
            each.risk,
            len(each.cell.records),
            each.mean,
            each.std,
            each.published_mean,
            each.published_std,
            *((test.t, test.degrees_of_freedom, test.p_value) if test else [None] * 3),
            each.agrees,
            cell_note(each.cell),
        ]
        for each in comparisons
        for test in [each.test]
    ]
    figures = ["runs", "mean", "std", "published_mean", "published_std", "t", "df", "p_value"]
    return [*keys, "risk", *figures, "agrees", "note"], rows


def _test_fields(each: Difference) -> list[Any]:
    test = (*each.test.interval, each.test.t, each.test.p_value) if each.test else [None] * 4
    return [each.pairs, each.mean, *test, each.p_holm, each.verdict]
