"""Optuna's real plugin searches on the validation rows."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import moebench as package
from tests.cli.test_sweep import HEART

SEARCH = "hydra/sweeper=optuna model=tuned runs=2 train.epochs=3 train.dropout=0 val_size=0.3"
SPACE = "train.lr=tag(log,interval(0.0001,1)) model.gate=box,response hydra.sweeper.n_trials=5"


@pytest.mark.heavy
def test_a_search_finds_the_least_val_loss_and_resumes_from_the_store(moebench):
    outcome = moebench(f"-m {SEARCH} {SPACE}")
    cells, runs = outcome.csv("summary.csv"), outcome.csv()
    result = yaml.safe_load(Path("out/optimization_results.yaml").read_text())
    best = cells.loc[cells.val_loss_mean.idxmin()]
    assert (outcome.status, len(cells), cells["train.lr"].nunique()) == (0, 5, 5)
    assert result["best_value"] == pytest.approx(best.val_loss_mean)
    assert result["best_params"]["train.lr"] == pytest.approx(best["train.lr"])
    assert f"The best of 5 trials, by mean val_loss {best.val_loss_mean:.5f}" in outcome.stderr
    assert not runs.rows_independent.any() and runs.not_strict_because.str.contains("search").all()
    again = moebench(f"-m {SEARCH} {SPACE}", out="again")
    assert "Engine" not in again.stderr
    pd.testing.assert_frame_equal(runs, again.csv())


@pytest.mark.heavy
def test_the_test_labels_steer_no_search(moebench):
    frame = pd.read_csv(HEART, comment="#")
    frame[:200].to_csv("train.csv", index=False)
    line = f"{SEARCH} {SPACE} dataset=file dataset.path=train.csv dataset.test_path=test.csv"
    tried = []
    for flipped in (0, 1):
        test = frame[200:].copy()
        test.iloc[:, -1] ^= flipped
        test.to_csv("test.csv", index=False)
        outcome = moebench(line, "hydra.sweeper.sampler.n_startup_trials=2", out=f"out{flipped}")
        tried.append(outcome.csv())
    assert tried[0]["train.lr"].equals(tried[1]["train.lr"])
    assert list(tried[0].test_loss + tried[1].test_loss) == pytest.approx([1] * 10)


def test_no_run_of_a_search_validates_or_trains_on_a_row_that_another_tests_on(moebench):
    line = "hydra/sweeper=optuna hydra.sweeper.n_trials=2 model=svm model.estimator.C=interval(1,9)"
    outcome = moebench(line, "val_size=0.3", "runs=3", "seed=4", "save_predictions=true")
    saved = [pd.read_csv(path).groupby("part").row for path in outcome.out.glob("predictions/*")]
    test, val = ({frozenset(each.get_group(part)) for each in saved} for part in ("test", "val"))
    assert (len(saved), len(test), len(val)) == (6, 1, 3)
    assert set(outcome.csv().test_seed) == {4}
    again = moebench(f"--config-path {outcome.out}/.hydra", out="again")
    assert sorted(again.csv().run_id) == sorted(outcome.csv().run_id)


def test_a_search_leaves_no_bound_strict_in_its_repeats_or_its_saved_models(moebench):
    line = "hydra/sweeper=optuna hydra.sweeper.n_trials=2 model=certified train.lr=interval(0.1,1)"
    outcome = moebench(f"{line} val_size=0.3 runs=1 train.epochs=2 save_models=true")
    model = package.load("out").model(outcome.csv().run_id[0])
    assert "A search chose" in model.certificate()["not_strict_because"]

    repeats = [moebench("--config-path out/.hydra", out="again")]
    repeats.append(moebench("--config-path again/.hydra", out="third"))
    saved = yaml.safe_load(Path("out/.hydra/config.yaml").read_text())
    del saved["search"]  # as a release without that key saved it
    Path("out/.hydra/config.yaml").write_text(yaml.safe_dump(saved))
    repeats.append(moebench("--config-path out/.hydra", out="old"))
    for runs in (each.csv() for each in repeats):
        assert len(runs) == 2 and not (runs.bounds_strict | runs.rows_independent).any()


def test_a_search_in_an_experiment_over_a_rivals_arguments(moebench):
    Path("lab/experiment").mkdir(parents=True)
    Path("lab/experiment/mine.yaml").write_text(
        "# @package _global_\ndefaults: [{override /hydra/sweeper: optuna}]\nval_size: 0.2\n"
        "hydra: {sweeper: {n_trials: 6, params: {model: svm, model.estimator.C: "
        "'range(0.1,0.9,0.2)'}}}"
    )
    tried = set(moebench("-cd lab experiment=mine runs=1").csv()["model.estimator.C"])
    assert len(tried) > 1 and tried <= {0.1, 0.3, 0.5, 0.7, 0.9}


def test_a_failed_trial_is_reported(moebench):
    outcome = moebench(f"{SEARCH} epsilon=inf train.lr=1e39,2e39 train.optimizer=sgd")
    assert (outcome.status, "NaN in training" in outcome.stderr) == (1, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SPACE} val_size=0", "Add val_size"),
        (f"{SPACE} hydra.sweeper.direction=maximize", "can only minimize"),
        (f"{SPACE} dataset=heart,breast_cancer", "cannot choose dataset"),
        (f"{SPACE} seed=range(9)", "cannot choose seed"),
        (f"{SPACE} folds=2", "another fold's test rows"),
        ("train.warmup=interval(0.5,2)", "train.warmup must be"),
        ("", "needs values to search"),
    ],
)
def test_an_unsound_search_is_refused(moebench, line, message):
    outcome = moebench(f"-m {SEARCH} {line}")
    assert (outcome.status, message in outcome.stderr) == (2, True)
    assert not list(Path().iterdir())
