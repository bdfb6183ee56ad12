"""A program written against moebench 0.1 keeps working, and gets the same ids and numbers."""

import importlib
import inspect
from pathlib import Path

import pandas as pd
import pytest
import torch

import moebench
from moebench.results.upgrade import FIRST_NAMES

RELEASE = Path(__file__).with_name("release-0.1")
LINE = (
    "-m dataset=heart,breast_cancer model=paper,tuned_v1,certified_v1,aggregate,linear_v1,logistic,"
    "boosting,mlp model.members=tuned_v1 epsilon=1,inf model.epsilons=[1,inf] "
    "train.epochs=3 runs=1 seed=3"
)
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


def test_run_ids_columns_and_numbers(moebench):
    outcome = moebench(LINE)
    then = pd.read_csv(RELEASE / "runs.csv").drop(columns="seconds")
    now = outcome.csv()[then.columns].replace(FIRST_NAMES)
    # Other processors round differently, which may move a row across a rival's boundary.
    for is_rival, tolerance in ((False, 1e-4), (True, 0.02)):
        rows = (then.engine == "scikit-learn") == is_rival
        pd.testing.assert_frame_equal(now[rows], then[rows], rtol=1e-3, atol=tolerance)
    for line in (RELEASE / "headers.txt").read_text("utf-8").splitlines():
        name, header = line.split(": ")
        assert [FIRST_NAMES.get(each, each) for each in outcome.csv(name)] == header.split(","), (
            name
        )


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
