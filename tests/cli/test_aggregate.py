import io
import math
import re
import sys

import numpy as np
import pandas as pd
import pytest

from moebench.aggregation.q import q_aggregate
from moebench.aggregation.rivals import RIVALS, rival_weights
from moebench.cli.aggregate import main
from moebench.core.errors import UserError

_rng = np.random.default_rng(0)
CODES = _rng.integers(0, 2, 200)
LOGITS = (2 * CODES - 1)[:, None] + 2 * _rng.normal(size=(200, 3))
CHANCES = 1 / (1 + np.exp(-LOGITS))
MEASURES = LOGITS.mean(axis=1) + _rng.normal(size=200)
WORDS = np.where(CODES, "spam", "ham")


def table(values=CHANCES, y=CODES):
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(y=y)


@pytest.fixture
def run(tmp_path):
    def run(frame, *options, **saving):
        frame.to_csv(tmp_path / "p.csv", **{"index": False} | saving)
        main([str(tmp_path / "p.csv"), "--target", "y", "--out", str(tmp_path / "out"), *options])
        written = pd.read_csv(tmp_path / "out/weights.csv")
        assert list(written) == ["model", "weight"]
        return written.set_index("model").weight

    return run


def same(weights):
    return pytest.approx(list(weights), abs=1e-9)


def test_regression_claims_nothing_without_a_bound(run, capsys):
    weights = run(table(LOGITS, MEASURES))
    assert weights.tolist() == same(q_aggregate(LOGITS, MEASURES).weights)
    printed = capsys.readouterr().out
    assert "No guarantee: b = " in printed
    assert f"{np.mean((LOGITS @ weights.to_numpy() - MEASURES) ** 2):.6g}" in printed


def test_the_guarantee_is_printed_rounded_up(run, capsys):
    run(table(), "--confidence", "0.9")
    shown = re.findall(r"([\d.]+) (?:in expectation|with probability 0.9)", capsys.readouterr().out)
    exact = [320 * math.log(3) / 200, 320 * (math.log(3) + 2 * math.log(10)) / 200]
    for text, value in zip(shown, exact, strict=True):
        assert value <= float(text) < value * 1.001


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("y", [CODES, 2 * CODES - 1, CODES + 1, CODES == 1, WORDS])
def test_probabilities_with_any_labels(run, loss, y):
    expected = q_aggregate(CHANCES, CODES, loss, probabilities=True).weights
    assert run(table(y=y), "--loss", loss).tolist() == same(expected)


def test_logits_are_recognised(run):
    expected = q_aggregate(LOGITS, CODES, "logistic").weights
    assert run(table(LOGITS, WORDS), "--loss", "logistic").tolist() == same(expected)


def test_predicted_labels_count_as_certain(run):
    frame = table(y=WORDS).assign(c=np.where(CHANCES[:, 2] > 0.5, "Spam", "Ham"))
    hard = np.column_stack([CHANCES[:, :2], CHANCES[:, 2] > 0.5])
    assert run(frame).tolist() == same(q_aggregate(hard, CODES, probabilities=True).weights)


def test_probabilities_of_the_other_class_are_noticed(run):
    frame = table(y=np.where(CODES, "bad", "good"))
    with pytest.raises(UserError, match="--positive"):
        run(frame)
    assert run(frame, "--positive", "bad").tolist() == same(run(table()))


def test_a_file_as_people_save_it(run):
    messy = pd.concat([table(), table().head(2).assign(y=np.nan)], ignore_index=True)
    saving = {"sep": ";", "decimal": ",", "encoding": "utf-16", "index": True}
    assert run(messy.assign(who="me", id=7), "--drop=[who,id]", **saving).tolist() == same(
        run(table())
    )


@pytest.mark.parametrize("prior", [["3", "1", "0"], ["3,1,0"], ["c=0", "a=3", "b=1"]])
def test_options_reach_the_solver(run, prior):
    options = {"nu": 0.2, "beta": 2, "steps": 2}
    expected = q_aggregate(CHANCES, CODES, prior=[3, 1, 0], probabilities=True, **options).weights
    flags = [f"--{key}={value}" for key, value in options.items()]
    assert run(table(), *flags, "--prior", *prior).tolist() == same(expected)


@pytest.mark.parametrize("procedure", RIVALS)
def test_rivals_claim_no_guarantee(run, capsys, procedure):
    expected = rival_weights(procedure, CHANCES, CODES, probabilities=True)
    assert run(table(), "--procedure", procedure).tolist() == same(expected)
    assert "No guarantee" in capsys.readouterr().out


def test_names_stay_text_even_on_an_ascii_terminal(run, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    weights = run(table().rename(columns={"a": "=1+1", "b": "é\x1b[31m"}))
    assert weights.index[0] == "'=1+1"
    assert b"\\xe9<U+001B>[31m" in terminal.buffer.getvalue()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (table().rename(columns={"y": "label"}), [], "no column 'y'"),
        (table(), ["--drop", "a", "b", "c"], "column of predictions"),
        (table().assign(b=np.where(np.arange(200) == 4, np.nan, 0.5)), [], "'b' has no .* row 6"),
        (table().assign(who="me"), [], "'who' holds text"),
        (table().assign(id=np.arange(200)), ["--loss", "logistic"], "'id' holds 2"),
        (table(100 * CHANCES), [], "no probability"),
        (table(y=np.resize(["u", "v", "w"], 200)), [], "two classes"),
        (table(y=MEASURES), ["--loss", "logistic"], "two classes"),
        (table(y=WORDS), ["--positive", "eggs"], "'ham', 'spam'"),
        (table(), ["--prior", "1,2"], "one share for each"),
        (table(), ["--prior", "a=1", "a=1", "b=1"], "one share for each"),
        (table(), ["--prior", "1,x,1"], "'x'"),
        (table(), ["--nu", "2"], "--nu must"),
        (table(), ["--nu", "much"], "--nu"),
        (table(), ["--confidence", "95"], "--confidence must"),
        (table(), ["--procedure", "star", "--nu", "0.3"], "does not apply"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(run, tmp_path, frame, options, message):
    with pytest.raises(UserError, match=message):
        run(frame, *options)
    assert not (tmp_path / "out").exists()


def test_the_input_is_never_overwritten(tmp_path):
    table().to_csv(tmp_path / "weights.csv", index=False)
    with pytest.raises(UserError, match="overwrite"):
        main([str(tmp_path / "weights.csv"), "--target", "y", "--out", str(tmp_path)])
