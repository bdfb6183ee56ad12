import numpy as np
import pytest

from moebench.aggregation.rivals import RIVALS, rival_weights
from moebench.core.errors import UserError
from tests.aggregation.problems import cvxpy_solution, dictionary, risk

F, Y = dictionary()
RISKS = risk(F, Y)


def test_best_is_the_model_of_least_risk():
    assert (rival_weights("best", F, Y) == np.eye(8)[RISKS.argmin()]).all()


def test_stacking_agrees_with_cvxpy():
    _, weights = cvxpy_solution(F, Y, "squared", nu=0, prior=np.ones(8), beta=0)
    assert rival_weights("stacking", F, Y) == pytest.approx(weights, abs=1e-4)


def test_exponential_weights_follow_their_formula():
    prior = np.arange(8)
    for beta, temperature in [(None, 8), (0.5, 0.5)]:
        shares = prior * np.exp(-60 * RISKS / temperature)
        weights = rival_weights("exponential", F, Y, prior=prior, beta=beta, bound=1)
        assert weights == pytest.approx(shares / shares.sum())
    assert rival_weights("exponential", F, Y, beta=1e-200)[RISKS.argmin()] == 1


def test_star_is_the_best_point_of_a_fine_grid_on_the_segments():
    corners, shares = np.eye(8), np.linspace(0, 1, 1001)[:, None]
    grid = np.vstack([(1 - shares) * corners[RISKS.argmin()] + shares * e for e in corners])
    best = grid[risk(F @ grid.T, Y).argmin()]
    assert rival_weights("star", F, Y) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("procedure", RIVALS)
def test_a_zero_prior_excludes_even_the_best_model(procedure):
    weights = rival_weights(procedure, F, Y, prior=RISKS.min() < RISKS)
    assert weights[RISKS.argmin()] == 0
    assert weights.sum() == pytest.approx(1)


def test_an_unknown_procedure_lists_the_known():
    with pytest.raises(UserError, match="'best', 'stacking', 'exponential', 'star'"):
        rival_weights("mean", F, Y)
