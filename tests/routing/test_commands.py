"""The routers from the command line."""

import pandas as pd
import pytest
from sklearn.datasets import make_classification

QUICK = "model=moe model.hidden=8 train.epochs=3 train.dropout=0 train.gate_scale=1 runs=1"
OF_LDP = ["bound_catoni", "bound_seeger", "bound_envelope", "bound_rademacher", "epsilon_certified"]


def test_a_sweep_over_routers_and_epsilon(moebench):
    outcome = moebench(f"-m {QUICK} model.gate=softmax,top_k,switch,response epsilon=2,5 runs=3")
    runs = outcome.csv().query("seed == 0").set_index("model.gate")
    assert sorted(runs.index) == ["response", "response", "softmax", "switch", "top_k"]
    assert dict(runs.experts_per_row) | {"response": 0} == {
        "softmax": 16,
        "top_k": 2,
        "switch": 1,
        "response": 0,
    }
    assert set(runs.engine) == {"numba"} and runs[OF_LDP].isna().all(axis=None)
    assert (runs.test_loss == runs.test_error).all()
    assert "Under model.mixing=average the paper's bounds do not hold" in outcome.stderr
    assert len(outcome.csv("pairs.csv")) == 10


def test_every_value_of_k_and_of_a_penalty_trains_another_model(moebench):
    line = f"-m {QUICK} model.gate=top_k model.gate.k=1,2,4 train.balance=0,0.1 model.mixing=draw"
    outcome = moebench(line)
    assert outcome.csv().train_loss.nunique() == 6
    assert "With model.gate.k=1 the one weight is always 1" in outcome.stderr


def test_another_gate_runs_once_in_a_sweep_over_k(moebench):
    outcome = moebench(f"-m {QUICK} model.gate=softmax,top_k model.gate.k=2,3")
    assert sorted(outcome.csv().experts_per_row) == [2, 3, 16]
    assert "model.gate.k does not apply to model.gate=softmax" in outcome.stderr


def test_the_defaults_of_top_k_make_no_other_run(moebench):
    lines = ("", "model.gate.k=2", "model.gate.noise=false", "model.gate.noise=0")
    ids = {moebench(f"{QUICK} model.gate=top_k {line}").csv().run_id[0] for line in lines}
    assert len(ids) == 1
    assert moebench(f"{QUICK} model.gate=top_k model.gate.noise=true").csv().run_id[0] not in ids


@pytest.mark.parametrize("key", ["balance", "entropy", "z_loss"])
@pytest.mark.parametrize(
    "model", ["paper model.gate=box train.batch_size=64", "tuned model.gate=response"]
)
def test_a_penalty_that_no_kernel_has_goes_to_torch(moebench, model, key):
    line = f"model={model} model.experts=4 train.epochs=3 train.dropout=0 train.sharpen=1 runs=1"
    outcome = moebench(f"-m {line} train.{key}=0,5")
    without, with_it = outcome.csv().sort_values(f"train.{key}").itertuples()
    assert (without.engine, with_it.engine) == ("numba", "torch")
    assert abs(without.train_loss - with_it.train_loss) > 1e-5
    refused = moebench(f"{line} train.{key}=5 engine=numba")
    assert refused.status == 2 and f"has no train.{key}=5" in refused.stderr


def test_a_penalty_reaches_the_floors_of_a_ranked_gate(moebench):
    outcome = moebench("-m model=tuned epsilon=1,inf train.epochs=3 train.entropy=0,5 runs=1")
    assert outcome.csv().query("epsilon == 1").train_loss.diff().abs().max() > 1e-5
    assert "At ε = ∞ a ranked gate has no floors to train" in outcome.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("model.gate=top_k model.gate.k=17", "model.gate.k=17 is more than the 16 experts"),
        ("model.gate=top_k model.experts=1", "model.gate.k=2 is more than the 1 expert."),
        ("model.gate=top_k model.gate.k=0", "model.gate.k must be a whole number, at least 1"),
        ("model.gate=top_k model.gate.k=1.5", "model.gate.k must be a whole number"),
        ("model.gate=top_k model.gate.noise=-1", "model.gate.noise must be a number ≥ 0"),
        ("model.gate=top_k model.gate.kk=3", "top_k takes k and noise, but no kk"),
        ("model.gate=switch model.gate.kk=2", "model.gate=switch cannot be called with"),
        ("train.balance=-0.1", "train.balance must be a number ≥ 0"),
        ("train.entropy=-1", "train.entropy must be a number ≥ 0"),
        ("train.z_loss=nan", "train.z_loss must be a number ≥ 0"),
        ("model.mixing=mean", "model.mixing must be one of 'draw', 'average'"),
        ("model.gate=ranked train.z_loss=0.1", "ranked has no scores for train.z_loss"),
        ("model.kind=certified", "split bound, which does not hold under model.mixing=average"),
        ("engine=triton", "engine=triton cannot train this"),
    ],
)
def test_a_setting_that_cannot_be_met_stops_before_training(moebench, line, cause):
    outcome = moebench(f"{QUICK} {line} dry_run=true")
    assert outcome.status == 2 and cause in outcome.stderr


def test_the_experiment_gives_every_router_the_same_splits_and_tuning(moebench):
    for seed in range(3):
        x, y = make_classification(150, 5, random_state=seed)
        pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(f"t{seed}.csv", index=False)
    outcome = moebench("experiment=routing dataset.path=t?.csv runs=1 train.epochs=1")
    routers = outcome.csv().dropna(subset="model.gate")
    assert set(routers["model.gate"]) == {"softmax", "top_k", "switch", "box", "response", "ranked"}
    rates = routers.groupby("model")["train.gate_lr_ratio"].apply(frozenset)
    assert rates.nunique() == 1 and len(rates.iloc[0]) == 2
    same = ["model.experts", "model.hidden", "model.network", "n_train", "n_val", "n_test"]
    assert (routers[same].nunique() == 1).all()
    figures = ["mean_rank", "test_loss", "test_log_loss", "bound_validation"]
    shown = outcome.csv("routers.csv").query("model not in ('linear', 'boosting')")
    assert len(shown) == 3 * 11
    assert shown[[*figures, "effective_experts", "experts_per_row"]].notna().all(axis=None)
