"""`moebench aggregate --apply`, against weighted sums that are written out here."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from moebench.cli.aggregate import main
from moebench.core.errors import UserError
from tests.aggregation import test_classes as by_class
from tests.cli.test_aggregate import CHANCES, CODES, LOGITS, MEASURES, WORDS, table

IDS = ["007", "=1+1", *map(str, range(198))]


@pytest.fixture
def apply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def apply(old, new, *options, out="answers.csv", keep=()):
        old.to_csv("old.csv", index=False)
        new.to_csv("new.csv", index=False)
        line = ["old.csv", "--target", "y", *options]
        main([*line, "--out", "weights"])
        main([*line, "--apply", "new.csv", "--out", out, *(f"--keep={name}" for name in keep)])
        weights = pd.read_csv("weights/weights.csv").weight.to_numpy()
        assert np.count_nonzero(weights) > 1
        return weights, pd.read_csv(out, dtype={"id": str})

    return apply


def test_columns_go_by_name_and_each_row_keeps_its_place(apply, capsys):
    new = table(LOGITS[::-1], MEASURES[::-1]).assign(id=IDS, note="text")
    new.loc[3, "b"] = np.nan
    weights, answers = apply(table(LOGITS, MEASURES), new[new.columns[::-1]], keep=["id"])
    expected = new[["a", "b", "c"]].to_numpy() @ weights
    assert list(answers) == ["id", "prediction"]
    assert answers.id.tolist() == ["007", "'=1+1", *IDS[2:]]
    assert answers.prediction.to_numpy() == pytest.approx(expected, nan_ok=True)
    said = capsys.readouterr()
    assert f"RMSE {np.nanmean((expected - new.y) ** 2) ** 0.5:.6g}" in said.out
    assert "No answer for 1 row" in said.err


@pytest.mark.parametrize(
    ("values", "options", "combine"),
    [
        (CHANCES, [], lambda weights: CHANCES @ weights),
        (CHANCES, ["--loss=logistic"], lambda weights: expit(logit(CHANCES).clip(-5, 5) @ weights)),
        (LOGITS, ["--loss=logistic"], lambda weights: expit(LOGITS @ weights)),
        (1 - CHANCES, ["--positive=ham"], lambda weights: CHANCES @ weights),
    ],
)
def test_two_classes(apply, values, options, combine):
    old = table(values, WORDS)
    weights, answers = apply(old, old.drop(columns="y"), *options)
    assert answers.p_spam.to_numpy() == pytest.approx(combine(weights))
    assert answers.p_ham.to_numpy() == pytest.approx(1 - combine(weights))
    assert (answers.prediction == np.where(combine(weights) > 0.5, "spam", "ham")).all()


def test_scores_are_not_called_probabilities(apply):
    weights, answers = apply(*[table(LOGITS, WORDS)] * 2, "--predictions=scores")
    assert list(answers) == ["prediction", "score"]
    assert answers.score.to_numpy() == pytest.approx(LOGITS @ weights)


def test_predicted_labels_and_per_cent_and_a_model_that_is_not_needed(apply):
    votes = np.where(np.arange(200) % 5, CODES, 1 - CODES)
    old = table(y=WORDS).assign(b=np.where(votes, "spam", "ham"))
    new = old.assign(a=(100 * old.a).map("{}%".format), b=old.b.str.upper()).drop(columns="c")
    weights, answers = apply(old, new, "--prior=1,1,0")
    assert answers.p_spam.to_numpy() == pytest.approx(weights[0] * old.a + weights[1] * votes)


def test_three_classes(apply, capsys):
    old = by_class.table()
    new = old[old.columns[::-1]].assign(y=old.y.mask(old.index < 2, "fox"))
    weights, answers = apply(old, new)
    expected = np.einsum("nmk,m->nk", by_class.VECTORS, weights)
    assert answers[["p_big_cat", "p_cat", "p_dog"]].to_numpy() == pytest.approx(expected)
    assert (answers.prediction == np.array(by_class.WORDS)[expected.argmax(1)]).all()
    said = capsys.readouterr()
    assert f"error {np.mean(answers.prediction != new.y):.5f}" in said.out
    assert "The class of 2 rows is new" in said.err


@pytest.mark.parametrize(
    ("new", "out", "cause"),
    [
        (table().drop(columns="b"), "answers.csv", "lacks the model's column 'b'"),
        (table(100 * CHANCES), "answers.csv", "row 2 of new.csv has"),
        (table(), "mine.csv", "did not write it"),
        (table(), "old.csv", "overwrite"),
        (table(), "weights", "must name a CSV file"),
    ],
)
def test_a_mistake_writes_nothing(apply, new, out, cause):
    Path("mine.csv").write_text("mine")
    with pytest.raises(UserError, match=cause):
        apply(table(), new, out=out)
    assert {path.name for path in Path().iterdir()} == {"mine.csv", "new.csv", "old.csv", "weights"}
    assert Path("mine.csv").read_text() == "mine"
