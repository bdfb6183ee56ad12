"""What the result claims, and what arguments are accepted."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from moebench.aggregation.q import q_aggregate
from moebench.core.errors import UserError
from tests.aggregation.problems import dictionary, risk

F, Y = dictionary(100, 4)
SCORES, SIGNS = dictionary(100, 4, "logistic")
CHANCES = (SCORES + 1) / 2


@pytest.mark.parametrize(
    ("loss", "nu", "bound", "beta"),
    [
        ("squared", 0.5, 1, 320),  # 8 · 4² · 0.5² / 0.1
        ("squared", 0.5, 3, 2880),
        ("squared", 0.9, 1, 662.4),  # 4 · 0.9 · (3.6 + 0.08) / 0.02
        ("logistic", 0.5, 2, 40 * math.exp(2)),  # 2 σ(b)² / (σ(b) σ(−b) / 20)
    ],
)
def test_beta_defaults_to_just_above_equation_4(loss, nu, bound, beta):
    result = q_aggregate(SCORES, SIGNS, loss, nu, bound=bound)
    assert beta < result.beta < beta * (1 + 1e-8)
    assert result.guaranteed


def test_margins_follow_theorem_a():
    result = q_aggregate(F, Y, bound=1)
    assert result.expected_margin == pytest.approx(320 * math.log(4) / 100)
    assert result.margin(0.95) == pytest.approx(320 * (math.log(4) + 2 * math.log(20)) / 100)
    assert result.risk == pytest.approx(risk(F @ result.weights, Y))


def test_the_margin_uses_the_least_positive_prior():
    result = q_aggregate(F, Y, prior=[90, 9, 1, 0], bound=1)
    assert result.weights.tolist() == [1, 0, 0, 0]
    assert result.expected_margin == pytest.approx(3.2 * math.log(100))


def test_an_inexact_solution_pays_twice_its_gap():
    rough = q_aggregate(F, Y, bound=1, steps=1)
    assert rough.gap > 0.01
    assert rough.margin() == pytest.approx(q_aggregate(F, Y, bound=1).margin() + 2 * rough.gap)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "taken from the data"),
        ({"bound": 0.99}, "outside the bound"),
        ({"bound": 1, "beta": 320}, "not above 320"),
        ({"bound": 1, "nu": 0}, "ν = 0"),
        ({"bound": 1, "nu": 1, "beta": 1e9}, "ν = 1"),
        ({"bound": 1000, "loss": "logistic"}, "not above inf"),
    ],
)
def test_nothing_is_claimed_outside_the_theorem(options, reason):
    result = q_aggregate(SCORES, SIGNS, **options)
    (caveat,) = result.caveats
    assert reason in caveat
    assert (result.guaranteed, result.expected_margin, result.margin()) == (False, None, None)


def test_targets_count_against_the_bound_and_excluded_models_do_not():
    assert not q_aggregate(F, 2 * Y, bound=1).guaranteed
    assert not q_aggregate(SCORES / 2, SIGNS, "logistic", bound=0.5).guaranteed
    assert q_aggregate(F * [1, 1, 1, 9], Y, prior=[1, 1, 1, 0], bound=1).guaranteed


def test_a_uniform_prior_makes_beta_irrelevant():
    assert (q_aggregate(F, Y, beta=1e30).weights == q_aggregate(F, Y, beta=0).weights).all()


def test_one_model():
    result = q_aggregate(F[:, :1], Y, bound=1)
    assert (result.weights.tolist(), result.gap, result.expected_margin) == ([1], 0, 0)


@pytest.mark.parametrize(
    "labels",
    [
        SIGNS,
        SIGNS > 0,
        (SIGNS > 0) * 1,
        pd.Series(np.where(SIGNS > 0, "yes", "no")),
        SIGNS[:, None],
    ],
)
def test_probabilities_with_any_labels(labels):
    result = q_aggregate(pd.DataFrame(CHANCES), labels, probabilities=True)
    assert result.weights == pytest.approx(q_aggregate(SCORES, SIGNS).weights)
    assert result.predict(CHANCES) == pytest.approx(CHANCES @ result.weights)
    assert (result.guaranteed, result.bound) == (True, 1)


def test_probabilities_become_clipped_logits():
    result = q_aggregate(expit(900 * SCORES), SIGNS, "logistic", probabilities=True)
    clipped = np.clip(900 * SCORES, -5, 5)
    assert result.weights == pytest.approx(q_aggregate(clipped, SIGNS, "logistic").weights)
    assert result.predict(expit(900 * SCORES)) == pytest.approx(expit(clipped @ result.weights))
    assert result.guaranteed


def test_rows_of_one_class_keep_their_side():
    chances = [[0.1, 0.9]] * 3
    assert q_aggregate(chances, [0, 0, 0], probabilities=True).weights.tolist() == [1, 0]
    assert q_aggregate(chances, [1, 1, 1], probabilities=True).weights.tolist() == [0, 1]


def test_what_may_be_probabilities_is_taken_for_logits_only_on_the_users_word():
    with pytest.raises(UserError, match="probabilities=True"):
        q_aggregate(CHANCES, SIGNS, "logistic")
    risks = q_aggregate(CHANCES, SIGNS, "logistic", probabilities=False).model_risks
    assert risks == pytest.approx(np.log1p(np.exp(-SIGNS[:, None] * CHANCES)).mean(0))


def spoilt(values, at, value):
    values = values.copy()
    values[at] = value
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predictions": spoilt(F, (7, 2), np.nan)}, r"predictions\[7, 2\] is nan"),
        ({"predictions": spoilt(F, (0, 1), np.inf)}, r"predictions\[0, 1\] is inf"),
        ({"predictions": F[:, 0]}, "a column for each model"),
        ({"predictions": F[:0], "y": Y[:0]}, "shape"),
        ({"predictions": F.T}, "each of the 4 rows"),
        ({"predictions": [["a"]]}, "real numbers"),
        ({"predictions": F * 1j}, "real numbers"),
        ({"y": spoilt(Y, 3, np.nan)}, r"y\[3\] is nan"),
        ({"loss": "hinge"}, "'squared', 'logistic'"),
        ({"loss": "logistic"}, "two classes"),
        ({"y": SIGNS, "probabilities": True}, "from 0 to 1"),
        ({"nu": 1.5}, "nu must"),
        ({"beta": -1}, "beta must"),
        ({"bound": 0}, "bound must"),
        ({"steps": 0}, "steps must"),
        ({"prior": [1, 1]}, "each of 4 models"),
        ({"prior": [1, -1, 1, 1]}, r"prior\[1\]"),
        ({"prior": [0, 0, 0, 0]}, "0 for every model"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        q_aggregate(**{"predictions": F, "y": Y} | changes)


def test_the_results_methods_check_their_arguments():
    with pytest.raises(UserError, match="confidence"):
        q_aggregate(F, Y).margin(95)
    with pytest.raises(UserError, match="4 columns"):
        q_aggregate(F, Y).predict(F[:, :3])


def test_the_import_is_light():
    code = "import sys, moebench.aggregation.q; print({'sklearn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
