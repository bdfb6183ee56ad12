import numpy as np
import pytest
from scipy import stats

from moebench.report.analysis import analyses_of
from moebench.report.figures.charts import charts_of
from moebench.report.figures.drawing import render
from moebench.report.statistics.significance import holm, signed_rank_test
from moebench.report.write import report_files, write_report
from moebench.results.folder import Results
from tests.report.synthetic import add_cell, analysis_of, read_csv, results_of, settings

# AUC on 14 data sets, from Table 6 of Demšar, "Statistical Comparisons of Classifiers over Multiple
# Data Sets", JMLR 7 (2006). It prints 0.975 twice for voting, yet ranks them apart, as 975.1 does.
DEMSAR = {
    "C4.5": [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
    "C4.5+m": [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
    "C4.5+cf": [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
    "C4.5+m+cf": [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
}


def table(losses):
    """For each model, a run on each data set."""
    return results_of(
        *(
            (settings(f"data{number}", model, None), [loss])
            for model, row in losses.items()
            for number, loss in enumerate(row)
        )
    )


def demsar(*models):
    return analysis_of(
        table({name: [1 - x / 1000 for x in DEMSAR[name]] for name in models})
    ).ranking


def test_demsars_mean_ranks_and_friedman_test():
    ranking = demsar(*DEMSAR)
    found = {each.contender.title: round(each.mean_rank, 3) for each in ranking.standings}
    assert found == {"C4.5": 3.143, "C4.5+m": 2.0, "C4.5+cf": 2.893, "C4.5+m+cf": 1.964}
    assert ranking.friedman.p_value < 0.05  # as he finds
    # His formula for χ²_F, over the correction for ties: three of two contenders, and one of four.
    sums = np.array([44, 28, 40.5, 27.5])
    plain = 12 / (14 * 4 * 5) * (sums**2).sum() - 3 * 14 * 5
    assert ranking.friedman.chi_squared == pytest.approx(plain / (1 - (3 * 6 + 60) / (14 * 60)))


def test_demsars_signed_ranks_and_wins():
    test = signed_rank_test(np.subtract(DEMSAR["C4.5+m"], DEMSAR["C4.5"]).tolist())
    # He keeps the two zeros, which share 1 + 2 between the sides and raise each other rank by 2.
    assert (test.positive + 1.5 + 2 * 10, test.negative + 1.5 + 2 * 2) == (93, 12)
    ranking = demsar("C4.5", "C4.5+m")
    assert ranking.friedman is None
    worse = ranking.standings[1]
    assert (worse.wins, worse.ties, worse.losses, worse.p_holm) == (2, 2, 10, test.p_value)
    assert ranking.finding.endswith("C4.5+m has the best mean rank (1.21); it beats C4.5.")


@pytest.mark.parametrize("seed", range(3))
def test_signed_ranks_against_scipy_with_ties_and_without(seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 5, (8, 4))
    for gaps in (values[:, 0] - values[:, 1], random.normal(0.3, 1, 30)):
        assert signed_rank_test(gaps.tolist()).p_value == pytest.approx(stats.wilcoxon(gaps).pvalue)


def test_ranks_csv_and_the_diagram(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, (4, 12))
    losses = dict(zip("abcd", noise + np.array([[0.1], [0.102], [0.2], [0.3]]), strict=True))
    results = table(losses)
    write_report(analyses_of(results), tmp_path, draw=False)
    assert {path.name for path in tmp_path.glob("[!.]*")} == set(report_files(results, draw=False))
    best, *others = rows = read_csv(tmp_path / "ranks.csv")
    assert list(best)[:7] == ["model", "epsilon", "mean_rank", "wins", "ties", "losses", "p_holm"]
    gaps = [losses[row["model"]] - losses[best["model"]] for row in others]
    expected = holm([stats.wilcoxon(each).pvalue for each in gaps])
    assert [float(row["p_holm"]) for row in others] == pytest.approx(expected)
    assert [int(row["wins"]) for row in others] == [(each < 0).sum() for each in gaps]
    assert (
        f"it beats c and d, and does not differ clearly from {rows[1]['model']}." in best["finding"]
    )
    diagram = charts_of(analysis_of(results))[0]
    assert diagram.cliques == [(0, 1)]
    assert render(diagram)[0].startswith(b"\x89PNG")


def test_no_claim_without_a_test():
    few = analysis_of(table({"a": [0.1] * 5, "b": [0.2] * 5})).ranking
    assert not few.beats and "so few data sets" in few.finding
    equal = analysis_of(table({name: [0.1 + 0.2, 0.3] * 6 for name in "ab"} | {"c": [0.3] * 12}))
    assert "a, b and c share the best mean rank (2.00), but Friedman's" in equal.ranking.finding
    assert (equal.ranking.friedman.chi_squared, equal.ranking.friedman.p_value) == (0, 1)
    assert analysis_of(table({"a": [0.1] * 2, "b": [0.2] * 2})).ranking is None


def test_gaps_are_left_out_and_named():
    losses = {"a": [0.1] * 8, "b": [0.2] * 7 + ["NaN"], "c": [0.3] * 8, "d": [0.0]}
    ranking = analysis_of(table(losses)).ranking
    assert (ranking.data_sets, len(ranking.standings)) == (7, 3)
    assert "leave out data7 and d," in ranking.omissions


def test_other_splits_of_the_same_rows_are_no_further_data_sets():
    cells = [settings(epsilon=e, test_size=size) for e in (1.0, 2.0) for size in (0.1, 0.2, 0.3)]
    assert analysis_of(results_of(*((cell, [0.1]) for cell in cells))).ranking is None


def test_ranks_say_what_their_means_are_over():
    cells = [
        (settings(f"data{number}", model, None, label_noise=noise), [noise])
        for number in range(3)
        for model in "ab"
        for noise in (0.1, 0.2)
    ]
    assert "over the values of label_noise" in analysis_of(results_of(*cells)).ranking.omissions


def test_pairs_csv_holds_model_against_model_on_the_same_splits(tmp_path):
    base, results = np.array([0.1, 0.3, 0.2, 0.4]), Results([])
    worse = base + np.array([0.1, 0.11, 0.09, 0.1])
    add_cell(results, settings(), base.tolist())
    add_cell(results, settings(epsilon="inf"), (base + np.array([1, -1, 2, 0]) / 100).tolist())
    add_cell(results, settings(model="mlp", epsilon=None), worse.tolist())
    add_cell(results, settings(model="svm", epsilon=None, test_size=0.5), worse.tolist())
    write_report(analyses_of(results), tmp_path, draw=False)
    rows = read_csv(tmp_path / "pairs.csv")
    assert [(r["epsilon"], r["other_model"]) for r in rows] == [
        ("inf", "paper"),
        ("inf", "mlp"),
        ("2", "mlp"),
    ]
    t = stats.ttest_rel(base, worse).statistic / np.sqrt(1 + 4 * 75 / 225)
    assert float(rows[2]["p_holm"]) == pytest.approx(3 * 2 * stats.t.cdf(t, 3))
    assert (rows[2]["verdict"], rows[2]["winner"]) == ("lower", "paper, ε = 2")
