"""More than two classes, and images, from the command line to the report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import f1_score, log_loss, roc_auc_score

from moebench import LDPMixtureClassifier

WINE = load_wine(as_frame=True).data.assign(
    grape=np.array(["red", "rosé", "white"])[load_wine().target]
)
FILE = "dataset=file dataset.path=wine.csv runs=1"
DIGITS = "dataset=python dataset.loader=pictures.digits runs=1 train.epochs=2"
RARE = ("unknown", 4), ("Total", 6), ("grape", 6)
PICTURES = """
from sklearn.datasets import load_digits

def digits():
    return load_digits().images[:400], load_digits().target[:400]
"""


@pytest.fixture(autouse=True)
def files(moebench):
    WINE.to_csv("wine.csv", index=False)
    Path("pictures.py").write_text(PICTURES)


@pytest.mark.heavy
def test_every_model_learns_three_classes_and_is_reported(moebench):
    models = "paper,tuned,certified,aggregate,linear,logistic,boosting,mlp,forest,svm,majority"
    line = f"-m {FILE} model={models} epsilon=5 val_size=0.2 train.epochs=30"
    outcome = moebench(line, draw=True)
    runs = outcome.csv().set_index("model")
    assert outcome.status == 0 and "3 classes" in outcome.stderr
    assert runs.test_error.drop("majority").max() < 0.15 < 0.5 < runs.test_error["majority"]
    assert runs.bound_rademacher.isna().all() and runs.bound_validation.notna().all()
    assert runs.bounds_strict["certified"] and runs.bound_split["certified"] < 0.6
    assert "For the class" in (outcome.out / "report.html").read_text()


@pytest.mark.parametrize("model", ["tuned", "aggregate", "tuned model.expert=mlp", "logistic"])
@pytest.mark.heavy
def test_metrics_and_saved_models_agree_with_the_saved_predictions(moebench, model):
    words = "metrics=[f1_macro,roc_auc_ovr,neg_log_loss] save_predictions=true save_models=true"
    outcome = moebench(
        f"{FILE} model={model} {words}", *["train.sharpen=1"] * (model != "logistic")
    )
    (run,) = outcome.csv().itertuples()
    test = pd.read_csv(next(outcome.out.glob("predictions/*"))).query("part == 'test'")
    chances, names = test[["p_red", "p_rosé", "p_white"]].to_numpy(), np.unique(WINE.grape)
    assert run.test_f1_macro == pytest.approx(
        f1_score(test.label, names[chances.argmax(1)], average="macro")
    )
    assert run.test_roc_auc_ovr == pytest.approx(
        roc_auc_score(test.label, chances, multi_class="ovr")
    )
    assert run.test_neg_log_loss == pytest.approx(-log_loss(test.label, chances), rel=1e-5)
    if model != "logistic":
        saved = LDPMixtureClassifier.load(outcome.out / "models" / run.run_id)
        assert list(saved.classes_) == list(names)
        chances = test[["answer_red", "answer_rosé", "answer_white"]].to_numpy()
        assert run.test_loss == pytest.approx(1 - chances[pd.get_dummies(test.label)].mean())
        rows = WINE.iloc[test.row]
        assert saved.probit_loss(rows, rows.grape) == pytest.approx(run.test_loss)
        draws = saved.predict_sampled(rows.iloc[[0] * 5000], random_state=0)
        assert (draws[:, None] == names).mean(0) == pytest.approx(chances[0], abs=0.025)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("metrics=[roc_auc]", "Use roc_auc_ovr"),
        ("limits.classes=2", "limits.classes"),
        ("train.class_weight=[1,2]", "2 weights, but there are 3 classes"),
        ("dataset.classes=[red]", "two are needed"),
        ("dataset.classes=[red,whit]", "Did you mean 'white'"),
        ("dataset.classes=all dataset.positive=red", "one or the other"),
        ("model=conv", "dataset.image=[28,28]"),
    ],
)
def test_what_does_not_suit_the_classes_is_refused(moebench, words, message):
    outcome = moebench(f"{FILE} {words}")
    assert outcome.status == 2 and message in outcome.stderr


@pytest.mark.parametrize(
    ("label", "count"),
    [("rde", 1), *(pytest.param(*case, marks=pytest.mark.heavy) for case in RARE)],
)
def test_a_slip_is_no_class_until_the_user_says_so(moebench, label, count):
    clean = moebench(f"{FILE} model=logistic").csv()
    slips = WINE.iloc[:count].assign(grape=label, alcohol=1.0)
    pd.concat([WINE[:50], slips, WINE[50:]]).to_csv("wine.csv", index=False)
    outcome = moebench(f"{FILE} model=logistic", out="slip")
    assert outcome.status == 2 and repr(label) in outcome.stderr and "52" in outcome.stderr
    listed = moebench(f"{FILE} model=logistic dataset.classes=[red,rosé,white]", out="listed")
    assert list(listed.csv().run_id) == list(clean.run_id)
    assert "4 classes" in moebench(f"{FILE} model=logistic dataset.classes=all", out="all").stderr


def test_a_second_header_and_a_row_of_totals_are_no_classes(moebench):
    clean, text = moebench(f"{FILE} model=logistic").csv(), Path("wine.csv").read_text()
    lines = text.splitlines(keepends=True)
    Path("wine.csv").write_text("".join([*lines[:90], lines[0], *lines[90:], "Total" + ",9" * 13]))
    assert list(moebench(f"{FILE} model=logistic", out="messy").csv().run_id) == list(clean.run_id)


def test_a_name_is_no_target(moebench):
    WINE.assign(grape=[f"case {number}" for number in range(178)]).to_csv("wine.csv", index=False)
    assert "holds no classes" in moebench(FILE).stderr


@pytest.mark.parametrize("model", ["tuned", "certified", "aggregate", "logistic", "boosting"])
def test_a_class_that_the_training_rows_lack_is_a_miss_and_nothing_is_strict(moebench, model):
    WINE[::2].query("grape != 'rosé'").to_csv("wine.csv", index=False)
    test = WINE[1::2]
    test.to_csv("test.csv", index=False)
    words = "dataset.test_path=test.csv metrics=[neg_log_loss,roc_auc_ovr,roc_auc_ovo]"
    outcome = moebench(f"{FILE} model={model} {words} train.class_weight=balanced")
    (run,) = outcome.csv().itertuples()
    assert "Only the test rows have 'rosé'" in outcome.stderr
    assert 0 <= run.test_error - (test.grape == "rosé").mean() < 0.1
    assert not run.bounds_strict and "A class is known only" in run.not_strict_because


@pytest.mark.heavy
def test_a_loaders_images_state_their_shape_and_shifts_are_named_everywhere(moebench):
    line = f"{DIGITS} model=conv train.shift=1 val_size=0.2 save_models=true"
    outcome = moebench(line)
    assert moebench("report out", out=None, draw=True).status == 0
    assert outcome.status == 0 and "select=" not in outcome.stderr
    assert "shift" in outcome.stdout
    for name in ("table.csv", "table.tex", "summary.csv", "runs.csv", "report.html"):
        assert "shift" in (outcome.out / name).read_text(), name
    saved = json.loads(next(outcome.out.glob("models/*/model.json")).read_text())
    assert saved["image"] == [8, 8] and len(saved["classes"]) == 10
    plain = moebench(f"{DIGITS} model=conv val_size=0.2", out="plain")
    assert "shift" not in plain.stdout and plain.csv().run_id[0] != outcome.csv().run_id[0]
