"""`model.robust_features`: log tails, and indicators of gaps."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from moebench import LDPMixtureClassifier
from moebench.data.preprocessing import Preprocessor

QUICK = {"epsilon": 0, "epochs": 30, "hidden": 8, "dropout": 0, "networks": 1}


def fitted(x, scale="auto"):
    return Preprocessor.for_table(x, scale).fit(x, robust=True)


def test_a_column_is_linear_within_four_median_deviations_and_a_log_beyond():
    x = np.array([[8.0], [9], [10], [11], [12]])  # the median is 10, and so the reach 4 × 1.5
    found = fitted(x).transform(np.array([[10.0], [13], [16], [10 + 6 * np.e], [10 - 6 * np.e**2]]))
    assert found[:, 0] * x.std() == pytest.approx([0, 3, 6, 12, -18], abs=1e-5)


def test_columns_are_standardised_after_that_and_keep_their_order():
    random = np.random.default_rng(0)
    mostly_zero = random.lognormal(size=500) * (random.random(500) < 0.1)
    x = np.c_[random.standard_cauchy(500), mostly_zero, random.integers(2, size=500)]
    found = fitted(x).transform(x)
    assert found.mean(0) == pytest.approx(0, abs=1e-5) and found.std(0) == pytest.approx(1, 1e-5)
    assert (np.diff(np.take_along_axis(found, x.argsort(0), 0), axis=0) >= 0).all()
    assert np.abs(found[:, 0]).max() < 7 < 12 < np.abs(x[:, 0]).max() / x[:, 0].std()


def test_only_a_numeric_column_with_some_gaps_gets_an_indicator():
    table = pd.DataFrame({"a": [1, None, 3], "b": [4, 5, 6], "c": np.nan, "d": ["x", None, "y"]})
    preprocessor = fitted(table)
    again = Preprocessor.from_dict(json.loads(json.dumps(preprocessor.to_dict())))
    found = again.transform(table)
    assert found.shape == (3, again.n_features) and again.n_features == 3 + 1 + 3
    assert found[:, 3].tolist() == [0, 1, 0] and (found == preprocessor.transform(table)).all()


@pytest.mark.parametrize(("form", "scale"), [(np.array, "none"), (sparse.csr_array, "standard")])
def test_other_scales_and_sparse_rows_stay_as_they_are(form, scale):
    x = np.random.default_rng(0).standard_cauchy((50, 2))
    robust, plain = fitted(form(x), scale), Preprocessor.for_table(form(x), scale).fit(form(x))
    assert abs(robust.transform(form(x)) - plain.transform(form(x))).max() == 0
    assert robust.looks_at_rows == (scale != "none")


def spoilt_rows(spoil, seed):
    x = np.random.default_rng(seed).normal(size=(600, 3))
    y = x[:, 0] + x[:, 1] > 0
    spoil(x, y)
    return x, y


def a_few_huge_values(x, y):
    x[::100, 0] *= 1e6


def gaps_that_tell_the_label(x, y):
    x[y & (x[:, 0] > 0), :2] = np.nan
    x[:, :2] = np.abs(x[:, :2])


@pytest.mark.parametrize("spoil", [a_few_huge_values, gaps_that_tell_the_label])
def test_they_let_a_linear_expert_see_what_plain_features_hide(spoil):
    train, test = spoilt_rows(spoil, 0), spoilt_rows(spoil, 1)
    robust, plain = (
        LDPMixtureClassifier(robust_features=each, **QUICK).fit(*train).probit_loss(*test)
        for each in (True, False)
    )
    assert robust < plain - 0.15


def test_rounding_does_not_set_the_reach():
    x = np.r_[[0.3] * 60, [0.1 + 0.2] * 25, 1:16][:, None]
    assert fitted(x).transform(x) == pytest.approx((x - x.mean()) / x.std(), abs=1e-5)


def test_asking_for_them_where_they_can_do_nothing_is_said(moebench):
    with pytest.warns(UserWarning, match="robust_features has no effect"):
        LDPMixtureClassifier(robust_features=True, epochs=1).fit(sparse.eye(9), np.arange(9) % 2)
    line = "dataset=breast_cancer model.robust_features=true dry_run=true"
    assert "no effect" in moebench(f"{line} dataset.scale=maxabs").stderr
    assert "no effect" not in moebench(line).stderr
