import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from moebench import LDPMixtureClassifier, bounds
from moebench.core.errors import UserError
from moebench.data.load import load_dataset
from moebench.settings.data import DataSettings
from tests.data.samples import train_and_test

X, Y = load_breast_cancer(return_X_y=True)
PRESETS = ["tuned", "paper", "certified", "aggregate"]


@parametrize_with_checks(
    [LDPMixtureClassifier(), LDPMixtureClassifier(None, preset="moe", gate="top_k", gate_scale=1)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_those_checks_include_the_ones_on_more_classes():
    assert get_tags(LDPMixtureClassifier()).classifier_tags.multi_class


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(PCA(5), LDPMixtureClassifier())
    grid = {"ldpmixtureclassifier__epsilon": [0, np.inf], "ldpmixtureclassifier__experts": [2]}
    assert GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, Y).best_score_ > 0.9


@pytest.mark.parametrize("preset", PRESETS)
def test_the_same_rows_and_seed_give_the_command_lines_model(moebench, preset):
    outcome = moebench(f"model={preset} seed=4 runs=1 train.epochs=5 save_models=true")
    (run,) = outcome.csv().itertuples()
    data = load_dataset(DataSettings(source="heart"))
    train, test = train_and_test(data, 4)
    ours = LDPMixtureClassifier(preset=preset, epochs=5, random_state=4)
    ours.fit(data.rows(train), data.labels[train])
    saved = LDPMixtureClassifier.load(outcome.out / "models" / run.run_id)
    assert (ours.predict_proba(data.rows(test)) == saved.predict_proba(data.rows(test))).all()
    assert ours.probit_loss(data.rows(test), data.labels[test]) == run.test_loss
    certificate = ours.certificate(data.rows(test), data.labels[test])
    assert certificate == {name: getattr(run, name) for name in certificate}


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_saved_run_predicts_raw_rows_under_their_own_labels(moebench, positive):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(50, 9, 300), "kind": random.choice([*"abc"], 300)})
    frame["sick"] = np.where((frame["size"] > 55) | (frame.kind == "a"), "yes", "no")
    frame.to_csv("a.csv", index=False)
    line = f"dataset=file dataset.path=a.csv dataset.positive={positive} model=tuned runs=1"
    outcome = moebench(line, "save_models=true", "train.dropout=0")
    model = LDPMixtureClassifier.load(next(outcome.out.glob("models/*")))
    new = pd.DataFrame({"kind": ["a", "b", "unseen", None], "id": 1, "size": [50, 30, 90, 20]})
    assert list(model.predict(new)) == ["yes", "no", "yes", "no"]
    assert list(model.classes_[model.predict_proba(new).argmax(1)]) == list(model.predict(new))
    assert model.probit_loss(frame, frame.sick) < 0.1


@pytest.mark.parametrize("preset", PRESETS)
def test_save_and_load(tmp_path, preset):
    model = LDPMixtureClassifier(np.inf, preset=preset, epochs=2).fit(sparse.csr_matrix(X), Y == 1)
    model.save(tmp_path)
    loaded = LDPMixtureClassifier.load(tmp_path)
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert (loaded.predict(X).dtype, loaded.certificate()) == (bool, model.certificate())
    assert (loaded.fit(sparse.csr_matrix(X), Y).predict_proba(X) == model.predict_proba(X)).all()
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(UserError, match="cut short or damaged"):
        LDPMixtureClassifier.load(tmp_path)


@pytest.mark.parametrize("preset", ["tuned", "aggregate"])
def test_sampled_predictions_follow_answer_proba(preset):
    model = LDPMixtureClassifier(1, preset=preset, epochs=1, sharpen=1).fit(X, Y)
    draws = model.predict_sampled(np.repeat(X[18:22], 20_000, axis=0), random_state=0)
    chances = model.answer_proba(X[18:22])[:, 1]
    assert draws.reshape(4, -1).mean(1) == pytest.approx(chances, abs=0.015)
    assert model.gate_proba(X).sum(1) == pytest.approx(1)


@pytest.mark.heavy
def test_on_xor_the_loss_falls_as_epsilon_grows():
    x = np.random.default_rng(0).normal(size=(3000, 2))
    y = x[:, 0] * x[:, 1] > 0
    models = [LDPMixtureClassifier(epsilon).fit(x[:2000], y[:2000]) for epsilon in (0, 1, 2, 5)]
    losses = [model.probit_loss(x[2000:], y[2000:]) for model in models]
    assert (np.diff(losses) < -0.04).all()
    assert losses[-1] < 0.1
    gate = models[1].gate_proba(x)
    assert 0.9 < np.log(gate.max(0) / gate.min(0)).max() <= 1 + 1e-9


def test_only_the_posterior_sees_the_split_bounds_rows(monkeypatch):
    """Changing those rows changes neither preprocessing, gate nor priors. The bound is theirs."""
    settings = {"preset": "certified", "epochs": 5, "sharpen": 1}
    first = LDPMixtureClassifier(np.inf, **settings).fit(X, Y)
    bounded, x, y = first.bound_rows_, X.copy(), Y.copy()
    x[bounded], y[bounded] = 7 * X[bounded], 1 - Y[bounded]
    second = LDPMixtureClassifier(np.inf, **settings).fit(x, y)
    assert (first.gate_proba(X) == second.gate_proba(X)).all()
    assert (first.priors_ == second.priors_).all()

    kl = np.square(first.expert_weights_.astype(float) - first.priors_).sum() / 2
    rows, risk = len(bounded), first.probit_loss(X[bounded], Y[bounded])
    expected = bounds.kl_inverse(risk, (kl + np.log(2 * rows**0.5 / 0.05)) / rows)
    assert first.certificate()["bound_split"] == pytest.approx(expected)
    monkeypatch.setattr("moebench.learners.posterior.minimise_split_bound", lambda *arguments: None)
    unmoved = LDPMixtureClassifier(np.inf, **settings).fit(X, Y)
    assert unmoved.certificate()["bound_split"] > expected + 0.001


@pytest.mark.heavy
def test_importing_and_fitting_start_no_hydra_and_change_no_global_state(tmp_path):
    script = """
import gc, os, sys, numpy, torch, sklearn.base, numba
state = lambda: (dict(os.environ), torch.get_num_threads(), torch.get_rng_state().tolist(),
                 numpy.random.get_state()[1].tolist(), gc.get_threshold(), 5e-324 * len(sys.argv))
before = state()
from moebench import *
LDPMixtureClassifier(epochs=1).fit(numpy.eye(4), [0, 1, 0, 1])
assert state() == before and "hydra" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert not list(Path(tmp_path).iterdir())


@pytest.mark.parametrize(("rule", "chosen"), [([1, -1, 0, 0], 0), ([1, 1, 1, 1], 0.4)])
def test_dropout_is_left_out_where_a_label_needs_its_features_together(moebench, rule, chosen):
    """Four noisy readings of one quantity: their sum survives dropout, a difference does not."""
    random = np.random.default_rng(0)
    x = random.normal(size=(1200, 1)) + 0.3 * random.normal(size=(1200, 4))
    pd.DataFrame(x).add_prefix("x").assign(y=x @ rule > 0).to_csv("a.csv", index=False)
    recipe = f"--config-dir {Path(__file__).parent}/formats/release-0.1 model=tuned_v1"
    runs = moebench(f"-m dataset=file dataset.path=a.csv {recipe} epsilon=5,inf runs=1").csv()
    assert list(runs.dropout_chosen) == [chosen] * 2
    assert runs.test_loss.max() < 0.05


def test_what_a_users_own_bound_needs():
    """Each attribute against the formulas, and together they give our envelope bound."""
    model = LDPMixtureClassifier(0.5, epochs=3, sharpen=1, scale="none").fit(X, Y)
    rows, weights = np.c_[X, np.ones(len(X))], model.expert_weights_.astype(float)
    losses = norm.sf(
        (2 * Y - 1)[:, None] * (rows @ weights.T) / np.linalg.norm(rows, axis=1)[:, None]
    )
    assert model.expert_losses(X, Y) == pytest.approx(losses, abs=1e-6)
    assert model.expert_losses_ == pytest.approx(losses.mean(0), abs=1e-6)
    assert model.kls_ == pytest.approx(np.square(weights).sum(1) / 2)
    ceiling = np.minimum(
        model.gate_.log_envelope().numpy(), 0.5 + np.log(model.gate_proba(X).min(0))
    )
    sample = {"kls": model.kls_, "log_envelope": ceiling, "rows": len(Y), "delta": model.delta}
    expected = bounds.envelope_bound(model.expert_losses_, **sample)
    assert model.certificate()["bound_envelope"] == pytest.approx(expected)


def test_every_parameter_and_attribute_is_documented():
    model = LDPMixtureClassifier(epochs=1).fit(pd.DataFrame(X).add_prefix("x"), Y)
    documented = re.findall(r"(?m)^(\w+) : ", inspect.getdoc(model))
    assert sorted(documented) == sorted(name for name in vars(model) if not name.startswith("_"))
