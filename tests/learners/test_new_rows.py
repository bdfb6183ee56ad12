"""Rows that differ from the training rows in form get the right answer, or an error."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(200, 2)), columns=["a", "b"])
Y = (X.a > 0).to_numpy() * 1


def fitted(x, y=Y, **settings):
    return LDPMixtureClassifier(epochs=40, dropout=0, hidden=16, **settings).fit(x, y)


def reloaded(model, folder):
    model.save(folder)
    return LDPMixtureClassifier.load(folder)


@pytest.mark.parametrize("scale", ["standard", "maxabs"])
@pytest.mark.parametrize(
    ("then", "now"),
    [
        (0.0, 5000),
        (7.0, -5000),
        (np.nan, 5000),
        (np.resize([0.3, np.float32(0.3)], 200), 1),
        ("x", "y"),
    ],
    ids=["zero", "seven", "empty", "but for rounding", "a word"],
)
def test_a_column_that_never_varied_has_no_effect(tmp_path, scale, then, now):
    model = reloaded(fitted(X.assign(fee=then), scale=scale), tmp_path)
    assert (model.predict_proba(X.assign(fee=now)) == model.predict_proba(X.assign(fee=then))).all()


@pytest.mark.parametrize("fees", [(0, 5000), (5, 0)])
def test_a_sparse_column_that_never_varied_has_no_effect(fees):
    then, now = (sparse.csr_array(X.assign(fee=fee).to_numpy()) for fee in fees)
    model = fitted(then)
    assert (model.predict_proba(now) == model.predict_proba(then)).all()


@pytest.mark.parametrize("scale", ["none", "global"])
def test_under_one_scale_for_all_such_a_column_may_not_swamp_the_row(scale):
    model = fitted(X.assign(fee=0), scale=scale)
    assert model.score(X.assign(fee=1), Y) > 0.9
    with pytest.raises(UserError, match="'fee' never varied in training, but now holds 5000"):
        model.predict(X.assign(fee=5000))


@pytest.mark.parametrize(
    "names",
    [[2019, 2020], [0, 1], [1, 0], [0.5, 1.5], pd.MultiIndex.from_product([["m"], ["a", "b"]])],
)
def test_columns_are_found_by_any_kind_of_name(tmp_path, names):
    x = X.set_axis(names, axis=1)
    expected = (model := fitted(x)).predict_proba(x)
    for each in (model, reloaded(model, tmp_path)):
        assert (each.predict_proba(x.iloc[:, ::-1]) == expected).all()
        assert (each.predict_proba(x.to_numpy()) == expected).all()


def test_names_that_are_numbers_in_one_frame_and_text_in_the_other():
    numbers, texts = X.set_axis([2019, 2020], axis=1), X.set_axis(["2019", "2020"], axis=1)
    for then, now in ((numbers, texts), (texts, numbers)):
        assert fitted(then).score(now.iloc[:, ::-1], Y) > 0.95
    with pytest.raises(UserError, match="no column '2019'"):
        fitted(numbers).predict(X.set_axis([2020, 2021], axis=1))
    with pytest.raises(UserError, match="no column '0'"):
        fitted(X.set_axis([0, 1], axis=1)).predict(X.set_axis([2, 1], axis=1))


def test_a_name_that_stands_twice_is_not_guessed():
    with pytest.raises(UserError, match="Several columns are named 'a'"):
        fitted(X).predict(pd.concat([X[["b"]].set_axis(["a"], axis=1), X], axis=1))


RATES = RANDOM.integers(1, 100, 200)
SIGNED, FRACTIONS = X.assign(a=[f"{rate}%" for rate in RATES]), X.assign(a=RATES / 100)


def test_per_cent_never_meet_fractions(tmp_path):
    for then, now in ((SIGNED, FRACTIONS), (FRACTIONS, SIGNED)):
        model = reloaded(fitted(then, RATES > 50), tmp_path)
        for rows in (now, now[:1]):
            with pytest.raises(UserError, match=r"'a' had .*per cent signs in training"):
                model.predict(rows)
    for then, now in ((SIGNED, X.assign(a=RATES)), (X.assign(a=RATES), SIGNED)):
        assert fitted(then, RATES > 50).score(now, RATES > 50) > 0.95


def test_the_command_line_keeps_per_cent_apart_too(moebench):
    small = X.assign(a=[f"{rate / 100}%" for rate in RATES], y=RATES > 50)
    small.to_csv("a.csv", index=False)
    line = "dataset=file dataset.path=a.csv model=linear runs=1"
    outcome = moebench(line, "save_models=true", "metrics=[accuracy]")
    model = LDPMixtureClassifier.load(next(outcome.out.glob("models/*")))
    assert outcome.csv().test_accuracy[0] > 0.9 and model.score(small, small.y) > 0.9
    with pytest.raises(UserError, match="per cent"):
        model.predict(X.assign(a=RATES / 10_000))
    SIGNED[100:].assign(b=X.b + 9, y=Y[100:]).to_csv("b.csv", index=False, sep=";", decimal=",")
    FRACTIONS[:100].assign(y=Y[:100]).to_csv("a.csv", index=False)
    refused = moebench(line, "dataset.test_path=b.csv", out="again")
    assert refused.status == 2 and "fractions or per cent" in refused.stderr


class Overflowing(torch.nn.Linear):
    def __init__(self, in_features, hidden):
        super().__init__(in_features, hidden)

    def forward(self, x):
        return super().forward(x).abs().exp()


def test_a_gate_that_gives_nan_is_an_error():
    model, rows = (
        fitted(X, network=Overflowing, lr=0.01, robust_features=False),
        X[:2].assign(a=[0, 1e6]),
    )
    methods = "predict", "predict_proba", "answer_proba", "gate_proba", "predict_sampled"
    for method in methods:
        with pytest.raises(UserError, match="NaN on 1 row, of which the first is at position 1"):
            getattr(model, method)(rows)


def test_a_class_that_training_lacked_counts_as_an_error():
    y = np.array(["no", "yes"])[Y]
    model, unseen = fitted(X, y), np.where(np.arange(200) < 50, "odd", y)
    assert model.score(X, unseen) == (model.predict(X) == unseen).mean()
    assert model.score(X[:1], ["odd"]) == 0 and model.probit_loss(X[:1], ["odd"]) == pytest.approx(
        1
    )
    assert model.certificate(X, unseen)["bound_holdout"] > 0.25
    with pytest.raises(UserError, match="y holds 1"):
        model.score(X, Y)
    with pytest.warns(UserWarning):
        scores = cross_val_score(model, X, np.r_[["odd"], y[1:]], cv=3, error_score="raise")
    assert scores.min() > 0.9


@pytest.mark.parametrize("form", [pd.DataFrame.to_numpy, lambda frame: frame.to_numpy().tolist()])
def test_an_array_of_objects_is_read_as_its_frame(form):
    frame = X.assign(wood=np.resize(["oak", "elm", None], 200))
    assert (
        fitted(form(frame)).predict_proba(form(frame)) == fitted(frame).predict_proba(frame)
    ).all()


def test_a_failed_fit_leaves_no_model():
    for model in (LDPMixtureClassifier(), fitted(X)):
        with pytest.raises(UserError, match="lr must be"):
            model.set_params(lr=-1).fit(X, Y)
        with pytest.raises(NotFittedError):
            model.predict(X)


def test_a_callers_dtype_and_autocast_change_no_number():
    expected = fitted(X, network=Overflowing, lr=0.01, robust_features=False).predict_proba(X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            found = fitted(X, network=Overflowing, lr=0.01, robust_features=False).predict_proba(X)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert (found == expected).all()
