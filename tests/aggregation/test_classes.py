"""More than two classes, and a bound that is an interval: from Python and from a file."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.dummy import DummyRegressor

from moebench import QAggregationRegressor, q_aggregate
from moebench.cli.aggregate import main
from moebench.core.errors import UserError
from tests.aggregation.problems import cvxpy_solution, dictionary

_random = np.random.default_rng(0)
CODES = _random.integers(0, 3, 120)
VECTORS = softmax(1.5 * np.eye(3)[CODES][:, None] + 1.5 * _random.normal(size=(120, 3, 3)), axis=-1)
WORDS = ["big_cat", "cat", "dog"]
MODELS = ["forest", "forest_deep", "net"]


def solved(vectors=VECTORS, codes=CODES):
    flat = vectors.transpose(2, 0, 1).reshape(-1, vectors.shape[1])
    truth = np.eye(vectors.shape[2])[codes].T.ravel()
    _, weights = cvxpy_solution(flat, truth, "squared", 0.5, np.ones(vectors.shape[1]), 0)
    assert np.sort(weights)[-2] > 0.05
    return pytest.approx(weights, abs=1e-4)


def table(labels=WORDS, codes=CODES, joint="_"):
    columns = [f"{model}{joint}{label}" for model in MODELS for label in labels]
    return pd.DataFrame(VECTORS.reshape(120, -1), columns=columns).assign(y=np.array(labels)[codes])


@pytest.fixture
def run(tmp_path):
    def run(frame, *options):
        frame.to_csv(tmp_path / "p.csv", index=False)
        main([str(tmp_path / "p.csv"), "--target", "y", "--out", str(tmp_path / "out"), *options])
        return pd.read_csv(tmp_path / "out/weights.csv").set_index("model").weight

    return run


def test_vectors_get_cvxpys_weights_and_no_margin():
    result = q_aggregate(VECTORS, np.array(WORDS)[CODES])
    assert result.weights == solved()
    assert (result.rows, result.guaranteed, result.margin()) == (120, False, None)
    assert result.predict(VECTORS) == pytest.approx(np.einsum("nmk,m->nk", VECTORS, result.weights))


def test_models_and_classes_go_by_name():
    frames = {m: pd.DataFrame(VECTORS[:, at], columns=WORDS) for at, m in enumerate(MODELS)}
    shuffled = {name: frames[name][WORDS[::-1]] for name in MODELS[::-1]}
    result = q_aggregate(frames | {"net": shuffled["net"]}, np.array(WORDS)[CODES])
    assert result.weights == solved()
    assert result.predict(shuffled) == pytest.approx(result.predict(VECTORS))


def test_a_class_that_y_lacks_is_never_guessed():
    with pytest.raises(UserError, match="list them all in classes"):
        q_aggregate(VECTORS, CODES.clip(1))
    assert q_aggregate(VECTORS, CODES.clip(1), classes=[0, 1, 2]).weights == solved(
        codes=CODES.clip(1)
    )


def test_vectors_of_two_classes_keep_the_guarantee():
    chances, y = VECTORS[:, :, 1], CODES == 1
    result = q_aggregate(np.stack([1 - chances, chances], -1), y)
    assert result.weights == solved(np.stack([1 - chances, chances], -1), y.astype(int))
    assert result.expected_margin == pytest.approx(320 * math.log(3) / 120)


@pytest.mark.parametrize(
    ("vectors", "options", "cause"),
    [
        (VECTORS.swapaxes(1, 2), {}, "sum to 1"),
        (VECTORS, {"loss": "logistic"}, "only squared"),
        (VECTORS, {"classes": [1, 2, 3]}, "label 0 is not"),
        (VECTORS[:, :, 0], {"probabilities": True}, "rows × models × classes"),
        (VECTORS, {"bound": (0, 1)}, "for a regression"),
        (VECTORS[:, :, 0], {"bound": (2, 1)}, "low < high"),
    ],
)
def test_mistakes_are_named(vectors, options, cause):
    with pytest.raises(UserError, match=cause):
        q_aggregate(vectors, CODES, **options)


@pytest.mark.parametrize(("labels", "joint"), [(WORDS, "_"), ([0, 1, 2], "."), ([-1, 0, 1], "_")])
def test_a_file_has_a_column_for_each_model_and_class(run, capsys, labels, joint):
    frame = table(labels, joint=joint)
    weights = run(frame[np.random.default_rng(0).permutation(frame.columns)])
    assert weights[MODELS].to_numpy() == solved()
    assert "No guarantee: Theorem A covers real-valued" in capsys.readouterr().out


def test_a_file_may_lack_a_class_or_have_predicted_labels(run):
    assert run(table(codes=CODES.clip(0, 1))).to_numpy() == solved(codes=CODES.clip(0, 1))
    votes = np.where(np.arange(120) % 3, CODES, 0)
    with_votes = np.concatenate([VECTORS, np.eye(3)[votes][:, None]], axis=1)
    assert run(table().assign(tree=np.array(WORDS)[votes])).to_numpy() == solved(with_votes)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (table().drop(columns="net_dog"), [], "'net' has no column for the class 'dog'"),
        (table().assign(net_dog=0.9), [], "row 2 of .*'net' has"),
        (table().assign(id=np.arange(120)), [], "'id' holds '0'"),
        (100 * table([0, 1, 2]).iloc[:, :-1].assign(y=CODES / 100), [], "do not sum to 1"),
        (table(), ["--loss", "logistic"], "for two classes"),
        (table(), ["--positive", "cat"], "for two classes"),
        (table(), ["--bound", "[0,x]"], "--bound takes"),
    ],
)
def test_mistakes_in_a_file_are_named(run, frame, options, cause):
    with pytest.raises(UserError, match=cause):
        run(frame, *options)


def test_an_interval_is_as_good_as_a_centred_bound_of_its_width(run, capsys):
    f, y = (115 + 15 * each for each in dictionary(100, 4))
    result = q_aggregate(f, y, bound=(100, 130), prior=[4, 3, 3, 3], beta=100)
    prior = np.array([4, 3, 3, 3]) / 13
    _, weights = cvxpy_solution(f - 115, y - 115, "squared", 0.5, prior, 100)
    assert result.weights == pytest.approx(weights, abs=1e-4)
    margin = 320 * 15**2 * math.log(4) / 100
    assert q_aggregate(f, y, bound=(100, 130)).expected_margin == pytest.approx(margin)
    for narrow in [(100.1, 130), (100, 129.9), 15]:
        assert not q_aggregate(f, y, bound=narrow).guaranteed
    run(pd.DataFrame(f, columns=list("abcd")).assign(y=y), "--bound", "[100,130]")
    assert f"{math.ceil(10 * margin) / 10} in expectation" in capsys.readouterr().out


def test_the_regressor_clips_its_members_to_an_interval():
    member, X = DummyRegressor(strategy="constant", constant=-5), np.arange(20.0)[:, None]
    model = QAggregationRegressor([member], bound=(0, 30), random_state=0).fit(X, X[:, 0])
    assert (model.predict(X[:1]), model.result_.bound, model.result_.guaranteed) == (0, 15, True)
