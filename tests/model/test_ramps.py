import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier

from moebench.evaluation.blocks import input_of
from moebench.model.ramps import Ramps
from tests.model.building import new_mixture

RANDOM = np.random.default_rng(0)


def placed(x, count=192):
    ramps = Ramps(count)
    ramps.place(csr_array(np.asarray(x, np.float32)))
    return ramps


def test_the_ramps_of_a_feature_add_up_to_its_distribution_function():
    x = RANDOM.lognormal(size=(4000, 1)).astype(np.float32)
    rises = placed(x)(torch.from_numpy(x))[:, :24].sum(1) / 48 + 0.5
    assert rises.numpy() == pytest.approx(x[:, 0].argsort().argsort() / 4000, abs=0.02)


def test_only_features_of_more_than_two_values_get_any():
    values = [(7,), (0, 1), (-2, 3), (-1, 0, 1), (0, 1, 2), (1, 2, 3)]
    ramps = placed(np.stack([RANDOM.choice(each, 100) for each in values], axis=1))
    assert ramps.columns[ramps.slopes > 0].tolist() == [3, 3, 4, 4, 5, 5]


def test_a_feature_that_is_mostly_zero_still_gets_nearly_all_of_its_ramps():
    x = RANDOM.random((5000, 1)) * (RANDOM.random((5000, 1)) < 0.05)
    assert placed(x).slopes.count_nonzero() >= 22


@pytest.mark.parametrize(("features", "each"), [(8, 24), (50, 3), (96, 2), (97, 0)])
def test_they_are_shared_out_evenly_or_not_at_all(features, each):
    ramps = placed(RANDOM.normal(size=(300, features)))
    assert set(np.bincount(ramps.columns[ramps.slopes > 0], minlength=features)) == {each}


@pytest.mark.parametrize("size", [1e-44, 1e-30, 1e30])
def test_values_at_the_ends_of_float32_give_finite_ramps(size):
    x = (RANDOM.normal(size=(50, 2)) * size).astype(np.float32)
    assert placed(x)(torch.from_numpy(x)).isfinite().all()


def test_sparse_and_dense_rows_get_the_same_gate():
    x = RANDOM.normal(size=(200, 60)) * (RANDOM.random((200, 60)) < 0.03)
    rows = csr_array(x.astype(np.float32))
    model = new_mixture("response", 60, 3, 8, 2.0, 0, network="tabular").adapt_to(
        rows, np.zeros(rows.shape[0], int)
    )
    model.tabular.ramp_weight.detach().normal_(generator=torch.Generator().manual_seed(0))
    sparse = input_of(model, rows, torch.float32)
    assert sparse.is_sparse and model.tabular.ramps.slopes.any()
    torch.testing.assert_close(model.gate(sparse), model.gate(sparse.to_dense()))


@pytest.mark.parametrize("classes", [2, 5])
def test_given_labels_they_meet_where_a_tree_would_cut(classes):
    random = np.random.default_rng(classes)
    x = random.lognormal(size=(400, 1)).astype(np.float32)
    y = (np.floor(2 * x[:, 0]) + (random.random(400) < 0.2)).astype(np.int64) % classes
    ramps = Ramps(8)
    ramps.place(csr_array(x), y)
    limits = {"max_leaf_nodes": 8, "min_samples_leaf": 10}
    tree = DecisionTreeClassifier(criterion="entropy", **limits).fit(x, y).tree_
    ends = (ramps.centres + 1 / ramps.slopes)[:-1].numpy()
    assert ends == pytest.approx(np.sort(tree.threshold[tree.feature >= 0]), rel=1e-5)
