"""The command line on a regression, and on a sweep that mixes it with classes."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from hydra.experimental.callback import Callback

from moebench import LDPMixtureRegressor

LAB = Path(__file__).parents[2] / "docs/lab"
NUMBERS, BOTH = "dataset=diabetes_progression", "dataset=heart,diabetes_progression"
QUICK = "runs=1 train.epochs=2 model.networks=1 model.hidden=8"
LOADED = f"dataset=python dataset.loader={__name__}.parabola"


def parabola():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 200)
    return x[:, None], 1000 + 10 * x**2 + random.normal(size=200)


def bias(estimator, X, y):
    return np.mean(estimator.predict(X) - y)


def test_losses_and_metrics_follow_from_the_saved_predictions(moebench):
    metrics = f"metrics=[r2,neg_mean_absolute_error,{__name__}.bias]"
    line = f"-m {LOADED} model=moe,svm {QUICK} engine=torch {metrics} save_predictions=true"
    outcome = moebench(line)
    assert list(outcome.csv().model) == ["moe", "svm"]
    for run in outcome.csv().itertuples():
        rows = outcome.csv(f"predictions/{run.run_id}.csv").query("part == 'test'")
        errors = rows.prediction - rows.label
        assert run.test_loss == pytest.approx(np.sqrt((errors**2).mean()))
        assert run.test_r2 == pytest.approx(1 - (errors**2).mean() / rows.label.var(ddof=0))
        assert run.test_neg_mean_absolute_error == pytest.approx(-errors.abs().mean())
        assert run.test_bias == pytest.approx(errors.mean())
    assert "0 runs to train, 2 in the store" in moebench(line).stderr


def test_a_mixed_sweep_gives_each_task_its_own_rival_and_metrics(moebench):
    outcome = moebench(f"-m {BOTH} model=majority runs=1 metrics=[r2,accuracy]")
    runs = outcome.csv().set_index("dataset").loc[["heart", "diabetes_progression"]]
    assert list(runs["model.estimator.strategy"]) == ["most_frequent", "mean"]
    assert list(runs.test_r2.isna()) == list(runs.test_accuracy.notna()) == [True, False]
    assert "metrics=r2 is for a regression, and is left out for classes" in outcome.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"{NUMBERS} {m}", "moe, tuned, linear") for m in ("", "model=certified", "model=conv")),
        (f"-m {BOTH} model=paper,moe", "The preset paper is for classes"),
        (f"{NUMBERS} experiment=table1", "The preset paper is for classes"),
        (f"-m {BOTH} model=glob(s*) train.class_weight=balanced", "class_weight is for classes"),
        (f"{NUMBERS} model=moe metrics=f1", "metrics=f1 is for classes"),
        ("model=moe metrics=r2", "metrics=r2 is for a regression"),
        (f"{NUMBERS} model=moe metrics=[{{_target_:r2,_name_:nll}}]", "test_nll is taken"),
        (f"{NUMBERS} model=logistic model.estimator.param_grid.C=[1]", "'C' for estimator Ridge"),
    ],
)
def test_what_is_for_the_other_task_is_refused(moebench, line, cause):
    outcome = moebench(line)
    assert outcome.status == 2 and cause in " ".join(outcome.stderr.split())


@pytest.mark.parametrize(
    "choice",
    [
        "-m model=glob([paper,tuned])",
        pytest.param("experiment=ldp_overfit", marks=pytest.mark.heavy),
    ],
)
def test_a_glob_or_an_experiment_leaves_out_a_preset_for_classes(moebench, choice):
    outcome = moebench(f"{choice} {BOTH} train_size=99 runs=1 dry_run=true")
    assert "leaves out a cell of diabetes_progression: The preset paper" in outcome.stderr
    assert "heart model=paper" in outcome.stdout and "progression model=tuned" in outcome.stdout
    assert "progression model=paper" not in outcome.stdout


def test_keys_that_a_ranked_gate_lacks_do_not_set_it_apart_from_another(moebench):
    line = f"-m {NUMBERS} model=tuned model.gate=ranked,response val_size=0.2 runs=1 dry_run=true"
    assert "add 'select=[model.gate]'." in moebench(line).stderr
    assert moebench(f"{line} select=[model.gate]").status == 0


def test_softmaxes_with_other_networks_are_other_cells(moebench):
    cells = moebench(f"-m {NUMBERS} model=moe {QUICK} engine=torch model.networks=1,2").csv(
        "summary.csv"
    )
    assert list(cells["model.networks"]) == [1, 2]


def test_inspection_shows_the_values_of_the_runs_task(moebench):
    pd.DataFrame(np.column_stack(parabola()), columns=["x", "y"]).to_csv("t.csv", index=False)
    file, rate = "dataset=file dataset.path=t.csv", "model=moe train.lr=by_task(0.5,0.25)"
    for data, lr in (("", 0.5), (NUMBERS, 0.25), (f"{file} dataset.problem=regression", 0.25)):
        assert yaml.safe_load(moebench(f"{data} {rate} --cfg job").stdout)["train"]["lr"] == lr
    assert "# by_task(A, B) is A for classes" in moebench(f"{file} {rate} --cfg job").stdout
    (cell,) = yaml.safe_load(moebench(f"{file} {rate} --settings").stdout)["cells"]
    assert (cell["train.lr"], cell["dataset.problem"]) == (0.25, "regression")
    assert moebench("model=moe dataset.name=by_task(1) dry_run=true").status == 0  # it is text


class Strategies(Callback):
    def on_job_end(self, config, **others):
        print("<", config.dataset.source, config.model.estimator.strategy, ">")


@pytest.mark.heavy
def test_a_callback_gets_the_values_of_its_jobs_task(moebench):
    callback = f"+hydra.callbacks.a._target_={__name__}.Strategies"
    said = moebench(f"-m {BOTH} model=majority runs=1 {callback}").stdout
    assert "< heart most_frequent >" in said and "< diabetes_progression mean >" in said


@pytest.mark.heavy
def test_a_users_experts_gate_objective_and_penalty(moebench):
    """Two quadratic experts can meet the parabola, whose noise is 1; a line misses it by 12."""
    parts = "model.expert=mylab.QuadraticMeans model.gate=mylab.BestTwo train.penalty=mylab.balance"
    recipe = "model.experts=2 model.network=mlp train.epochs=40 train.lr=0.1 train.run_decay=0"
    shutil.copytree(LAB, "lab")
    line = f"--config-dir lab {LOADED} model=moe {QUICK} {parts} {recipe} save_models=true"
    (run,) = moebench(f"{line} train.objective=mylab.absolute_error").csv().itertuples()
    lab = sys.modules["mylab"]
    trusted = [lab.QuadraticMeans, lab.BestTwo, lab.absolute_error, lab.balance]
    model = LDPMixtureRegressor.load(f"out/models/{run.run_id}", trusted=trusted)
    assert run.test_loss < 2
    assert model.predict([[0.0], [1.0]]) == pytest.approx([1000, 1010], abs=2)


class WithClasses(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x)[..., None]


def test_experts_that_give_no_means_are_refused(moebench):
    outcome = moebench(f"{NUMBERS} model=moe {QUICK} model.expert={__name__}.WithClasses")
    assert outcome.status == 2 and "shape [rows, experts]" in " ".join(outcome.stderr.split())


@pytest.mark.heavy
def test_a_dry_run_loads_no_torch(tmp_path):
    words = ["-m", NUMBERS, "model=moe,tuned,linear,aggregate", "dry_run=true"]
    code = f"import sys, moebench.cli as c; sys.exit(c.run({words}) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


@pytest.mark.heavy
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_and_a_repeated_run_give_the_same_numbers(moebench, launcher):
    here = moebench(f"-m {BOTH} model=logistic runs=1 metrics=[r2,f1]").numbers
    line = f"-m --config-path out/.hydra hydra/launcher={launcher} workers=2 rerun=true"
    pd.testing.assert_frame_equal(here, moebench(line, out="launched").numbers)
