"""Rivals, loaders and metrics, against scikit-learn used directly on the same split."""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.svm import SVC

from moebench import LDPMixtureClassifier
from tests.components.test_faults import P
from tests.data.samples import load, patients

X, Y = make_moons(200, noise=0.3, random_state=1)
X = X.astype(np.float32)
MOONS = f"dataset=python dataset.loader={__name__}.moons dataset.scale=none seed=5 runs=1"
TEST, TRAIN = np.split(np.random.default_rng([5, 0]).permutation(200), [50])


def moons():
    return X, Y


@pytest.mark.parametrize(
    ("line", "twin"),
    [
        ("model=estimator model.estimator._target_=sklearn.svm.SVC +model.estimator.C=3", SVC(C=3)),
        ("model=svm model.estimator.gamma=9", SVC(gamma=9)),
        ("model=forest model.estimator.n_estimators=7", RandomForestClassifier(7, random_state=5)),
        (
            "model=forest "
            "model.estimator={_target_:sklearn.ensemble.RandomForestClassifier,random_state:2}",
            RandomForestClassifier(random_state=2),
        ),
        (
            "model=boosting +model.estimator.max_depth=2",
            HistGradientBoostingClassifier(max_depth=2),
        ),
    ],
    ids=["estimator", "svm", "forest", "a seed of its own", "boosting"],
)
def test_a_rival_and_its_metrics_are_scikit_learns(moebench, line, twin):
    outcome = moebench(f"{MOONS} {line} metrics=[roc_auc,f1]")
    (run,) = outcome.csv().itertuples()
    twin.fit(X[TRAIN], Y[TRAIN])
    scores = twin.decision_function(X) if isinstance(twin, SVC) else twin.predict_proba(X)[:, 1]
    assert run.test_loss == pytest.approx(1 - twin.score(X[TEST], Y[TEST]))
    assert run.test_roc_auc == pytest.approx(roc_auc_score(Y[TEST], scores[TEST]))
    assert run.train_f1 == pytest.approx(f1_score(Y[TRAIN], twin.predict(X[TRAIN])))
    assert outcome.csv("summary.csv").test_f1_mean[0] == run.test_f1
    assert f"{run.test_roc_auc:.5f}" in outcome.stdout and run.dataset == "moons"


@pytest.mark.heavy
def test_lightgbm_works_unchanged(moebench):
    lightgbm = pytest.importorskip("lightgbm")
    line = "model=estimator model.estimator=lightgbm.LGBMClassifier model.estimator.verbose=-1"
    twin = lightgbm.LGBMClassifier(verbose=-1, random_state=5).fit(X[TRAIN], Y[TRAIN])
    (run,) = moebench(f"{MOONS} {line} metrics=roc_auc").csv().itertuples()
    assert run.test_roc_auc == pytest.approx(
        roc_auc_score(Y[TEST], twin.predict_proba(X[TEST])[:, 1])
    )


def test_a_mixtures_metrics_see_its_estimator_and_the_positive_class(moebench):
    metrics = f"metrics=[recall,{{_target_:{P}.weighted_error,weight:10,_name_:tenfold}}]"
    line = f"{MOONS} model=tuned train.epochs=3 dataset.positive=0 save_models=true {metrics}"
    outcome = moebench(line)
    (run,) = outcome.csv().itertuples()
    answers = LDPMixtureClassifier.load(outcome.out / "models" / run.run_id).predict(X[TEST])
    assert run.test_recall == pytest.approx(np.mean(answers[Y[TEST] == 0] == 0))
    assert run.test_tenfold == pytest.approx(10 * np.mean(answers != Y[TEST]))


def test_parameters_are_swept_and_label_the_tables(moebench):
    outcome = moebench(f"-m {MOONS} model=svm,tuned model.estimator.C=0.01,1 train.epochs=1")
    assert "model.estimator.C does not apply to model=tuned" in outcome.stderr
    assert list(outcome.csv("table.csv"))[-3:-1] == [
        f"svm model.estimator.C={c}" for c in (0.01, 1)
    ]
    assert outcome.csv().query("model == 'svm'").test_loss.is_unique


def test_the_majority_errs_on_the_other_class(moebench):
    (run,) = moebench(f"{MOONS} model=majority").csv().itertuples()
    assert run.test_loss == np.mean(Y[TEST] != np.bincount(Y[TRAIN]).argmax())


def test_a_rival_is_one_file(moebench):
    Path("lab/model").mkdir(parents=True)
    for name, text in {
        "named": "name: tree, estimator: {_target_: sklearn.tree.DecisionTreeClassifier}",
        "nameless": "estimator: {_target_: sklearn.svm.SVC}",
    }.items():
        Path(f"lab/model/{name}.yaml").write_text(f"# @package _global_\nmodel: {{{text}}}")
    runs = moebench(f"--config-dir lab -m {MOONS} model=named,nameless").csv()
    assert set(runs.model) == {"tree", "SVC"}


def table():
    rows = patients()
    return rows.drop(columns="outcome"), rows.outcome


def sparse_rows():
    return sparse.csr_matrix(X * (X > 0)), [math.nan, *Y[1:].tolist()]


def test_a_loader_gives_what_the_same_rows_give_from_elsewhere(tmp_path):
    patients().to_csv(tmp_path / "a.csv", index=False)
    for keys in ({}, {"drop": "age", "positive": "sick"}):
        loaded = load(source="python", loader=f"{__name__}.table", **keys)
        assert loaded.fingerprint == load(path=tmp_path / "a.csv", **keys).fingerprint
    bunch = load(source="python", loader="sklearn.datasets.load_breast_cancer", positive="0")
    assert bunch.fingerprint == load(source="breast_cancer").fingerprint
    assert list(bunch.features) == list(load_breast_cancer().feature_names)
    rows = load(source="python", loader=f"{__name__}.sparse_rows")
    assert (rows.features.toarray() == (X * (X > 0))[1:]).all()
    assert (rows.labels == Y[1:]).all() and pd.Series(rows.classes).tolist() == ["0", "1"]


@pytest.mark.heavy
def test_catboost_is_at_its_defaults_follows_the_seed_and_leaves_no_files(moebench):
    catboost = pytest.importorskip("catboost")
    twin = catboost.CatBoostClassifier(silent=True, allow_writing_files=False, random_state=5)
    right = log_loss(Y[TEST], twin.fit(X[TRAIN], Y[TRAIN]).predict_proba(X[TEST]))
    (run,) = moebench(f"{MOONS} model=catboost metrics=neg_log_loss").csv().itertuples()
    assert -run.test_neg_log_loss == pytest.approx(right)
    line = f"{MOONS} model=catboost metrics=neg_log_loss model.sparse=true"
    assert -moebench(line, out="b").csv().test_neg_log_loss[0] == pytest.approx(right, rel=0.1)
    assert not Path("catboost_info").exists()


def test_catboost_names_its_extra_where_it_is_absent(moebench, monkeypatch):
    monkeypatch.setitem(sys.modules, "catboost", None)
    outcome = moebench("model=catboost")
    assert outcome.status == 2 and "pip install catboost" in " ".join(outcome.stderr.split())
