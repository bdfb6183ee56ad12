"""`model=moe`: what it learns, how it mixes, and which bounds it gets."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_iris, make_moons
from sklearn.linear_model import LogisticRegression

from moebench import LDPMixtureClassifier
from tests.components import routing
from tests.studies.recovery import four_regions, recovery

pytestmark = pytest.mark.filterwarnings("ignore:Under model.mixing=average")
X, Y = make_moons(300, noise=0.2, random_state=0)
QUICK = {"epochs": 5, "dropout": 0, "gate_scale": 1, "hidden": 8, "experts": 4}
OF_TRAINING_ROWS = {"bound_catoni", "bound_seeger", "bound_envelope", "bound_rademacher"}


def moe(epsilon=None, **changes):
    return LDPMixtureClassifier(epsilon, preset="moe", **changes)


def test_it_recovers_the_regions_of_four_experts():
    assert np.median([recovery(seed) for seed in range(3)]) > 0.9


def test_its_experts_share_the_work_where_a_linear_model_is_poor():
    x, y, _ = four_regions(0, 3000)
    model = moe().fit(x[:2000], y[:2000])
    linear = LogisticRegression().fit(x[:2000], y[:2000])
    assert model.score(x[2000:], y[2000:]) > 0.9 > 0.75 > linear.score(x[2000:], y[2000:])
    assert model.gate_proba(x).mean(0).max() < 0.5
    assert model.expert_losses(x, y).mean(0).min() > 0.2  # so none could do it alone


@pytest.mark.parametrize("gate", ["softmax", "top_k"])
def test_the_answer_is_the_likeliest_class_of_the_mean(gate):
    x, y = load_iris(return_X_y=True)
    model = moe(gate=gate, scale="none", robust_features=False, **QUICK).fit(x, y)
    rows = np.c_[x.astype(np.float32), np.ones(len(x))]
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    by_expert = softmax(1.2 * np.einsum("rd,ikd->rik", unit, model.expert_weights_), axis=-1)
    mean = np.einsum("ri,rik->rk", model.gate_proba(x), by_expert)
    assert model.predict_proba(x) == pytest.approx(mean, abs=1e-9)
    assert (model.answer_proba(x) == np.eye(3)[mean.argmax(1)]).all()
    assert (model.predict_sampled(x) == mean.argmax(1)).all()
    assert model.probit_loss(x, y) == pytest.approx(1 - model.score(x, y))


def test_switch_answers_by_one_expert_and_doubts_by_its_share():
    model = moe(gate="switch", **QUICK).fit(X, Y)
    weights, right = model.gate_proba(X), 1 - model.expert_losses(X, np.ones_like(Y))
    assert set(weights.ravel()) == {0, 1}
    alone = (weights * right).sum(1)
    assert (model.predict(X) == (alone > 0.5)).all()
    share = (model.predict_proba(X)[:, 1] - 0.5) / (alone - 0.5)
    assert 1 / 4 <= share.min() < 0.9 and share.max() <= 1 + 1e-9
    assert set(model.gate_proba(X).ravel()) == {0, 1}


@pytest.mark.parametrize("preset", ["paper", "tuned", "moe"])
def test_the_mixing_changes_the_answers_and_not_the_training(preset):
    given = {"preset": preset, "epochs": 3, "experts": 3, "hidden": 8, "dropout": 0}
    epsilon = None if preset == "moe" else 2
    drawn, averaged = (
        LDPMixtureClassifier(epsilon, mixing=mixing, **given).fit(X, Y)
        for mixing in ("draw", "average")
    )
    assert np.array_equal(drawn.gate_proba(X), averaged.gate_proba(X))
    assert (averaged.answer_proba(X) == np.eye(2)[drawn.answer_proba(X).argmax(1)]).all()
    assert averaged.predict_proba(X) == pytest.approx(drawn.answer_proba(X))


@pytest.mark.parametrize("gate", ["response", "ranked", "top_k", "switch"])
@pytest.mark.parametrize("preset", ["tuned", "moe"])
def test_an_average_predicts_by_the_model_that_is_certified(preset, gate):
    x, y, _ = four_regions(0, 600)
    given = QUICK | {"preset": preset, "gate": gate, "mixing": "average", "sharpen": 30}
    model = LDPMixtureClassifier(None if gate in ("top_k", "switch") else 0.5, **given).fit(
        x[:200], y[:200]
    )
    assert (model.predict(x) == model.predict_sampled(x)).all()
    assert (model.predict(x) == model.predict_proba(x).argmax(1)).all()
    bound = model.certificate(x[200:], y[200:])["bound_holdout"]
    assert bound > 1 - model.score(x[200:], y[200:])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"gate": "box", "epsilon": 2}, "ε limits little"),
        ({"gate": {"_target_": "top_k", "k": np.int64(1)}}, "only a penalty can train the gate"),
        ({"gate": "switch", "objective": routing.likelihood}, "sum to less than 1"),
    ],
)
def test_a_setting_that_does_less_than_it_seems_to_is_warned_of(changes, words):
    with pytest.warns(UserWarning, match=words):
        moe(**QUICK | changes).fit(X, Y)


@pytest.mark.parametrize("changes", [{"z_loss": 0.1}, {"gate_scale": 30}])
def test_a_setting_for_scores_that_a_gate_does_not_use_is_refused(changes):
    moe(gate=routing.BestK, **QUICK | changes).fit(X, Y)
    with pytest.raises(ValueError, match="layer3, which the gate OwnKeys does not use"):
        moe(gate=routing.OwnKeys, **QUICK | changes).fit(X, Y)


@pytest.mark.parametrize("gate", ["frobenius", "box", "response", "ranked"])
@pytest.mark.parametrize("mixing", ["draw", "average"])
def test_it_takes_the_ldp_gates_and_has_the_papers_bounds_only_under_draw(gate, mixing):
    model = moe(1, gate=gate, mixing=mixing, expert="linear", **QUICK).fit(X, Y)
    weights = model.gate_proba(X)
    assert 0 < np.log(weights.max(0) / weights.min(0)).max() <= 1 + 1e-9
    found = {name for name in model.certificate() if name.startswith("bound_")}
    assert found == (OF_TRAINING_ROWS if mixing == "draw" else set())


@pytest.mark.parametrize("gate", ["softmax", {"_target_": "top_k", "k": 3, "noise": 1}, "switch"])
def test_a_saved_one_loads_with_its_routing_and_its_mixing(gate, tmp_path):
    model = moe(gate=gate, z_loss=0.001, **QUICK).fit(X, Y)
    model.save(tmp_path)
    loaded = LDPMixtureClassifier.load(tmp_path)
    assert (loaded.preset, loaded.mixing, loaded.z_loss) == ("moe", "average", 0.001)
    for other in (loaded, clone(loaded).fit(X, Y)):
        assert np.array_equal(other.predict_proba(X), model.predict_proba(X))
        assert np.array_equal(other.answer_proba(X), model.answer_proba(X))


def test_the_balance_evens_the_load_and_the_entropy_flattens_the_gate():
    def weights(**penalties):
        given = QUICK | {"epochs": 60, "balance": 0} | penalties
        return moe(**given).fit(X, Y).gate_proba(X)

    assert weights(balance=0.05).mean(0).min() > 0.2 > weights().mean(0).min()
    assert weights(entropy=1).max(1).mean() < 0.4 < weights().max(1).mean()
