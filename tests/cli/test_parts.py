"""A user's objective, penalty and gate without ε, in a sweep and under a launcher."""

from pathlib import Path

import pandas as pd
import pytest

from tests.sweep.test_sweep import sweep_of

LAB = """
import moebench, torch

def powered(batch, gamma=1):
    return (batch.log_gate.exp() * batch.loss).sum(-1) ** gamma

def crowding(batch, weight):
    return weight * batch.log_gate.exp().mean(0).square().sum()

class AllButWorst(moebench.Gate):
    def log_weights(self, u):
        scores = self.layer3(u)
        return scores.masked_fill(scores == scores.amin(-1, True), -torch.inf).log_softmax(-1)
"""
QUICK = "--config-dir lab runs=1 train.epochs=2 train.batch_size=32 model.experts=3"
SWEEP = (
    f"-m {QUICK} model.gate=response,softmax,parts_lab.AllButWorst epsilon=1,2 "
    "train.objective=parts_lab.powered train.objective.gamma=2 "
    "train.penalty=parts_lab.crowding train.penalty.weight=0,1"
)


@pytest.fixture
def lab(moebench):
    Path("lab").mkdir()
    Path("lab/parts_lab.py").write_text(LAB)


def test_a_gate_without_epsilon_is_one_job_of_a_sweep_over_epsilon(lab):
    cells = sweep_of(SWEEP).cells
    found = [(cell.learner.model.gate.name, cell.learner.epsilon) for cell in cells[::2]]
    expected = [("response", 1), ("response", 2), ("softmax", None)]
    assert found == [*expected, ("parts_lab.AllButWorst", None)] and len(cells) == 8


def test_arguments_reach_the_functions(moebench, lab):
    """At gamma 1 and weight 0 they are the built-in objective."""
    mine = "train.objective=parts_lab.powered train.penalty=parts_lab.crowding"
    runs = moebench(f"-m {QUICK} {mine} train.objective.gamma=1,2 train.penalty.weight=0,1").csv()
    losses = runs.set_index(["train.objective.gamma", "train.penalty.weight"]).train_loss
    (plain,) = moebench(QUICK, out="plain").csv().train_loss
    assert losses[1, 0] == pytest.approx(plain, abs=1e-6)
    assert (losses.drop((1, 0)) - plain).abs().min() > 1e-5


@pytest.mark.parametrize("penalty", ["", "train.penalty=none"])
def test_an_argument_of_no_penalty_is_refused(moebench, penalty):
    outcome = moebench(f"{penalty} train.penalty.weight=1")
    assert outcome.status == 2 and "train.penalty has arguments (weight)" in outcome.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_gives_the_same_runs_and_its_folder_repeats_them(moebench, lab, launcher):
    launched = moebench(SWEEP, f"hydra/launcher={launcher}", "save_models=true")
    plain = moebench(SWEEP, "store=fresh", out="plain")
    assert (launched.status, len(launched.csv())) == (0, 8)
    pd.testing.assert_frame_equal(launched.numbers, plain.numbers, check_exact=True)
    again = moebench("--config-path out/.hydra --config-dir lab", out="again")
    assert "0 runs to train, 8 in the store" in again.stderr
