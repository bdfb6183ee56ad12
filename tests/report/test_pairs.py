"""Which variants are compared, and what they are called."""

import itertools

import numpy as np
import pytest
from scipy import stats

from moebench.report.analysis import analyses_of
from moebench.report.cells import cells_of, swept_keys
from moebench.report.figures.charts import charts_of
from moebench.report.selection import chosen_keys, selection_hint
from moebench.report.write import report_files, write_report
from tests.report.synthetic import analysis_of, plausible, read_csv, results_of, routed, settings
from tests.report.test_terminal import printed


def paired(*cells):
    analysis = analysis_of(plausible(cells, runs=3))
    return {
        (analysis.names[each.cell], analysis.names[each.reference])
        for family in analysis.pairs
        for each in family
    }


def test_a_grid_pairs_the_cells_one_key_apart_in_one_family(tmp_path):
    random, grid = np.random.default_rng(0), list(itertools.product((2, 4, 8), (0.0, 0.01), (1, 2)))
    losses = {point: 0.1 * point[2] + random.uniform(0, 0.01, 6) for point in grid}
    results = results_of(
        *(
            (settings(epsilon=e, model__experts=n, train__balance=b), losses[n, b, e].tolist())
            for n, b, e in grid
        )
    )
    write_report(analyses_of(results), tmp_path, draw=False)
    keys = ("model.experts", "train.balance", "epsilon")
    rows = {
        tuple(tuple(float(row[side + key]) for key in keys) for side in ("", "other_")): row
        for row in read_csv(tmp_path / "pairs.csv")
    }
    expected = [(a, b) for a, b in itertools.combinations(grid, 2) if sum(np.not_equal(a, b)) == 1]
    assert list(rows) == expected
    t = np.array([stats.ttest_rel(losses[a], losses[b]).statistic for a, b in expected])
    p_values = 2 * stats.t.sf(abs(t) / np.sqrt(1 + 6 * 75 / 225), 5)
    steps = np.maximum.accumulate(np.sort(p_values) * np.arange(len(expected), 0, -1))
    found = sorted(float(row["p_holm"]) for row in rows.values())
    assert found == pytest.approx(np.minimum(steps, 1), rel=1e-9, abs=0)
    assert "pairs.csv" in report_files(results, draw=False)


def test_a_gate_and_its_own_keys_are_one_key():
    ranked = routed("ranked", 2.0, model__networks=2)
    assert paired(ranked, routed("box", 2.0), routed("box", 5.0)) == {
        ("gate = box, ε = 2", "gate = box, ε = 5"),
        ("gate = box, ε = 2", "gate = ranked, ε = 2"),
    }
    noisy = routed("top_k", model__gate__k=1, model__gate__noise=1.0)
    assert len(paired(noisy, routed("top_k"))) == 1


def test_the_arguments_of_a_rival_are_a_key_each():
    cells = [
        settings("heart", "mlp", None, model__estimator=name, **arguments)
        for name, arguments in (
            ("a.A", {"model__estimator__x": 1, "model__estimator__y": 1}),
            ("a.A", {"model__estimator__x": 2, "model__estimator__y": 2}),
            ("a.B", {}),
        )
    ]
    assert [second for _, second in paired(*cells)] == ["estimator = a.B"] * 2


def test_the_softmax_of_infinity_is_paired_as_each_gate_that_it_replaced():
    cells = [routed(gate, e) for gate in ("box", "ranked") for e in ("inf", 2.0)]
    assert {first for first, second in paired(*cells) if second == "Softmax, No LDP"} == {
        "gate = box, ε = 2",
        "gate = ranked, No LDP",
    }


def test_the_trials_of_a_search_are_no_pairs():
    assert not paired(*(settings(train__lr=lr, search=True) for lr in (1, 2)))


def test_a_sweep_over_epsilon_alone_has_pairs_and_no_further_words():
    results = plausible([settings(epsilon=e) for e in ("inf", 1.0, 2.0)])
    assert len(analysis_of(results).pairs[0]) == 3
    assert printed(results).endswith("A scaler saw the rows.\n")


def test_the_sentence_says_where_only_the_correction_hides_a_difference():
    def sentence(gap):
        close = 0.1 + gap + np.array([-0.002, 0, 0.002, -0.001, 0.001])
        losses = {2: [0.1] * 5, 4: close, **dict.fromkeys((5, 6, 7), 2 * close)}
        cells = [(settings(model__experts=n), list(each)) for n, each in losses.items()]
        [(_, found)] = analysis_of(results_of(*cells)).leaders
        return found

    assert sentence(0.0001).endswith("does not differ clearly from experts = 4.")
    # Student's t is then 3.1 on 4 degrees of freedom, for a p of 0.04.
    assert sentence(0.0036).endswith("corrected for all 10 pairs; a test of fewer may find more.")


def test_the_leader_is_the_best_of_all_cells_and_beats_only_those_it_is_paired_with():
    def sentence(*losses):
        grid = zip((2, 4, 8), (1, 1, 2), losses, strict=True)
        cells = [
            (settings(model__experts=n, train__lr=lr), [loss, 1.01 * loss, 0.98 * loss])
            for n, lr, loss in grid
        ]
        [(_, found)] = analysis_of(results_of(*cells)).leaders
        return found

    assert sentence(0.1, 0.2, 0.3) == (
        "experts = 2 (lr = 1) has the lowest mean test loss; it beats experts = 4 (lr = 1), and is "
        "not paired with 1 of the 3 cells."
    )
    assert sentence(0.3, 0.2, 0.1) == (
        "experts = 8 (lr = 2) has the lowest mean test loss; it is not paired with 2 of the 3 "
        "cells."
    )


def test_variants_are_ranked_as_models_are():
    losses = np.random.default_rng(1).uniform(size=(5, 3))
    cells = [
        (routed("top_k", dataset=f"data{row}", model__gate__k=k), [losses[row, column]])
        for row in range(5)
        for column, k in enumerate((1, 2, 4))
    ]
    found = {
        s.contender.title: s.mean_rank for s in analysis_of(results_of(*cells)).ranking.standings
    }
    expected = stats.rankdata(losses, axis=1).mean(0)
    assert found == dict(zip(("gate.k = 1", "gate.k = 2", "gate.k = 4"), expected, strict=True))


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ([routed("softmax"), routed("switch"), routed("top_k")], ["Softmax", "Switch", "Top-2"]),
        (
            [routed("softmax"), routed("top_k"), routed("top_k", model__gate__k=1)],
            ["Softmax", "Top-1", "Top-2"],
        ),
        (
            [routed("box", 2.0), routed("ranked", 2.0, model__networks=2)],
            ["gate = box", "gate = ranked"],
        ),
        (
            [routed("box", 2.0), *(routed("ranked", 2.0, model__networks=n) for n in (1, 2))],
            ["gate = box", "gate = ranked, networks = 1", "gate = ranked, networks = 2"],
        ),
        (
            [
                settings(train__optimizer="adam", train__adam_beta2=0.9),
                settings(train__optimizer="sgd"),
            ],
            ["optimizer = adam", "optimizer = sgd"],
        ),
    ],
)
def test_a_key_that_follows_from_another_labels_nothing(cells, names):
    assert list(analysis_of(plausible(cells, runs=1)).names.values()) == names


def test_gates_with_keys_of_their_own_share_an_axis_and_a_choice():
    cells = [routed("box", 2.0), routed("ranked", 2.0, model__networks=2)]
    results = plausible(cells, runs=2)
    assert swept_keys(cells_of(results)) == ["model.gate"]
    assert charts_of(analysis_of(results))[0].names == ["box", "ranked"]
    assert "'select=[model.gate]'" in selection_hint(cells_of(results))
    results.select = ("model.gate",)
    [cell] = analysis_of(results).cells
    assert (len(cell.candidates), chosen_keys([cell])) == (2, ["model.gate"])
