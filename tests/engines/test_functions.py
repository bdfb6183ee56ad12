import numpy as np
import pytest
from numba import njit
from scipy.special import ndtr

from moebench.engines.numba.functions import exp_of_negative, normal_tail, tanh
from moebench.engines.numba.simd import LANES, load, store


@njit
def evaluate(x, exps, tanhs, tails):
    for i in range(0, len(x), LANES):
        z = load(x, i)
        store(exps, i, exp_of_negative(0.0 - z * z))
        store(tanhs, i, tanh(z))
        store(tails, i, normal_tail(z, exp_of_negative(z * z * -0.5)))


def values_at(x):
    x = np.asarray(x, np.float32)
    results = [np.empty_like(x) for _ in range(3)]
    evaluate(x, *results)
    return x, *results


def test_vector_functions_have_float32_accuracy():
    sizes = np.concatenate([np.geomspace(1e-12, 1, 2000), np.linspace(1, 9, 2000)])
    x, exps, tanhs, tails = values_at(np.concatenate([-sizes, sizes]))
    assert exps == pytest.approx(np.exp(-(x * x).astype(float)), rel=3e-7, abs=0)
    assert tanhs == pytest.approx(np.tanh(x.astype(float)), rel=5e-7, abs=0)
    assert tails == pytest.approx(ndtr(-x.astype(float)), rel=5e-6, abs=0)


def test_vector_functions_saturate_and_pass_nan_on():
    _, exps, tanhs, tails = values_at([0, 50, -50, 1e30, -1e30, np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(exps, [1, 0, 0, 0, 0, 0, 0, np.nan])
    np.testing.assert_array_equal(tanhs, [0, 1, -1, 1, -1, 1, -1, np.nan])
    np.testing.assert_allclose(tails, [0.5, 0, 1, 0, 1, 0, 1, np.nan], rtol=1e-6)
