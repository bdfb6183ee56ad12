import io
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from moebench.report.analysis import analyses_of
from moebench.report.tables.terminal import print_summary
from moebench.results.folder import Results
from moebench.settings.table import TableSettings
from tests.report import synthetic
from tests.report.synthetic import add_cell, plausible, settings


def printed(results, width=80, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    print_summary(analyses_of(results), Console(file=stream, width=width, color_system=None))
    stream.seek(0)
    return stream.read()


def fields(text, name):
    return [line.removeprefix(name).split() for line in text.splitlines() if line.startswith(name)]


def test_a_row_of_table_1_fits_80_columns():
    text = printed(synthetic.table1())
    assert max(map(cell_len, text.splitlines())) <= 80
    assert [len(row) for row in fields(text, "test loss R_T")] == [6] * 6


@pytest.mark.parametrize("width", [10, 40, 80])
def test_no_number_is_lost_on_a_narrow_screen(width):
    results = synthetic.gates_experiment(["heart"])
    results.table = TableSettings(digits=9)

    def numbers(text):
        return sorted(re.findall(r"\d\.\d{9}", text))

    assert len(numbers(printed(results, width))) > 29 * 4
    assert numbers(printed(results, width)) == numbers(printed(results, 500))


def test_the_certificate_is_fixed_by_the_model_and_is_not_the_least():
    results = Results([])
    bounds = {"bound_envelope": 0.400001, "bound_holdout": 0.2}
    add_cell(results, settings(), [0.1], bounds_strict=False, bound_seeger=0.3, **bounds)
    add_cell(results, settings(epsilon=4.0), [0.1], bounds_strict=True, bound_envelope=1.0)
    add_cell(results, settings(model="mine"), [0.1], bounds_strict=True, bound_split=0.6, **bounds)
    text = printed(results)
    assert fields(text, "bound_") == [["envelope", "0.40001†", "vacuous"], ["split", "0.60000"]]
    assert text.count("† Not strict") == 1
    assert f"† Not strict for paper: {synthetic.REASON}" in text


def test_a_line_that_is_vacuous_throughout_gives_way_to_a_note_and_no_dagger_is_explained():
    results = Results([])
    add_cell(results, settings(), [0.1], bounds_strict=False, bound_envelope=1.0, bound_seeger=0.5)
    add_cell(results, settings("ads"), [0.1], bounds_strict=True, bound_envelope=0.5)
    text = printed(results)
    assert fields(text, "bound_") == [["envelope", "0.50000"]]
    assert "Left out, as vacuous in every run: Envelope on Heart." in text
    assert "†" not in text


def test_diagnostics_and_gaps():
    results = Results([])
    diagnostics = {"epsilon_observed": 0.0123, "effective_experts": 1.5}
    add_cell(results, settings("heart_label_leak"), [0.25, "NaN"], **diagnostics)
    add_cell(results, settings("heart_label_leak", epsilon=4.0), ["NaN", "NaN"])
    text = printed(results)
    assert fields(text, "test loss R_T") == [["0.25000‡", "failed"]]
    assert fields(text, "observed ε") + fields(text, "effective experts") == [["0.012"], ["1.50"]]
    assert "1 of 2" in text
    assert "is a diagnostic" in text


def test_aggregate_shows_its_weights_and_squared_loss():
    results = plausible([settings(model="aggregate", epsilon=None)], runs=1)
    [record] = results.records.values()
    text = printed(results)
    assert fields(text, "weight, ε = 2") == [[f"{record.details['member_weights']['2']:.3f}"]]
    assert fields(text, "squared, test") == [[f"{record.metrics['test_squared_loss']:.5f}"]]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_names_stay_text_in_any_encoding(encoding):
    text = printed(synthetic.hostile(), encoding=encoding)
    assert "[bold red]x[/] <U+001B>[31m" in text
    assert "\x1b" not in text
