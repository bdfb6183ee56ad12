"""Users' networks and experts train as ours do, and are saved without being trusted."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone

from moebench import LDPMixtureClassifier
from tests.components import parts
from tests.components.test_faults import TUNED, P

X = np.random.default_rng(0).normal(size=(257, 3))  # so the last batch has one row
Y = X[:, 0] * X[:, 1] > 0


def test_our_own_parts_written_anew_give_the_kernels_losses_and_bounds(moebench):
    line = "epsilon=0.5 model.experts=3 runs=2 train.epochs=2 train.batch_size=8 train.lr=1"
    ours = moebench(line).csv()
    outcome = moebench(f"{line} model.expert={P}.Probit")
    theirs = outcome.csv()
    assert f"model.expert={P}.Probit trains on the torch engine" in " ".join(outcome.stderr.split())
    assert (set(ours.engine), set(theirs.engine)) == ({"numba"}, {"torch"})
    columns = ["train_loss", "test_loss", "bound_catoni", "bound_seeger", "bound_envelope"]
    pd.testing.assert_frame_equal(theirs[columns], ours[columns], rtol=1e-4)
    assert ours.bound_envelope.max() < 1 and theirs.bound_rademacher.isna().all()


@pytest.mark.heavy
def test_one_mlp_expert_learns_what_no_linear_one_can_and_has_no_pac_bayes_bound():
    settings = {"epsilon": 1, "experts": 1, "dropout": 0}
    linear, mlp = (LDPMixtureClassifier(**settings, expert=e).fit(X, Y) for e in ("linear", "mlp"))
    assert linear.probit_loss(X, Y) > 0.3 and mlp.probit_loss(X, Y) < 0.05
    assert mlp.kls_ is None and not [name for name in mlp.certificate() if "bound_" in name]


def test_constant_experts_leave_a_plain_network():
    """It trains and answers as torch's own layers and a softmax would."""
    labels = Y.astype(int) + (X[:, 2] > 1)
    recipe = {"epochs": 1, "batch_size": len(X), "optimizer": "sgd", "lr": 0.5, "warmup": 1}
    given = {"preset": "paper", "expert": "constant", "experts": 3, "scale": "none"} | recipe
    start = LDPMixtureClassifier(None, **given | {"epochs": 0}).fit(X, labels).gate_
    layers = start.network.layer1, torch.nn.ReLU(), start.network.layer2, torch.nn.Tanh()
    network, x = torch.nn.Sequential(*layers, start.layer3), torch.tensor(X).float()
    right = network(x).softmax(1)[range(len(X)), labels]
    (-(0.01 + right).log().mean()).backward()
    torch.optim.SGD(network.parameters(), 0.5).step()

    model = LDPMixtureClassifier(None, **given).fit(X, labels)
    assert model.answer_proba(X) == pytest.approx(network(x).softmax(1).detach().numpy(), abs=1e-6)
    assert not [name for name in model.certificate() if "bound_" in name]
    with pytest.raises(ValueError, match="an expert for each of the 3 classes"):
        model.set_params(experts=2).fit(X, labels)


def test_any_experts_get_the_split_bound_by_staying_where_they_are():
    settings = {"preset": "certified", "expert": parts.Logits, "epochs": 3}
    first = LDPMixtureClassifier(**settings).fit(X, Y)
    flipped = Y ^ np.isin(np.arange(len(Y)), first.bound_rows_)
    second = LDPMixtureClassifier(**settings).fit(X, flipped)
    assert (first.predict_proba(X) == second.predict_proba(X)).all() and not first.kls_.any()
    assert [name for name in first.certificate() if "bound_" in name] == ["bound_split"]


@pytest.mark.parametrize("expert", ["mlp", "constant", parts.Logits])
def test_sampled_answers_and_sparse_rows(expert):
    model = LDPMixtureClassifier(expert=expert, epochs=2, sharpen=1, dropout=0)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 200))], format="csr")
    draws = model.fit(wide, Y).predict_sampled(wide[np.arange(3).repeat(5000)], random_state=0)
    chances = model.answer_proba(wide[:3])[:, 1]
    assert draws.reshape(3, -1).mean(1) == pytest.approx(chances, abs=0.03)


@pytest.mark.parametrize("network", ["Normalised", "RandomFeatures", "SameAsOurs"])
def test_a_run_is_the_same_alone_and_in_company(moebench, network):
    line = f"model=tuned train.epochs=3 train.dropout=0 model.network={P}.{network}"
    together = moebench(line, "-m", "runs=3", "epsilon=2,5").csv().query("epsilon == 5")
    alone = moebench(line, "runs=1", "seed=2", "epsilon=5", "rerun=true", "workers=1").csv()
    assert alone.test_loss[0] == pytest.approx(together.test_loss.iloc[2], abs=1e-5)


def test_batch_statistics_are_learned_then_frozen_and_frozen_weights_stay():
    state = torch.get_rng_state()
    model = LDPMixtureClassifier(network=parts.Normalised, epochs=2, dropout=0).fit(X, Y)
    assert torch.equal(torch.get_rng_state(), state)
    assert model.gate_.network.layers[1].num_batches_tracked == 2 * 2
    assert model.predict_proba(X[:1]) == pytest.approx(model.predict_proba(X)[:1], abs=1e-5)
    start, end = (
        LDPMixtureClassifier(network=parts.RandomFeatures, epochs=n).fit(X, Y) for n in (0, 2)
    )
    assert torch.equal(start.gate_.network.frozen.weight, end.gate_.network.frozen.weight)


@pytest.mark.parametrize(
    "gate",
    [
        partial(parts.Clamped, share=0.1),
        {"_target_": parts.Clamped, "share": 0.1},
        {"_target_": f"{P}.Clamped", "share": 0.1},
    ],
    ids=["partial", "class", "path"],
)
def test_classes_and_paths_from_python(gate, tmp_path):
    model = LDPMixtureClassifier(
        gate=gate, network=parts.Normalised, expert=f"{P}.Logits", epochs=2
    )
    clone(model).fit(X, Y).save(tmp_path)
    loaded = LDPMixtureClassifier.load(
        tmp_path, trusted=[parts.Clamped, parts.Normalised, f"{P}.Logits"]
    )
    assert loaded.gate_.share == 0.1
    for twin in (loaded, clone(loaded).fit(X, Y)):
        assert (twin.predict_proba(X) == model.fit(X, Y).predict_proba(X)).all()
    with pytest.raises(ValueError, match=rf"trusted=\['{P}.Logits', '{P}.Normalised'\]"):
        LDPMixtureClassifier.load(tmp_path, trusted=[parts.Clamped])


def test_a_class_that_has_no_path(tmp_path):
    class Local(parts.Clamped):
        pass

    model = LDPMixtureClassifier(gate=Local, epochs=1).fit(X, Y)
    model.save(tmp_path)
    assert type(LDPMixtureClassifier.load(tmp_path, trusted=[Local]).gate_) is Local


@pytest.mark.heavy
def test_reading_a_result_imports_nothing_that_it_names(moebench):
    moebench(f"{TUNED} model.gate={P}.Clamped metrics=[{P}.weighted_error] save_models=true")
    Path("marker.py").write_text("open('imported', 'w')")
    # A record that was altered would not be read at all.
    for file in [Path("out/plan.json"), *Path("out").glob("models/*/model.json")]:
        file.write_text(file.read_text().replace(P, "marker"))
    assert "marker.Clamped" in set(
        moebench("report out", out="again", draw=True).csv()["model.gate"]
    )

    folder = next(Path("out/models").iterdir())
    saved, nested = json.loads((folder / "model.json").read_text()), {"_target_": "marker.f"}
    for settings in (
        {},
        {"model.gate": {"_target_": "box", "extra": [nested]}},
        {"model.gate": {"_target_": "box", "_args_": [{"_target_": "marker"}]}},
        {"model.gate": "box", "model.kind": "estimator", "model.estimator": nested},
    ):
        (folder / "model.json").write_text(
            json.dumps(saved | {"settings": saved["settings"] | settings})
        )
        with pytest.raises(ValueError, match=r"trusted=\['marker"):
            LDPMixtureClassifier.load(folder)
    assert "marker" not in sys.modules and not Path("imported").exists()


def test_a_class_derived_from_our_experts_does_not_inherit_their_kl():
    x = np.random.default_rng(0).normal(size=(60, 3))
    model = LDPMixtureClassifier(expert=parts.Sharper, epochs=1, dropout=0).fit(x, x[:, 0] > 0)
    assert model.kls_ is None and "bound_envelope" not in model.certificate()


def test_a_module_that_learns_from_its_first_batch_never_meets_the_rows_of_the_bound():
    x = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    settings = {"epochs": 1, "dropout": 0, "scale": "none", "intercept": False}
    for seed in range(3):
        model = LDPMixtureClassifier(preset="certified", network=parts.Centres, **settings)
        model.set_params(random_state=seed).fit(x, x[:, 0] > 0)
        (row,) = np.flatnonzero((x == model.gate_.network.centre.numpy()).all(1))
        assert row not in model.bound_rows_


def test_a_run_keeps_its_own_buffers_whichever_runs_train_with_it(moebench):
    line = "model=tuned train.epochs=1 train.dropout=0 epsilon=0.1 rerun=true"
    line += " model.expert=tests.components.parts.KeepsItsStart"
    together, alone = (moebench(f"{line} {more}").csv() for more in ("runs=2", "runs=1 seed=1"))
    assert together.bound_envelope[1] == pytest.approx(alone.bound_envelope[0], rel=1e-5)


def test_a_state_that_would_be_lost_is_refused():
    with pytest.raises(ValueError, match="steps changes in training"):
        LDPMixtureClassifier(network=parts.Counts, epochs=1).fit(np.eye(4), [0, 1, 0, 1])
