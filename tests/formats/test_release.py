"""The same settings give the numbers that each release gave, and its documented names remain."""

import importlib
import inspect
from pathlib import Path

import pandas as pd
import pytest
import torch

import moebench

FIRST, SECOND = (Path(__file__).with_name(f"release-{name}") for name in ("0.1", "0.2"))
# Presets that have been improved since are kept beside the numbers, as a user would keep them.
FIRST_NAMES = {f"{name}_v1": name for name in ("tuned", "certified", "linear")}
FIRST_LINE = (
    "-m dataset=heart,breast_cancer model=paper,tuned_v1,certified_v1,aggregate,linear_v1,logistic,"
    "boosting,mlp model.members=tuned_v1 epsilon=1,inf model.epsilons=[1,inf] train.epochs=3"
)
SECOND_NAMES = {"tuned_v2": "tuned"}
SECOND_LINES = {
    "presets": "-m dataset=heart,breast_cancer epsilon=1,inf model.epsilons=[1,inf] "
    "model=paper,tuned_v2,certified,aggregate,linear_v2,logistic,boosting,mlp,forest,svm,majority "
    "model.members=tuned_v2 train.epochs=3 val_size=0.2",
    "pilots": "-m model=tuned_v2,certified epsilon=2",
    "parts": "-m model=tuned_v2 train.epochs=3 epsilon=2 model.gate=box,frobenius "
    "model.expert=linear,mlp,constant train.objective=loss,guided train.dropout=0",
    "torch": "-m model=tuned_v2,paper train.epochs=2 epsilon=2,inf engine=torch train.warmup=0.5 "
    "train.class_weight=balanced",
    "classes": "-m dataset=python dataset.loader=sklearn.datasets.load_wine train.epochs=3 "
    "model=paper,tuned_v2,certified,aggregate model.members=tuned_v2 model.epsilons=[1,inf] "
    "val_size=0.2",
}
IMPORTS = {
    "moebench": "BoxGate FrobeniusGate LDPMixtureClassifier QAggregationClassifier "
    "QAggregationRegressor ResponseGate q_aggregate rival_weights bounds",
    "moebench.bounds": "kl_inverse catoni_bound seeger_bound rademacher_bound linear_complexities "
    "envelope_bound split_bound holdout_bound generic_floor",
    "moebench.model.gates": "Gate",
    "moebench.cli": "main",
}
PARAMETERS = (
    "epsilon preset experts hidden gate intercept prior_share epochs lr batch_size optimizer "
    "gate_lr_ratio schedule weight_decay warmup dropout sharpen scale delta device engine "
    "random_state"
)


def assert_same_runs(now, then):
    # Other processors round differently, which may move a row across a rival's boundary.
    is_rival = now.engine == "scikit-learn"
    for rows, tolerance in ((~is_rival, 1e-4), (is_rival, 0.02)):
        pd.testing.assert_frame_equal(
            now.loc[rows, then.columns], then[rows], rtol=1e-3, atol=tolerance, check_dtype=False
        )


def test_the_first_releases_columns_and_numbers(moebench):
    outcome = moebench(f"--config-dir {FIRST} {FIRST_LINE} runs=1 seed=3")
    then = pd.read_csv(FIRST / "runs.csv").drop(
        columns=["run_id", "seconds", "dataset.deduplicate"]
    )
    then.loc[then.epsilon == float("inf"), "model.gate"] = "softmax"  # which is what ran
    assert_same_runs(outcome.csv().replace(FIRST_NAMES), then)
    for line in (FIRST / "headers.txt").read_text("utf-8").splitlines():
        name, header = line.split(": ")
        assert [FIRST_NAMES.get(each, each) for each in outcome.csv(name)] == header.split(",")


@pytest.mark.parametrize("line", SECOND_LINES)
def test_the_second_releases_numbers(moebench, line):
    then = pd.read_csv(SECOND / "runs.csv").query("line == @line").drop(columns="line")
    now = (
        moebench(f"--config-dir {SECOND} {SECOND_LINES[line]} runs=1 seed=3")
        .csv()
        .replace(SECOND_NAMES)
    )
    assert_same_runs(now, then.dropna(axis=1, how="all").reset_index(drop=True))


@pytest.mark.parametrize("module", IMPORTS)
def test_documented_imports(module):
    found = importlib.import_module(module)
    assert [name for name in IMPORTS[module].split() if not hasattr(found, name)] == []


def test_the_estimators_parameters():
    assert set(PARAMETERS.split()) <= moebench.LDPMixtureClassifier().get_params().keys()


@pytest.mark.parametrize("name", ["BoxGate", "FrobeniusGate", "ResponseGate"])
def test_a_gate_takes_its_arguments_and_the_weights_that_a_user_kept(name):
    gate_class = getattr(moebench, name)
    names = list(inspect.signature(gate_class).parameters)
    assert names[:4] == ["in_features", "experts", "epsilon", "hidden"]
    shapes = {"layer1": (5, 3), "layer2": (5, 5), "layer3": (2, 5)}
    random = torch.Generator().manual_seed(0)
    kept = {f"{k}.weight": torch.randn(shape, generator=random) for k, shape in shapes.items()}
    kept |= {f"{k}.bias": torch.zeros(shape[0]) for k, shape in shapes.items()}
    gate, x = gate_class(3, 2, float("inf"), 5), torch.ones(1, 3)
    gate.load_state_dict(kept)
    u = ((x @ kept["layer1.weight"].T).relu() @ kept["layer2.weight"].T).tanh()
    torch.testing.assert_close(gate(x), (u @ kept["layer3.weight"].T).softmax(-1))
    assert gate.layer1.in_features == 3
