"""Few training rows and wrong labels, seen through the saved predictions."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from moebench.data.splits import Splitting
from moebench.report.cells import SPLIT_KEYS
from tests.cli.test_splits import SAVING, predictions

OWN = f"dataset=file dataset.path=t.csv runs=1 {SAVING}"


def three_classes(rows=2000):
    random = np.random.default_rng(0)
    y = np.sort(random.choice(3, rows, p=[0.6, 0.3, 0.1]))
    x = random.normal(size=(rows, 3)) + 9 * np.eye(3)[y]
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv("t.csv", index=False)
    return y


def test_fewer_training_rows_are_a_random_part_of_more(moebench):
    three_classes()
    outcome = moebench(f"-m {OWN} model=majority train_size=50,200,null val_size=0.2")
    runs = outcome.csv()
    assert list(runs.n_train) == [40, 160, 1200] and list(runs.n_val) == [10, 40, 300]
    assert runs.rows_independent.all()
    few, more, everything = (set(rows.row[rows.part != "test"]) for rows in predictions(outcome))
    assert few < more < everything and max(few) > 1500 and min(few) < 500
    assert len({tuple(rows.row[rows.part == "test"]) for rows in predictions(outcome)}) == 1


def test_a_stratified_sample_keeps_the_shares_of_the_classes(moebench):
    y = three_classes()
    outcome = moebench(f"{OWN} model=majority train_size=100 stratify=true runs=3")
    for rows in predictions(outcome):
        counts = np.bincount(rows.label[rows.part == "train"])
        assert counts == pytest.approx(np.bincount(y) / 20, abs=1)


@pytest.mark.parametrize("model", ["logistic", "certified"])
def test_noise_changes_training_labels_alone_and_leaves_no_bound_strict(moebench, model):
    y = three_classes()
    outcome = moebench(f"{OWN} model={model} epsilon=inf label_noise=0.3 val_size=0.3")
    (run,), (rows,) = outcome.csv().itertuples(), predictions(outcome)
    steps = (rows.label - y) % 3
    assert not steps[rows.part == "test"].any()
    for part in ("train", "val"):
        shares = np.bincount(steps[rows.part == part]) / (rows.part == part).sum()
        assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.06)
        assert getattr(run, f"{part}_error") == pytest.approx(1 - shares[0], abs=0.01)
    assert run.test_error < 0.01
    assert not run.bounds_strict and not run.rows_independent
    assert "label_noise" in run.not_strict_because


def test_all_models_of_a_seed_get_the_same_wrong_labels(moebench):
    three_classes(300)
    line = f"-m {OWN} model=linear,majority label_noise=0.2 stratify=true runs=2"
    first, second, of_rival, _ = (rows.label for rows in predictions(moebench(line)))
    assert first.equals(of_rival) and not first.equals(second)


def test_a_sweep_names_the_runs_with_all_rows_and_clean_labels(moebench):
    line = "-m model=majority runs=1 train_size=null,50 label_noise=0,0.2"
    listing = moebench(line, "dry_run=true").stdout
    assert len({run.partition("dataset=")[2] for run in listing.splitlines()[:4]}) == 4
    outcome = moebench(line)
    assert list(outcome.csv("summary.csv").label_noise) == [0, 0, 0.2, 0.2]
    assert "label_noise = 0, all training rows" in outcome.stdout


def test_rows_that_are_left_out_do_not_weaken_the_paired_test(moebench):
    outcome = moebench("-m model=linear,majority train.epochs=2 runs=4 train_size=20")
    losses = outcome.csv().pivot(index="seed", columns="model", values="test_loss")
    gaps = losses.linear - losses.majority
    t = gaps.mean() / np.sqrt((1 / 4 + 76 / 227) * gaps.var())
    assert outcome.csv("pairs.csv").p_value[0] == pytest.approx(2 * stats.t.sf(abs(t), 3))


def test_the_reports_know_every_key_of_a_split():
    assert set(SPLIT_KEYS) == {field.name for field in fields(Splitting)}


def test_the_gap_is_the_test_loss_less_the_train_loss(moebench):
    line = "-m model=tuned train.epochs=30 epsilon=inf,1 runs=3 table.metric=gap"
    outcome = moebench(line, draw=True)
    runs = outcome.csv()
    gaps = (runs.test_loss - runs.train_loss).groupby(runs.epsilon).mean()
    assert f"{gaps[1]:.5f}" in outcome.stdout
    assert outcome.csv("differences.csv").difference[0] == pytest.approx(gaps[1] - gaps[np.inf])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train_size=228", "only 227 training rows"),
        ("train_size=0.5", "whole number"),
        ("train_size=2 val_size=0.9", "leaves none"),
        ("train_size=226 stratify=true", "train_size=226 cannot split"),
        ("model.expert=constant model.experts=1 dry_run=true", "an expert for each of the 2"),
        ("label_noise=1", "label_noise must be"),
    ],
)
def test_what_cannot_be_had_is_refused(moebench, line, message):
    outcome = moebench(line)
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr


def test_a_metric_that_needs_two_classes_is_empty_where_the_rows_have_one(moebench):
    outcome = moebench("model=logistic runs=1 train_size=40 val_size=0.02 metrics=[roc_auc]")
    assert outcome.status == 0 and outcome.csv().val_roc_auc.isna().all()
    assert "val_roc_auc is undefined in 1 of 1 run" in outcome.stdout
