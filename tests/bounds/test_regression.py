"""A regression's certificates: the loss that they bound, their coverage and their strictness."""

import numpy as np
import pandas as pd
import pytest

from moebench import Gate, LDPMixtureRegressor, bounds
from moebench.core.errors import UserError
from tests.bounds.test_coverage import DELTA, covers

TINY = {"experts": 3, "hidden": 8, "networks": 1, "epochs": 3}


class HeavyTails:
    """Uniform on finitely many rows, so that a true risk is a sum. The noise has no variance."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.x = rng.normal(size=(20_000, 2))
        self.y = 500 + 40 * np.abs(self.x[:, 0]) + 5 * rng.standard_t(1.5, len(self.x))

    def draw(self, rng, rows):
        chosen = rng.integers(len(self.y), size=rows)
        return self.x[chosen], self.y[chosen]


WORLD = HeavyTails()
X, Y = WORLD.x[:300], WORLD.y[:300]


def clipped_losses(model, x, y, low, high):
    """Of each row, from each expert's own answer."""
    if (model.mixing or ("average" if model.preset == "moe" else "draw")) == "average":
        return np.square(model.predict(x).clip(low, high) - y.clip(low, high))
    means = np.sqrt(model.expert_losses(x, np.full(len(x), -1e4))) - 1e4
    gate, errors = model.gate_proba(x), means.clip(low, high) - y.clip(low, high)[:, None]
    return np.average(errors**2, axis=1, weights=gate)


class LeakyGate(Gate):
    def ldp_log_probabilities(self, u):
        return (self.epsilon / 4 * self.layer3(u).tanh()).log_softmax(-1) + 5e-5


MODELS = {
    "average": {},
    "draw": {"mixing": "draw", "networks": 2},
    "switch": {"mixing": "draw", "gate": "switch"},
    "ranked": {"preset": "tuned", "epsilon": 2},
    "users": {"mixing": "draw", "gate": LeakyGate, "epsilon": 1},
}


@pytest.mark.parametrize("name", MODELS)
def test_the_bound_is_on_each_answer_clipped(name):
    model = LDPMixtureRegressor(target_range=(510, 540), **TINY | MODELS[name]).fit(X, Y)
    x, y = 3 * WORLD.x[300:700], WORLD.y[300:700]
    losses = clipped_losses(model, x, y, 510, 540) / 30**2
    expected = bounds.betting_bound(losses.mean(), variance=losses.var(), rows=400, delta=DELTA)
    assert model.certificate(x, y)["bound_holdout"] == pytest.approx(30 * expected**0.5, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "fits", "tests"),
    [("draw", 1, 15), *(pytest.param(name, 8, 15, marks=pytest.mark.heavy) for name in MODELS)],
)
@pytest.mark.parametrize("target_range", [None, (510, 560)])
def test_coverage(name, fits, tests, target_range):
    rng, ratios = np.random.default_rng(1), []
    for _ in range(fits):
        x, y = WORLD.draw(rng, 100)
        settings = TINY | MODELS[name] | {"target_range": target_range, "repeats": "coincide"}
        model = LDPMixtureRegressor(**settings).fit(x, y)
        low, high = target_range or (y.min(), y.max())
        assert ((low > WORLD.y) | (high < WORLD.y)).sum() > 10
        risk = np.sqrt(clipped_losses(model, WORLD.x, WORLD.y, low, high).mean())
        for _ in range(tests):
            found = model.certificate(*WORLD.draw(rng, 500))
            assert (found["range_low"], found["range_high"]) == (low, high)
            ratios.append(found["bound_holdout"] / risk)
    assert covers(np.array(ratios) - 1) and np.median(ratios) < 2


def test_a_range_must_hold_some_target():
    with pytest.raises(UserError, match="holds none of the fitted targets"):
        LDPMixtureRegressor(target_range=(0, 1), **TINY).fit(X, Y)


def test_the_estimators_bound_is_strict_on_new_rows_alone():
    model = LDPMixtureRegressor(**TINY).fit(X, Y)
    x, y = WORLD.x[300:400], WORLD.y[300:400]
    assert model.certificate(x, y)["bounds_strict"]
    assert not model.certificate(X, Y)["bounds_strict"]
    assert not model.certificate(np.tile(x, (2, 1)), np.tile(y, 2))["bounds_strict"]


LINE = "dataset=file dataset.path=t.csv dataset.target=y runs=1 train.epochs=2 val_size=0.3"
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})


def test_held_out_rows_move_neither_the_range_nor_the_model(moebench):
    def run(table, out):
        table.to_csv("t.csv", index=False)
        outcome = moebench(f"{LINE} model=linear save_predictions=true", out=out)
        return outcome.csv().iloc[0], pd.read_csv(next(outcome.out.glob("predictions/*")))

    first, rows = run(TABLE, "first")
    is_fitted = (rows.part == "train").to_numpy()
    second, others = run(TABLE.assign(y=np.where(is_fitted, Y, 1000 * Y)), "second")
    assert rows.prediction.equals(others.prediction) and second.rows_independent
    low, high = Y[is_fitted].min(), Y[is_fitted].max()
    assert [second.range_low, second.range_high] == pytest.approx([low, high])
    for part, column in {"val": "bound_validation", "test": "bound_holdout"}.items():
        some = rows[rows.part == part]
        losses = np.square(some.prediction.clip(low, high) - some.label.clip(low, high))
        losses = losses.to_numpy() / (high - low) ** 2
        bound = bounds.betting_bound(
            losses.mean(), variance=losses.var(), rows=len(some), delta=DELTA
        )
        assert first[column] == pytest.approx((high - low) * bound**0.5, rel=1e-5)


def test_a_wide_range_costs_the_clipped_loss_no_digits(moebench):
    TABLE.to_csv("t.csv", index=False)
    run = moebench(f"{LINE} model=moe model.mixing=draw dataset.range=[-1e12,1e12]").csv().iloc[0]
    assert run.test_clipped_loss == pytest.approx(run.test_loss, rel=1e-5)


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (pd.concat([TABLE, TABLE[:30]]), ""),
        (pd.concat([TABLE, TABLE[:30]]), "dataset.repeats=ignore"),
        (TABLE.assign(site=np.arange(300) % 50), "dataset.group=site"),
    ],
)
def test_related_rows_leave_no_bound_strict(moebench, table, keys):
    table.to_csv("t.csv", index=False)
    run = moebench(f"{LINE} model=linear {keys}").csv().iloc[0]
    assert not run.rows_independent and not run.bounds_strict
