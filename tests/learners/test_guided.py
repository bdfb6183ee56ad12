"""What the guided objective and the pilots promise, on problems whose answers are known."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from moebench import Gate, LDPMixtureClassifier
from moebench.engines.torch.engine import StackedEngine
from moebench.learners import pilot
from moebench.model.argmax import LOGIT_SCALE
from moebench.sweep import scheduling


def noisy_rows(count, seed):
    """The label's probability is known, and depends on a product of features."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 4))
    chance = expit(2 * x[:, 0] * x[:, 1] + x[:, 2])
    return x, (random.random(count) < chance).astype(int), chance


@pytest.fixture(scope="module")
def fitted():
    return LDPMixtureClassifier(None, hidden=32).fit(*noisy_rows(3000, 0)[:2])


def test_predict_proba_is_nearer_the_labels_true_probability_than_the_answers_are(fitted):
    x, _, chance = noisy_rows(2000, 1)
    beliefs, answers = (
        each(x)[:, 1] - chance for each in (fitted.predict_proba, fitted.answer_proba)
    )
    assert np.square(beliefs).mean() < np.square(answers).mean() / 2


def test_the_loss_is_that_of_the_answers_and_predict_follows_predict_proba(fitted):
    x, y, _ = noisy_rows(4000, 2)
    answers, beliefs = fitted.answer_proba(x), fitted.predict_proba(x)
    assert fitted.probit_loss(x, y) == pytest.approx(1 - answers[np.arange(4000), y].mean())
    assert (fitted.predict(x) == beliefs.argmax(1)).all()
    assert (fitted.predict(x) == answers.argmax(1)).mean() > 0.99


@pytest.mark.parametrize("epsilon", [0, 2, None])
def test_predict_proba_is_the_experts_weighed_by_the_gate_and_nothing_else(epsilon):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 3))
    y = (np.sin(2 * x @ random.normal(size=(3, 5))) + random.gumbel(size=(600, 5))).argmax(1)
    model = LDPMixtureClassifier(epsilon, gate="response", epochs=10, dropout=0, scale="none").fit(
        x, y
    )
    rows = np.c_[x, np.ones(600)]
    margins = np.einsum("nd,ecd->nec", rows, model.expert_weights_ / 30)
    experts = softmax(LOGIT_SCALE * margins / np.linalg.norm(rows, axis=1)[:, None, None], -1)
    expected = (model.gate_proba(x)[..., None] * experts).sum(1)
    assert model.predict_proba(x) == pytest.approx(expected, abs=1e-6)


class BlindGate(Gate):
    def ldp_log_probabilities(self, u):
        return (0 * self.layer3(u)).log_softmax(-1)


def test_a_gate_that_ignores_x_gives_the_same_probabilities_at_every_epsilon():
    x, y, _ = noisy_rows(300, 0)
    settings = {"gate": BlindGate, "epochs": 5, "dropout": 0, "hidden": 8}
    low, high = (LDPMixtureClassifier(e, **settings).fit(x, y).predict_proba(x) for e in (0, 5))
    assert (low == high).all()


def test_the_probit_loss_gives_its_answers_as_its_probabilities():
    x, y, _ = noisy_rows(100, 0)
    model = LDPMixtureClassifier(objective="loss", epochs=2).fit(x, y)
    assert (model.predict_proba(x) == model.answer_proba(x)).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_lone_guided_expert_is_logistic_regression_on_rows_of_length_one(classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = (2 * x[:, :classes] + random.gumbel(size=(200, classes))).argmax(1)
    plain = {
        "gate": "response",
        "adam_beta2": 0.999,
        "dropout": 0,
        "run_decay": 0,
        "sharpen": 1,
        "intercept": False,
        "scale": "none",
    }
    ours = LDPMixtureClassifier(experts=1, hidden=1, epochs=400, batch_size=200, lr=0.2, **plain)
    found = ours.fit(x, y).expert_weights_[0] * LOGIT_SCALE
    found = found[None] * np.sqrt(2) if classes == 2 else found - found.mean(0)
    theirs = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-9).fit(x, y)
    assert found == pytest.approx(theirs.coef_, abs=1e-3)


def test_dropout_of_features_leaves_the_ramps_thresholds_in_place():
    x = np.random.default_rng(0).uniform(-1, 1, (3000, 1))
    y = np.floor(4 * x[:, 0]) % 2
    assert LDPMixtureClassifier(None, epochs=30, hidden=32, dropout=0.4).fit(x, y).score(x, y) > 0.9


def test_ramps_may_be_none_and_count_towards_the_limit():
    x, y, _ = noisy_rows(50, 0)
    settings = {"epochs": 1, "hidden": 8, "limits": {"weights": 1000}, "gate": "box"}
    none, many = ({"_target_": "tabular", "ramps": count} for count in (0, 200))
    assert (
        LDPMixtureClassifier(network=none, **settings).fit(x, y).gate_.network.ramp_weight.numel()
        == 0
    )
    with pytest.raises(ValueError, match="1,720 weights"):
        LDPMixtureClassifier(network=many, **settings).fit(x, y)


def final_boards_of_tic_tac_toe():
    """With whether x has won. A linear rule tells all but the draws, by a narrow margin."""
    boards = np.array(list(itertools.product((1, -1, 0), repeat=9))).reshape(-1, 3, 3)
    diagonals = [np.trace(each, axis1=1, axis2=2) for each in (boards, boards[:, ::-1])]
    lines = np.column_stack([boards.sum(1), boards.sum(2), *diagonals])
    won, lost, lead = (lines == 3).any(1), (lines == -3).any(1), boards.sum((1, 2))
    is_final = np.where(lead == 1, ~lost & (won | boards.all((1, 2))), (lead == 0) & lost & ~won)
    cells = np.array(["b", "x", "o"])[boards[is_final].reshape(-1, 9)]
    return pd.DataFrame(cells).add_prefix("square").assign(won=won[is_final])


def test_a_linear_expert_grows_long_enough_for_categories(moebench):
    boards = final_boards_of_tic_tac_toe()
    assert len(boards) == 958  # as in Aha's table
    boards.to_csv("a.csv", index=False)
    runs = moebench("dataset=file dataset.path=a.csv model=linear runs=2").csv()
    assert runs.test_loss.mean() < 0.04  # a line separates all but the 16 draws


def test_pilots_run_once_for_all_epsilons_and_change_no_number(moebench, monkeypatch):
    made = []
    monkeypatch.setattr(
        "moebench.learners.training.Pilots", lambda *a: made.append(0) or pilot.Pilots(*a)
    )
    line = "model=tuned model.gate=response model.hidden=16 runs=2"
    together = moebench(f"-m {line} epsilon=1,5 workers=1").numbers
    assert len(made) == 2 and set(together.epochs_chosen) <= {13, 100}
    alone = moebench(f"{line} epsilon=5 rerun=true", out="b").numbers
    pd.testing.assert_frame_equal(together.query("epsilon == 5").reset_index(drop=True), alone)


@pytest.mark.parametrize(
    ("gate", "after_the_pilots"),
    [("response", [[1] * 3 + [torch.inf] * 3]), ("ranked", [[torch.inf] * 6, [1] * 3])],
)
def test_a_gpu_gets_all_runs_at_once_and_each_kind_of_pilot_as_one_stack(
    moebench, monkeypatch, gate, after_the_pilots
):
    """The CPU stands in for it, under a name that scheduling does not know."""
    stacks, real = [], StackedEngine.__init__

    def counted(self, jobs, recipe, device):
        stacks.append(sorted(job.model.gate.epsilon for job in jobs))
        real(self, jobs, recipe, device)

    monkeypatch.setattr(StackedEngine, "__init__", counted)
    monkeypatch.setattr(scheduling, "first_that_agrees", lambda *_: (StackedEngine, "cpu:0"))
    monkeypatch.setattr(pilot.Pilots, "choice", lambda self: pilot.Chosen(self.recipes[0]))
    line = f"-m model=tuned model.gate={gate} epsilon=1,inf runs=3 train.epochs=1"
    assert moebench(line).status == 0
    assert stacks == [[torch.inf] * 3] * (3 if gate == "ranked" else 2) + after_the_pilots
