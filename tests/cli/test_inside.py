import json

import numpy as np
import pandas as pd
import pytest

from moebench import LDPMixtureClassifier, LDPMixtureRegressor
from moebench.evaluation.curves import curve_epochs

FILE = "dataset=file dataset.path=t.csv runs=1 train.dropout=0 model.hidden=8"


def write(classes, names=("width", "height")):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)) * [1, 50], columns=names)
    y = X.iloc[:, 0].abs() + X.iloc[:, 1] / 50
    X.assign(y=pd.qcut(y, len(classes), classes) if classes else y).to_csv("t.csv", index=False)
    return X


def details_of(outcome):
    return json.loads(next(outcome.out.glob("records/*")).read_text())["details"]


def test_a_curve_has_twenty_epochs_or_all():
    for last in (*range(1, 300), 10**6):
        epochs = curve_epochs(last)
        assert epochs == sorted(set(epochs))
        assert (epochs[0], epochs[-1], len(epochs)) == (1, last, min(last, 20))


@pytest.mark.parametrize(
    ("words", "classes"),
    [
        ("model=paper", "ab"),
        ("model=tuned", "abc"),
        ("model=moe engine=torch", "abc"),
        ("model=moe model.networks=1", ""),
    ],
)
def test_a_curve_ends_at_the_runs_own_loss_and_changes_no_weight(
    moebench, monkeypatch, words, classes
):
    write(list(classes))
    line = f"{FILE} {words} train.epochs=22 save_models=true rerun=true"
    outcome = moebench(line)
    curve, losses = outcome.csv("curves.csv"), ["train_loss", "test_loss"]
    assert len(curve) == 20
    np.testing.assert_allclose(curve[losses].iloc[-1], outcome.csv()[losses].iloc[0], atol=2e-4)
    monkeypatch.setattr("moebench.learners.mixture.curve_epochs", lambda last: [])
    unwatched = moebench(line, out="unwatched")
    assert unwatched.csv("curves.csv").empty
    first, second = (next(o.out.glob("models/*/*.safetensors")) for o in (outcome, unwatched))
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("classes", ["", "ab", "abc"])
def test_the_record_has_the_saved_models_plane_and_coefficients(moebench, classes):
    write(list(classes))
    model = "model=moe train.batch_size=8" if classes else "model=tuned epsilon=5"
    outcome = moebench(f"{FILE} {model} model.experts=8 train.epochs=30 save_models=true")
    kind = LDPMixtureClassifier if classes else LDPMixtureRegressor
    model, details = kind.load(next(outcome.out.glob("models/*"))), details_of(outcome)

    plane = details["plane"]
    xs, ys = np.meshgrid(*(np.linspace(*plane[axis], 64) for axis in "xy"))
    chosen = model.gate_proba(pd.DataFrame({"width": xs.ravel(), "height": ys.ravel()})).argmax(1)
    shown = [plane["experts"][int(sign)] for sign in "".join(plane["grid"])]
    assert len(set(chosen)) > 1 and np.mean(shown == chosen) > 0.998
    if classes:
        grid = pd.DataFrame({"width": xs.ravel(), "height": ys.ravel()})
        pairs = pd.crosstab(np.array(list("".join(plane["answers"]))), model.predict(grid))
        assert len(pairs) == len(classes) and pairs.max().sum() > 0.998 * len(grid)

    first = details["coefficients"][0]
    expected = model.expert_coefficients().loc[details["routing"]["experts"][0]]
    if len(classes) == 3:
        main = details["classes"][first["class"]]
        expected = expected.loc[main] - expected.drop(main).mean()
    elif classes and details["classes"][1] == "a":
        expected = -expected
    found = {name: term[-1] for name, term in zip(first["names"], first["terms"], strict=True)}
    assert found == pytest.approx(expected[["width", "height"]].to_dict(), rel=1e-3)


def test_a_stored_run_is_shown_under_the_datas_new_names(moebench):
    def run(classes, towns, names):
        write(classes, names)
        table = pd.read_csv("t.csv")
        table.insert(0, "town", np.resize(towns, len(table)))
        table.to_csv("t.csv", index=False)
        return moebench(f"{FILE} model=moe train.epochs=2", out=names[0])

    first = run(["a", "b", "c"], ["Ely", "Rye"], ("width", "height"))
    second = run(["d", "e", "f"], ["Hay", "Wem"], ("across", "up"))
    assert second.csv().seconds[0] == first.csv().seconds[0]
    assert list(second.csv("experts.csv").columns[4:]) == ["share_d", "share_e", "share_f"]
    names = details_of(second)["coefficients"][0]["names"]
    assert set(names) == {"town=Hay", "town=Wem", "across", "up"}
