"""Validation rows, folds, strata and groups, seen through the saved predictions."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from moebench import LDPMixtureClassifier, bounds
from moebench.data.splits import random_parts
from moebench.learners import pilot, rival
from tests.cli.test_sweep import HEART

SAVING = "train.epochs=2 save_predictions=true"
GROUPED = f"dataset=file dataset.path=patients.csv dataset.group=patient {SAVING}"


def predictions(outcome):
    return [outcome.csv(f"predictions/{run_id}.csv") for run_id in outcome.csv().run_id]


def patients():
    """Sixty of ten rows each. A row shows whose it is, and a patient's label is a coin."""
    random, ids = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    x = random.normal(size=(60, 20))[ids] + random.normal(size=(600, 20)) / 100
    table = pd.DataFrame(x).add_prefix("x").assign(y=random.integers(2, size=60)[ids])
    table.assign(patient=[f"P{number}" for number in ids]).to_csv("patients.csv", index=False)
    return ids


def test_predictions_give_every_number_again(moebench):
    line = f"-m model=tuned,certified,logistic,svm runs=1 val_size=0.2 {SAVING} metrics=[roc_auc]"
    outcome = moebench(line)
    for run, rows in zip(outcome.csv().itertuples(), predictions(outcome), strict=True):
        assert list(rows.row) == list(range(303)) and rows.part.equals(predictions(outcome)[0].part)
        assert (run.n_train, run.n_val, run.n_test) == (182, 45, 76)
        is_positive = rows.label == rows.columns[4].removeprefix("p_")
        right = np.where(is_positive, rows.iloc[:, -1], rows.iloc[:, -2])
        for part, some in rows.assign(right=right).groupby("part"):
            loss = (some.right < 0.5).mean() if run.model == "logistic" else 1 - some.right.mean()
            assert getattr(run, f"{part}_loss") == pytest.approx(loss)
            if run.model != "svm":
                area = roc_auc_score(is_positive[some.index], some.iloc[:, 4])
                assert getattr(run, f"{part}_roc_auc") == pytest.approx(area)
        assert run.bound_validation == pytest.approx(
            bounds.binomial_bound(run.val_errors, rows=45, delta=0.05)
        )
    assert "0 runs to train" in moebench(line, out="stored").stderr
    moebench("report stored", out="merged")
    assert len(list(Path("merged/predictions").iterdir())) == 4


@pytest.mark.parametrize("model", ["tuned", "certified", "aggregate", "boosting"])
def test_nothing_is_fitted_on_the_validation_rows(moebench, model):
    line = f"dataset=file dataset.path=t.csv model={model} runs=1 val_size=0.3 {SAVING}"
    table = pd.read_csv(HEART, comment="#").astype(float)
    table.to_csv("t.csv", index=False)
    (before,) = predictions(moebench(line))
    held = (before.part == "val").to_numpy()
    table.iloc[held, :-1] *= 7
    table.iloc[held, -1] = 1 - table.iloc[held, -1]
    table.to_csv("t.csv", index=False)
    (after,) = predictions(moebench(line, out="after"))
    pd.testing.assert_frame_equal(before[~held], after[~held])
    assert not before[held].equals(after[held])


@pytest.mark.parametrize("share", [0.25, 0.4, 0.55])
def test_the_validation_rows_are_those_of_the_split_bound(moebench, share):
    """And the mixture that they validate is the certified model's prior."""
    line = f"model=certified runs=1 save_models=true {SAVING}"
    split = moebench(line, f"model.prior_share={1 - share:g}", out="split")
    plain = moebench(f"{line} model.kind=mixture model.name=plain val_size={share}")
    certified, validated = (
        LDPMixtureClassifier.load(each.out / "models" / each.csv().run_id[0])
        for each in (split, plain)
    )
    (rows,) = predictions(plain)
    assert sorted(certified.bound_rows_) == list(rows.row[rows.part == "val"])
    np.testing.assert_array_equal(certified.priors_, validated.expert_weights_)
    both = moebench("report split out table.columns=model", out="both")
    assert "val_size" not in both.csv("bounds.csv") and len(both.csv("pairs.csv")) == 1


@pytest.mark.parametrize("stratify", [False, True])
def test_folds_test_every_row_once(moebench, stratify):
    line = f"model=certified folds=4 stratify={stratify} {SAVING}"
    first, second = (moebench(line, f"seed={seed}", out=f"out{seed}") for seed in (0, 1))
    for outcome in (first, second):
        tested = [rows[rows.part == "test"] for rows in predictions(outcome)]
        assert sorted(pd.concat(tested).row) == list(range(303))
        shares = [(rows.label == rows.label.min()).mean() for rows in tested]
        assert (np.ptp(shares) < 0.015) == stratify
        assert set(outcome.csv().bounds_strict) == {not stratify}
    assert not predictions(first)[0].part.equals(predictions(second)[0].part)


@pytest.mark.parametrize(
    "keys", ["runs=2", "runs=2 stratify=true", "folds=3", "folds=3 stratify=true"]
)
def test_a_group_stays_on_one_side(moebench, keys):
    ids = patients()
    outcome = moebench(f"{GROUPED} model=logistic val_size=0.25 {keys}")
    for rows in predictions(outcome):
        assert rows.part.nunique() == 3 and (rows.part.groupby(ids).nunique() == 1).all()
    runs = outcome.csv()
    assert not runs.rows_independent.any() and runs.not_strict_because.str.contains("group").all()
    assert "20 numeric and 0 categorical" in outcome.stderr


def test_coins_earn_no_certificate_once_their_groups_are_named(moebench):
    ids = patients()
    line = "model=certified epsilon=inf runs=3 dataset.scale=none dataset.target=y"
    ungrouped = f"dataset=file dataset.path=patients.csv {line}"
    assert "dataset.group=patient" in moebench(ungrouped, out="asked").stderr
    fooled = moebench(ungrouped, "dataset.drop=patient", out="fooled").csv()
    assert fooled.test_loss.mean() < 0.3 and not fooled.bounds_strict.any()
    outcome = moebench(f"{GROUPED} {line} train.epochs=120 save_models=true")
    runs = outcome.csv()
    assert runs.test_loss.mean() > 0.35 and not runs.bounds_strict.any()
    model = LDPMixtureClassifier.load(outcome.out / "models" / runs.run_id[0])
    assert set(np.bincount(ids[model.bound_rows_])) == {0, 10}


def test_pilots_and_a_rivals_search_keep_groups_whole(moebench, monkeypatch):
    patients()
    splits, real_parts, real_fit = [], pilot.random_parts, rival.RivalFit._fit

    def parts(count, sizes, random, groups):
        found = real_parts(count, sizes, random, groups)
        splits.append((groups[found[0]], groups[found[1]]))
        return found

    def fit(self, classifier, rows, *others):
        real_fit(self, classifier, rows, *others)
        if rows.shape[0] > 100:  # no rehearsal
            splits.extend([self.data.groups[side] for side in cv] for cv in classifier.cv)

    monkeypatch.setattr(pilot, "random_parts", parts)
    monkeypatch.setattr(rival.RivalFit, "_fit", fit)
    assert moebench(f"-m {GROUPED} model=tuned,logistic runs=1").status == 0
    assert len(splits) == 4 and all(len(a) and set(a).isdisjoint(b) for a, b in splits)


def test_random_parts_are_whole_groups_of_about_the_sizes_asked():
    for seed in range(30):
        random = np.random.default_rng(seed)
        groups = random.integers(40, size=300)
        parts = random_parts(300, (100, 0, 120), random, groups)
        assert sorted(np.concatenate(parts)) == list(range(300))
        assert sum(len(set(groups[part])) for part in parts) == len(set(groups))
        assert [len(part) for part in parts] == pytest.approx([100, 0, 120, 80], abs=16)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset.group=y dataset.target=y", "names the target"),
        ("dataset.group=patent", "patient"),
        ("folds=61", "600 rows in 60 groups"),
        ("val_size=0.9999", "leaves none"),
        ("val_size=1", "val_size must be"),
        ("folds=1", "at least 2"),
        ("dataset.test_path=patients.csv", "among both"),
        ("dataset.path=gap.csv", "example 3"),
        ("model=mlp model.estimator.early_stopping=true", "would split the rows"),
        (
            "model=estimator model.estimator=sklearn.neighbors.KNeighborsClassifier "
            "train.class_weight=balanced",
            "neither class_weight",
        ),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(moebench, line, message):
    patients()
    Path("gap.csv").write_text(
        Path("patients.csv").read_text().replace("P0", "", 3).replace(",\n", ",P0\n", 2)
    )
    outcome = moebench(f"{GROUPED} {line}")
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr


@pytest.mark.heavy
def test_balanced_weights_find_the_rare_class(moebench):
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.03
    x = random.normal(size=(2000, 3)) + y[:, None] * 0.7
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv("rare.csv", index=False)
    line = "-m dataset=file dataset.path=rare.csv model=tuned,logistic,mlp runs=1 train.epochs=20"
    line += " train.class_weight=none,balanced metrics=[balanced_accuracy] test_size=0.5"
    runs = moebench(line).csv()
    weighted = runs["train.class_weight"] == "balanced"
    assert runs[~weighted].test_balanced_accuracy.max() < 0.56
    assert runs[weighted].test_balanced_accuracy.min() > 0.6


def test_routing_is_what_the_saved_model_does_on_the_test_rows(moebench):
    outcome = moebench(
        f"dataset=file dataset.path={HEART} model=tuned runs=1 {SAVING} save_models=true"
    )
    (run_id,), (rows,) = outcome.csv().run_id, predictions(outcome)
    details = json.loads((outcome.out / f"records/{run_id}.json").read_text())["details"]
    model = LDPMixtureClassifier.load(outcome.out / "models" / run_id)
    table = pd.read_csv(HEART, comment="#")[rows.part == "test"]
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    order = np.argsort(-model.gate_proba(X).sum(0), kind="stable")
    gate, losses = model.gate_proba(X)[:, order], model.expert_losses(X, y)[:, order]
    expected = {
        "shares": [gate[y == label].mean(0) for label in (0, 1)],
        "loss_routed": np.average(losses, 0, gate),
        "loss_elsewhere": np.average(losses, 0, 1 - gate)[:16],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(details["routing"][name], values, atol=1e-5)
    sheet = outcome.csv("experts.csv").iloc[order]
    assert list(sheet.columns) == ["run_id", "expert", "load", "loss", "share_0", "share_1"]
    columns = [order, gate.mean(0), expected["loss_routed"], *expected["shares"]]
    np.testing.assert_allclose(sheet.iloc[:, 1:].T, columns, atol=1e-5)
    assert details["majority_error"] == pytest.approx(y.mean())


@pytest.mark.heavy
def test_a_pattern_sweeps_over_files_and_an_unreadable_one_is_named(moebench):
    Path("tables/folder").mkdir(parents=True)
    for name in ("a.csv", "b, ${x}.csv", ".hidden.csv", "~$a.xlsx"):
        shutil.copy(HEART, f"tables/{name}")
    line = "experiment=suite dataset.path=tables/* runs=1 dry_run=true"
    listing = moebench(line).stdout
    assert "7 runs to train" in listing and listing.count("dataset=b, ${x} ") == 7
    assert "matches 2 files. Add -m" in moebench("dataset=file dataset.path=tables/*").stderr
    assert "No file matches" in moebench(line, "dataset.path=none/*").stderr
    Path("tables/c.csv").write_text("x,y\n1,a\n2,a\n")
    outcome = moebench(line, "dry_run=false")
    assert (outcome.status, "c.csv" in outcome.stderr, outcome.out.exists()) == (2, True, False)
