import math

import numpy as np
import pytest
from scipy import stats

from moebench.report.cells import cells_of
from moebench.report.metric import TableMetric
from moebench.report.statistics.differences import best_cells, differences_from_no_ldp, finding
from moebench.results.folder import Results
from tests.report.synthetic import add_cell, results_of, settings

# The splits differ far more than the cells do, so only a paired test can tell the cells apart.
SPLITS = np.array([0.10, 0.30, 0.20, 0.40, 0.15, 0.35])
WOBBLE = np.array([1, -1, 2, -2, 0.5, 0]) * 1e-3
BASE, TIED = SPLITS.tolist(), (SPLITS + WOBBLE).tolist()
WORSE, BETTER = (SPLITS + WOBBLE + 0.02).tolist(), (SPLITS + WOBBLE - 0.02).tolist()


def sweep(losses):
    return cells_of(results_of(*((settings(epsilon=e), runs) for e, runs in losses.items())))


def best(losses):
    return {cell.epsilon for cell in best_cells(sweep(losses))}


def test_each_epsilon_against_no_ldp():
    [family] = differences_from_no_ldp(sweep({"inf": BASE, 0.5: WORSE, 2: BETTER, 4: TIED}))
    assert [each.verdict for each in family] == ["higher", "lower", "no clear difference"]
    t = stats.ttest_rel(WORSE, BASE).statistic / math.sqrt(1 + 6 * 75 / 225)
    assert family[0].test.t == pytest.approx(t)
    assert family[0].p_holm == pytest.approx(3 * 2 * stats.t.sf(t, 5))
    assert finding(family) == (
        "The test loss is lower than without LDP at ε = 2, and higher than without LDP at "
        "ε = 0.5; at ε = 4 there is no clear difference."
    )


def test_runs_are_paired_by_seed_when_some_failed():
    cells = sweep({"inf": ["NaN", *BASE[1:]], 2: [*WORSE[:-1], "NaN"]})
    [[difference]] = differences_from_no_ldp(cells)
    assert difference.pairs == 4
    assert difference.mean == pytest.approx(0.02 + WOBBLE[1:-1].mean())


def test_a_single_pair_is_not_tested():
    [family] = differences_from_no_ldp(sweep({"inf": [0.1], 2: [0.9]}))
    assert (family[0].verdict, family[0].mean) == ("untested", pytest.approx(0.8))
    assert "too few" in finding(family)


def test_one_more_mistake_in_each_of_three_runs_is_no_certainty():
    losses = {"inf": [0.17105263, 0.19736842, 0.13157887], 2: [14 / 76, 16 / 76, 11 / 76]}
    [[difference]] = differences_from_no_ldp(sweep(losses))
    assert difference.verdict == "untested"
    assert best(losses) == set()


def test_equal_losses_tie():
    assert best({"inf": BASE, 2: BASE, 4: WORSE}) == {math.inf, 2}


def test_no_difference_is_told_with_its_uncertainty():
    [family] = differences_from_no_ldp(sweep({"inf": BASE, 2: TIED}))
    low, high = family[0].test.interval
    assert f"between {low:+.2g} and {high:+.2g}" in finding(family)


def test_only_like_settings_are_compared():
    results = results_of((settings(epsilon="inf"), BASE), (settings(model__experts=5), WORSE))
    assert differences_from_no_ldp(cells_of(results)) == []


def test_the_best_are_those_not_significantly_worse():
    assert best({"inf": BASE, 0.5: WORSE, 2: TIED}) == {math.inf, 2}
    assert best({"inf": BASE, 2: TIED}) == set()
    assert best({"inf": [0.1], 2: [0.9]}) == set()
    assert best({"inf": BASE, 0.5: WORSE, 2: [0.9, "NaN"], 4: ["NaN"]}) == {math.inf}


def test_holm_can_undo_a_lone_significance():
    slightly = (SPLITS + WOBBLE + 0.003).tolist()
    assert best({"inf": BASE, 2: slightly}) == {math.inf}
    assert best({"inf": BASE, 2: slightly, 4: TIED, 5: TIED}) == set()


def test_bold_never_skips_a_better_mean():
    noisy = (SPLITS + 0.03 + 50 * WOBBLE).tolist()  # worse than WORSE, but not significantly so
    assert best({"inf": BASE, 2: noisy, 4: (SPLITS + WOBBLE + 0.1).tolist()}) == {math.inf, 2}
    assert best({"inf": BASE, 2: noisy, 4: WORSE}) == {math.inf}
    assert best({"inf": BASE, 2: [0.01], 4: WORSE}) == set()  # the best mean cannot be tested


@pytest.mark.parametrize(("n_train", "n_val"), [(500, 0), (400, 100)])
def test_the_correction_for_k_folds_is_one_over_k_less_one(n_train, n_val):
    results = Results([])
    for epsilon, runs in (("inf", BASE), (2, WORSE)):
        rows = {"n_train": n_train, "n_val": n_val, "n_test": 100}
        add_cell(results, settings(epsilon=epsilon, folds=6), runs, **rows)
    [[difference]] = differences_from_no_ldp(cells_of(results))
    gaps = np.subtract(WORSE, BASE)
    assert difference.test.t == pytest.approx(
        gaps.mean() / gaps.std(ddof=1) / (1 / 6 + 1 / 5) ** 0.5
    )


def test_with_a_test_file_groups_count_as_the_draws_and_other_metrics_are_untested():
    results = Results([])
    for epsilon, runs in (("inf", BASE), (2, WORSE)):
        add_cell(results, settings(epsilon=epsilon, dataset__test_path="a"), runs, n_test=50_000)

    def verdict(column):
        return differences_from_no_ldp(cells_of(results), TableMetric(column))[0][0].verdict

    assert [verdict("test_error"), verdict("train_loss")] == ["higher", "untested"]
    for record in results.records.values():
        record.details["test_groups"] = 50
    assert verdict("test_error") == "no clear difference"


def test_different_data_sets_are_no_rivals():
    cells = cells_of(results_of((settings("heart"), BASE), (settings("ads"), WORSE)))
    assert best_cells(cells) == set()


def test_with_a_test_file_the_interval_allows_for_the_noise_of_its_rows():
    """Two models of equal risk, whose runs share 200 test rows and differ a little by seed."""
    random, covered = np.random.default_rng(0), {"a.csv": [], None: []}
    for _ in range(300):
        errors = random.random((2, 1, 200)) < 0.2
        losses = (errors ^ (random.random((2, 10, 200)) < 0.01)).mean(2).tolist()
        for path, found in covered.items():
            results = Results([])
            for epsilon, runs in zip(("inf", 2), losses, strict=True):
                cell = settings(epsilon=epsilon, dataset__test_path=path)
                add_cell(results, cell, runs, n_train=600, n_test=200)
            [[difference]] = differences_from_no_ldp(cells_of(results))
            low, high = difference.test.interval
            found.append(low <= 0 <= high)
    assert 0.95 <= np.mean(covered["a.csv"]) < 1
    assert np.mean(covered[None]) < 0.7  # as if each run had drawn its own test rows
