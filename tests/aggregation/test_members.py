"""`model.members=[...]`: any models, weighed on rows that none of them saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from tests.aggregation.problems import cvxpy_solution

QUICK = "runs=1 train.epochs=1 model.hidden=4 model.experts=2 engine=torch"
MIXED = "model=aggregate model.members=[tuned,paper,majority]"
SEEN = []  # the first feature of the rows that each spy was fitted on


class Spy(BaseEstimator):
    """Learns from one column. The first numbers the rows."""

    def __init__(self, column=1):
        self.column = column

    def fit(self, X, y):
        SEEN.append(set(X[:, 0].astype(int)))
        self.inner_ = self.kind().fit(X[:, [self.column]].astype(float), y)
        return self

    def predict(self, X):
        return self.inner_.predict(X[:, [self.column]].astype(float))


class ClassSpy(ClassifierMixin, Spy):
    kind = GaussianNB

    def predict_proba(self, X):
        return self.inner_.predict_proba(X[:, [self.column]].astype(float))


class NumberSpy(RegressorMixin, Spy):
    kind = LinearRegression


def table(classes):
    random = np.random.default_rng(1)
    x = random.normal(size=(240, 2)).astype(np.float32).astype(float)
    y = x[:, 0] + x[:, 1] + 0.6 * random.normal(size=240)
    y = np.digitize(y, [0] if classes == 2 else [-0.7, 0.7]) if classes else 100 + 10 * y
    team = random.permutation(240) // 4
    return pd.DataFrame({"at": np.arange(240.0), "a": x[:, 0], "b": x[:, 1], "team": team, "y": y})


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_members_never_see_the_weighing_rows_and_cvxpy_finds_the_same_weights(
    moebench, tmp_path, classes
):
    spy = ClassSpy if classes else NumberSpy
    (tmp_path / "lab/model").mkdir(parents=True)
    for column, name in enumerate(("left", "right"), 1):
        estimator = f"{{_target_: {__name__}.{spy.__name__}, column: {column}}}"
        preset = f"# @package _global_\nmodel: {{estimator: {estimator}}}"
        (tmp_path / f"lab/model/{name}.yaml").write_text(preset)
    (data := table(classes)).to_csv("t.csv", index=False)
    metric = "neg_log_loss" if classes else "neg_mean_absolute_error"
    outcome = moebench(
        "--config-dir lab dataset=file dataset.path=t.csv dataset.group=team dataset.scale=none "
        "dataset.numeric=[at] model=aggregate model.members=[left,right] runs=1 "
        f"model.weighing_share=0.4 save_predictions=true metrics={metric}"
    )
    run = outcome.csv().iloc[0]
    saved = outcome.csv(f"predictions/{run.run_id}.csv")
    assert SEEN[-1] == SEEN[-2] < set(data.index[saved.part == "train"])
    fitting = data.index.isin(SEEN[-1])
    weighing, test = (saved.part == "train") & ~fitting, saved.part == "test"
    assert weighing.sum() == pytest.approx(0.4 * run.n_train, abs=2)
    assert set(data.team[fitting]).isdisjoint(data.team[weighing])

    X, y = data[["at", "a", "b"]].to_numpy(), data.y.to_numpy()
    members = [spy(column).fit(X[fitting], y[fitting]) for column in (1, 2)]
    if classes:
        f, truth = np.stack([m.predict_proba(X) for m in members], -1), np.eye(classes)[y]
    else:
        ends = y[fitting].min(), y[fitting].max()
        f, truth = np.stack([m.predict(X) for m in members], -1).clip(*ends), y.clip(*ends)
    problem = f[weighing].reshape(-1, 2), truth[weighing].ravel()
    _, expected = cvxpy_solution(*problem, "squared", 0.5, np.full(2, 0.5), 0)
    weights = outcome.csv("weights.csv").set_index("member").weight[["left", "right"]].to_numpy()
    assert 0.02 < expected[0] < 0.98
    assert weights == pytest.approx(expected, abs=1e-4)
    assert "weight, right" in outcome.stdout

    mean, y = (f @ weights)[test], y[test]
    if classes:
        loss, score = np.mean(mean.argmax(1) != y), np.log(mean[np.arange(len(y)), y]).mean()
    else:
        loss, score = np.sqrt(np.mean((mean - y) ** 2)), -np.abs(mean - y).mean()
    found = run.test_loss, run.test_error, run[f"test_{metric}"]
    assert found == pytest.approx((loss, loss, score), rel=1e-5)


@pytest.mark.heavy
def test_it_claims_no_epsilon_is_not_saved_and_can_be_repeated(moebench):
    first = moebench(f"{MIXED} {QUICK} val_size=0.2 save_models=true model.epsilons=[1]")
    run = first.csv().iloc[0].dropna()
    assert {key for key in run.index if key.startswith(("bound_", "epsilon"))} == {
        "bound_holdout",
        "bound_validation",
    }
    assert run["model.members.tuned.train.epochs"] == run["model.members.paper.train.epochs"] == 1
    assert "no combination of named members" in first.stderr
    assert not list(first.out.glob("models/*"))
    assert "model.epsilons does not apply" in first.stderr
    assert "train.epochs does not apply" not in first.stderr

    again = "--config-path out/.hydra --config-name config dry_run=true"
    assert f"stored   {run.run_id}" in moebench(again, out="again").stdout
    changed = moebench(f"{MIXED} {QUICK} val_size=0.2 train.lr=0.5 dry_run=true").stdout.split()[2]
    assert f"to train {changed}" in moebench(f"{again} train.lr=0.5", out="again").stdout


@pytest.mark.heavy
def test_a_swept_key_makes_other_runs_only_where_a_member_reads_it(moebench):
    line = "-m model=aggregate model.members=[tuned,forest],[svm,forest] epsilon=1,2 train.lr=1,2"
    assert "5 runs to train" in moebench(f"{line} runs=1 dry_run=true").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("model.members=[tuned]", "two presets or more"),
        ("model.members=[svm,svm]", "each once"),
        ("model.members=[tuned,bosting]", "boosting"),
        ("model.members=[conv,svm]", "needs images"),
        ("model.members=[certified,svm] dataset=diabetes_progression", "is for classes"),
    ],
)
def test_bad_members_stop_before_training(moebench, line, cause):
    outcome = moebench(f"model=aggregate {line} dry_run=true")
    assert outcome.status != 0
    assert cause in outcome.stderr
