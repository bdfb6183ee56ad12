import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from moebench import LDPMixtureClassifier, LDPMixtureRegressor

SMALL = {"epochs": 3, "experts": 3, "hidden": 4, "dropout": 0.0, "gate_scale": 1.0}


def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": 1e4 * random.lognormal(size=90),
            "town": random.choice(["Ely", "Rye", None], 90),
            "age": np.where(random.random(90) < 0.2, np.nan, random.normal(40, 9, 90)),
            "year": 2020.0,
            "land": "UK",
        }
    )
    return X, 500 + X.income.to_numpy() / 100 + 80 * (X.town == "Ely").to_numpy()


def as_documented(X, coefficients):
    """The columns that the coefficients multiply, from the docs' words alone."""
    columns = X[["income", "age", "year"]].fillna(X.age.median())
    for name, (low, high) in coefficients.attrs["linear_range"].items():
        offset, reach = columns[name] - (low + high) / 2, (high - low) / 2
        tail = np.sign(offset) * reach * (1 + np.log(np.maximum(abs(offset), reach) / reach))
        columns[name] = (low + high) / 2 + offset.where(abs(offset) <= reach, tail)
    columns["age is missing"], columns["town is missing"] = X.age.isna(), X.town.isna()
    columns["town=Ely"], columns["town=Rye"] = X.town == "Ely", X.town == "Rye"
    columns["land=UK"] = columns["(intercept)"] = 1
    return columns[coefficients.columns].to_numpy(float)


def seen(model, X):
    return torch.from_numpy(model._rows(X).toarray())


@pytest.mark.parametrize(("robust", "scale"), [(True, "auto"), (False, "auto"), (False, "maxabs")])
def test_a_regressions_coefficients_give_its_experts_means(robust, scale):
    X, y = table()
    model = LDPMixtureRegressor(**SMALL, networks=2, robust_features=robust, scale=scale).fit(X, y)
    coefficients = model.expert_coefficients()
    means = y.mean() + y.std() * model.experts_.means(seen(model, X)).detach().numpy()
    np.testing.assert_allclose(as_documented(X, coefficients) @ coefficients.T, means, rtol=1e-5)
    assert list(coefficients.columns) == [*model.get_feature_names_out(), "(intercept)"]
    assert not coefficients[["year", "land=UK"]].any(axis=None)
    if robust:
        assert X.income.max() > coefficients.attrs["linear_range"]["income"][1]


@pytest.mark.parametrize("classes", [["b", "a"], ["c", "a", "b"]])
def test_a_classifiers_coefficients_give_its_experts_scores_in_any_order_of_classes(classes):
    X, y = table()
    model = LDPMixtureClassifier(None, preset="moe", **SMALL).fit(X, pd.qcut(y, len(classes)).codes)
    model = type(model)._of(model._predictor, np.array(classes))
    coefficients, x = model.expert_coefficients(), seen(model, X)
    scores = as_documented(X, coefficients) @ coefficients.T
    margins = (
        model.experts_.margins(x).detach() * x.norm(dim=1).reshape(-1, *[1] * (len(classes) - 1))
    ).numpy()
    if len(classes) == 2:  # a margin is for "a", and a score for the second of `classes_`
        np.testing.assert_allclose(scores, -margins, atol=1e-4)
    else:
        np.testing.assert_allclose(
            scores.xs("c", axis=1, level="class"), margins[..., 0], atol=1e-4
        )
    assert list(model.get_feature_names_out()) == list(coefficients.columns)
    assert len(coefficients.columns) == model.expert_weights_.shape[-1]


def test_sparse_rows_are_named_by_position_and_other_experts_have_no_coefficients():
    X = sparse.random_array((60, 3), density=0.5, rng=0).toarray() * [1, 100, 0] + [0, 0, 7]
    y, rows = X[:, 0] - X[:, 1], sparse.csr_array(X)
    model = LDPMixtureRegressor(**SMALL, networks=1).fit(rows, y)
    means = np.column_stack([X, np.ones(60)]) @ model.expert_coefficients().to_numpy().T
    np.testing.assert_allclose((model.gate_proba(rows) * means).sum(1), model.predict(rows), 1e-5)
    assert list(model.get_feature_names_out()) == ["x0", "x1", "x2"]
    assert list(model.get_feature_names_out(["a", "b", "c"])) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="must name the 3 columns"):
        model.get_feature_names_out(["a"])
    with pytest.raises(ValueError, match="these are mlp"):
        model.set_params(expert="mlp", epochs=1).fit(X, y).expert_coefficients()
