import io
import math
import re
import sys
from pathlib import Path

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


HARD = (CHANCES > 0.5).astype(int)


@pytest.mark.parametrize(
    ("said", "y"),
    [
        (HARD + 1, CODES + 1),
        (2 * HARD - 1, 2 * CODES - 1),
        (HARD == 1, CODES),
        (HARD, CODES == 1),
        (HARD + 1.0, np.where(CODES, "2.", "1.")),
    ],
)
def test_predicted_labels_are_matched_by_value(run, said, y):
    assert run(table(said, y)).tolist() == same(run(table(HARD)))


def test_zeros_and_ones_for_class_0_are_labels_or_chances_as_the_user_says(run):
    expected = same(run(table().assign(a=HARD[:, 0])))
    for column, option in [(HARD[:, 0], "--categorical"), (1 - HARD[:, 0], "--numeric")]:
        frame = table(1 - CHANCES).assign(a=column)
        with pytest.raises(UserError, match=f"'a' may hold predicted labels.*{option}"):
            run(frame, "--positive", "0")
        assert run(frame, "--positive", "0", option, "a").tolist() == expected


def test_zeros_and_ones_that_code_the_labels_otherwise(run):
    frame = table(1 - CHANCES, WORDS).assign(a=HARD[:, 0])
    with pytest.raises(UserError, match=r"1 seems to mean 'spam'.*as the target does"):
        run(frame, "--positive", "ham")
    mended = frame.assign(a=np.where(HARD[:, 0], "spam", "ham"))
    assert run(mended, "--positive", "ham").tolist() == same(run(table().assign(a=HARD[:, 0])))


def test_predicted_labels_do_not_hide_chances_of_the_other_class(run):
    frame = table(np.where(HARD, "spam", "ham"), WORDS).assign(c=1 - CHANCES[:, 2])
    with pytest.raises(UserError, match="--positive"):
        run(frame)


def test_predicted_labels_beside_logits_are_signs(run):
    frame = table(LOGITS, WORDS).assign(c=np.where(HARD[:, 2], "spam", "ham"))
    scores = np.column_stack([LOGITS[:, :2], 2 * HARD[:, 2] - 1])
    expected = q_aggregate(scores, CODES, "logistic").weights
    assert run(frame, "--loss", "logistic").tolist() == same(expected)


def test_labels_may_differ_only_in_case(run):
    frame = table(y=np.where(CODES, "k", "K"))
    assert run(frame, "--match-case=true", "--positive=k").tolist() == same(run(table()))


@pytest.mark.parametrize(
    ("y", "stray", "count"), [(CODES, 9, 1), (CODES, -1, 30), (WORDS, "?!", 1)]
)
def test_a_third_label_is_named_and_can_be_emptied(run, y, stray, count):
    is_stray = np.isin(np.arange(200), range(7, 7 + count))
    frame = table(y=y)
    with pytest.raises(UserError, match=r"row 9 has .*empty the cell"):
        run(frame.assign(y=frame.y.mask(is_stray, stray)))
    assert run(frame.assign(y=frame.y.mask(is_stray))).tolist() == same(run(frame[~is_stray]))


def test_counts_are_a_regression_on_the_users_word(run):
    counts = np.where(np.arange(200) == 7, 2, CODES)
    with pytest.raises(UserError, match="--predictions scores"):
        run(table(y=counts))
    weights = run(table(y=counts), "--predictions", "scores")
    assert weights.tolist() == same(q_aggregate(CHANCES, counts).weights)


def test_per_cent_are_chances_once_they_have_their_sign(run):
    bare = table(100 * CHANCES)
    with pytest.raises(UserError, match="per cent with their sign") as error:
        run(bare)
    assert "scores" not in str(error.value)
    signed = table().assign(**{name: bare[name].map("{}%".format) for name in "ab"})
    assert run(signed).tolist() == same(run(table()))
    with pytest.raises(UserError, match=r"'a', 'b' .* are in per cent"):
        run(signed.assign(y=MEASURES))


def test_estimates_of_a_target_of_two_values_are_scores(run):
    frame = table(10 + 10 * CHANCES, 10 + 10 * CODES)
    with pytest.raises(UserError, match="--predictions scores"):
        run(frame)
    assert run(frame, "--predictions=scores").tolist() == same(q_aggregate(CHANCES, CODES).weights)


def test_units_and_totals_are_no_predictions(run):
    frame = table().astype(object)
    messy = pd.concat([frame[:1].map(lambda cell: "share"), frame, table().sum().to_frame().T])
    assert run(messy).tolist() == same(run(table()))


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
        (table(2 * HARD - 1), [], "Spell predicted labels as the target does, '0', '1'"),
        (table(np.where(HARD, "Y", "N"), WORDS), [], "as the target does, 'ham', 'spam'"),
        (table(LOGITS), [], "--loss logistic"),
        (table(y=np.resize(["u", "v", "w"], 200)), [], "MODEL_CLASS"),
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


def test_chances_of_class_0_are_not_read_as_those_of_class_1(moebench):
    Path("chances.csv").write_text("a,y\n0.9,0\n0.8,0\n0.1,1\n0.2,1\n")
    line = "aggregate chances.csv --target y"
    refused = moebench(line, out=None)
    assert refused.status == 2 and "--positive" in refused.stderr
    # 2p − 1 misses its target by 0.2 and 0.4, whose squares have the mean 0.1.
    assert moebench(f"{line} --positive 0", out=None).stdout.splitlines()[1].split()[-1] == "0.1"
