"""The table of a sweep that compares routers."""

import math

import numpy as np
import pytest
from rich.cells import cell_len
from scipy import stats

from moebench.core.strictness import NOT_PAID_FOR, SAW_THE_ROWS
from moebench.report.analysis import analyses_of
from moebench.report.notes import loss_note
from moebench.report.tables.routers import routers_table
from moebench.report.write import report_files, write_report
from moebench.results.folder import Results
from tests.report.synthetic import (
    HOSTILE_NAMES,
    add_cell,
    analysis_of,
    plausible,
    read_csv,
    routed,
    settings,
)
from tests.report.test_page import without_figures
from tests.report.test_terminal import fields, printed

GATES = {"softmax": ("Softmax", 8), "switch": ("Switch", 1), "top_k": ("Top-2", 2)}
LOSSES = np.array([[0.21, 0.3, 0.11], [0.05, 0.07, 0.06], [0.42, 0.5, 0.33]])  # [table, gate]


def sweep(tables="abc", loose="", failing=()):
    results = Results([])
    for table, losses in zip(tables, LOSSES.tolist(), strict=False):
        for (gate, (_, experts)), loss in zip(GATES.items(), losses, strict=True):
            figures = {"effective_experts": 10 * loss, "experts_per_row": experts}
            figures |= {"test_neg_log_loss": -3 * loss}
            figures |= {"rows_independent": table != loose, "bounds_strict": table != loose}
            runs = ["NaN" if (table, gate) in failing else loss] * 2
            add_cell(results, routed(gate, dataset=table), runs, **figures)
    return results


def exact_bound(loss):
    errors = np.round(100 * loss)
    return stats.beta.ppf(0.95, errors + 1, 100 - errors)


def test_the_terminal_has_the_means_over_the_tables_best_first():
    text = printed(sweep())
    text = text[text.index("Routers, means over 3 data sets") :]
    ranks = stats.rankdata(LOSSES, axis=1).mean(0)
    for (name, experts), losses, rank in zip(GATES.values(), LOSSES.T, ranks, strict=True):
        bound, loss = math.ceil(1000 * exact_bound(losses).mean()) / 1000, losses.mean()
        expected = f"{rank:.2f} {loss:.3f} {3 * loss:.3f} {bound:.3f} {10 * loss:.2f} {experts:.2f}"
        assert fields(text, name) == [expected.split()]
    assert text.index("Top-2") < text.index("Softmax") < text.index("Switch")
    assert "is no certificate" in text and "†" not in text
    assert max(map(cell_len, text.splitlines())) <= 80


def test_the_files_have_each_tables_own_figures(tmp_path):
    results = sweep(loose="b")
    write_report(analyses_of(results), tmp_path, draw=False)
    rows = read_csv(tmp_path / "routers.csv")
    losses = LOSSES.ravel()
    expected = {"test_log_loss": 3 * losses, "bound_validation": exact_bound(losses)}
    for column, values in (expected | {"experts_per_row": [8, 1, 2] * 3}).items():
        assert [float(row[column]) for row in rows] == pytest.approx(values)
    assert [row["rows_independent"] for row in rows[::3]] == ["true", "false", "true"]
    assert "Top-2 & 1.33 & 0.167 & 0.500" in (tmp_path / "routers.tex").read_text()
    assert {"routers.csv", "routers.tex"} < set(report_files(results, draw=False))
    assert {row["experts_per_row"] for row in read_csv(tmp_path / "runs.csv")} == {"8", "1", "2"}

    write_report(analyses_of(plausible([settings()])), tmp_path, draw=False)
    assert not list(tmp_path.glob("routers.*"))


def test_the_mark_gives_only_reasons_that_concern_the_validation_rows():
    results = sweep(loose="b")
    for record in results.records.values():
        record.details["not_strict_because"] = f"Rows repeat. {SAW_THE_ROWS} {NOT_PAID_FOR}"
    notes = routers_table(analysis_of(results)).notes
    assert [note for note in notes if "†" in note] == ["† Not strict on b: Rows repeat."]


def test_one_loose_bound_marks_the_mean():
    table = routers_table(analysis_of(sweep(loose="b")))
    assert [block.lines[0].values[3].marks for block in table.blocks] == ["†"] * 3
    assert any(note.startswith("† Not strict on b") for note in table.notes)


@pytest.mark.parametrize(
    ("failing", "left_out", "losses"),
    [
        ([("a", "switch"), ("a", "top_k")], "a", LOSSES[1:].mean(0)),
        ([(table, "switch") for table in "abc"], "Switch", LOSSES.mean(0)[[2, 0]]),
    ],
)
def test_all_means_are_over_the_same_tables(failing, left_out, losses):
    table = routers_table(analysis_of(sweep(failing=failing)))
    column = [each.title for each in table.columns].index("test, loss")
    found = [block.lines[0].values[column].text for block in table.blocks]
    assert sorted(found) == sorted(f"{loss:.3f}" for loss in losses)
    assert f"leaves out {left_out};" in " ".join(table.notes)


def test_the_page_has_each_table_and_keeps_its_name_text():
    parsed = without_figures(sweep(tables=HOSTILE_NAMES[:3]))
    section = parsed.text[parsed.text.index("The effective experts") : parsed.text.rindex("Losses")]
    assert section.count("Top-2") == 4 and HOSTILE_NAMES[2] in section
    assert "script" not in {tag for tag, _ in parsed.tags}


@pytest.mark.parametrize(
    ("cells", "is_shown"),
    [
        ([routed("box", 2.0), routed("response", 2.0)], True),
        ([routed("switch"), routed("switch", train__balance=0.01)], True),
        ([routed("softmax"), routed("softmax", model__mixing="draw")], True),
        ([routed("top_k"), routed("top_k", model__gate__k=1)], True),
        ([routed("box", 2.0), routed("box", "inf")], False),
        ([routed("softmax"), routed("softmax", model__experts=2)], False),
        ([routed("softmax"), settings(model="boosting", epsilon=None)], False),
        ([routed("softmax"), routed("switch", dataset="ads")], False),
    ],
)
def test_it_is_there_where_routers_differ_on_a_data_set(cells, is_shown):
    assert ("Routers on Heart" in printed(plausible(cells, runs=2))) == is_shown


def test_the_summary_has_the_experts_a_row_where_they_may_be_several():
    def line(cell):
        results = add_cell(Results([]), cell, [0.1], experts_per_row=2)
        return fields(printed(results), "experts a row")

    assert (line(routed("top_k")), line(settings())) == ([["2.00"]], [])


def test_an_averaged_mixtures_loss_is_called_an_error():
    def note(*cells):
        return loss_note(analysis_of(plausible(list(cells), runs=1)).cells)

    averaging, drawing = routed("softmax"), routed("softmax", model__mixing="draw")
    assert note(averaging) == f"For {averaging['model']} the loss is the 0-1 error."
    assert "model.mixing=average the loss is the 0-1 error; the others" in note(averaging, drawing)
    assert not note(drawing)
