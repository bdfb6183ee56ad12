"""The convolutional gate, and shifts."""

import numpy as np
import pytest
import torch
from scipy import ndimage, sparse
from sklearn.datasets import load_digits

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError
from moebench.data.preprocessing import Preprocessor
from moebench.engines.base import Job
from moebench.engines.loop import Watcher, train
from moebench.engines.torch.engine import StackedEngine
from moebench.model.pixels import shifted_columns
from moebench.settings.train import TrainSettings
from tests.model.building import new_mixture

X, Y = load_digits(return_X_y=True)
NARROW = {"_target_": "conv", "channels": 4}
SMALL = {"preset": "conv", "image": (8, 8), "network": NARROW, "experts": 4, "hidden": 16}


def fitted(epsilon, **settings):
    return LDPMixtureClassifier(epsilon, **SMALL | {"epochs": 2} | settings).fit(X[:300], Y[:300])


@pytest.mark.parametrize("epsilon", [0, 0.5, 5])
@pytest.mark.parametrize("gate", ["frobenius", "box", "response"])
def test_the_gate_is_ldp_on_any_input(gate, epsilon):
    model, random = fitted(epsilon, gate=gate), np.random.default_rng(0)
    sizes = 10.0 ** random.integers(-3, 7, (500, 1))
    logs = np.log(model.gate_proba(np.r_[X, 0 * X[:1], sizes * random.normal(size=(500, 64))]))
    observed = np.ptp(logs, axis=0).max()
    assert epsilon / 100 <= observed <= epsilon + 1e-9


@pytest.mark.parametrize("epsilon", [2, np.inf])
def test_a_rows_answer_does_not_depend_on_its_batch(epsilon):
    model, random = fitted(epsilon), np.random.default_rng(0)
    together = model.predict_proba(X[:200])
    for size in (1, 2, 7, 150):
        some = random.choice(200, size)
        company = 1000 * random.normal(size=(size - 1, 64))
        alone = model.predict_proba(np.r_[X[some], company])[:size]
        assert alone == pytest.approx(together[some], abs=1e-4)


@pytest.mark.heavy
def test_it_learns_digits_and_is_saved_whole(tmp_path):
    settings = SMALL | {"epochs": 15, "batch_size": 32, "shift": 1, "hidden": 64, "experts": 8}
    model = LDPMixtureClassifier(np.inf, **settings).fit(X[::2], Y[::2])
    assert model.score(X[1::2], Y[1::2]) > 0.8
    model.save(tmp_path)
    loaded = LDPMixtureClassifier.load(tmp_path)
    assert (loaded.image, loaded.shift, loaded.preset) == ((8, 8), 1, "conv")
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()


def test_a_few_steps_leave_true_batch_statistics():
    order = np.random.default_rng(0).permutation(len(Y))
    model = LDPMixtureClassifier(None, preset="conv", image=(8, 8), epochs=8)
    assert model.fit(X[order[:128]], Y[order[:128]]).score(X[order[-300:]], Y[order[-300:]]) > 0.7


def test_all_pixels_are_scaled_alike():
    for rows in (X, sparse.csr_array(X)):
        scaled = Preprocessor.for_table(rows, image=(8, 8)).fit(rows).transform(rows)
        assert (sparse.csr_array(scaled).toarray() == X / 16).all()


def test_the_split_bounds_rows_never_reach_the_batch_statistics():
    first = fitted(np.inf, preset="certified")
    x, bounded = X[:300].copy(), first.bound_rows_
    x[bounded] = 16 - x[bounded]
    second = LDPMixtureClassifier(**first.get_params(deep=False)).fit(x, Y[:300])
    assert (first.gate_proba(X) == second.gate_proba(X)).all()
    assert first.certificate()["bounds_strict"] and "bound_split" in first.certificate()


@pytest.mark.parametrize(
    ("image", "axes"), [((5, 7), (0, 1)), ((3, 5, 7), (1, 2)), ((5, 7, 3), (0, 1))]
)
def test_shifts_are_scipys(image, axes):
    picture = np.random.default_rng(0).random(image)
    row, found, expected = np.append(picture, 1), set(), set()
    for columns in shifted_columns(image, len(row), 2):
        moved = np.zeros(len(row))
        moved[columns[columns >= 0]] = row[columns >= 0]
        found.add(tuple(moved))
    for move in np.ndindex(5, 5):
        by = np.zeros(len(image))
        by[list(axes)] = np.subtract(move, 2)
        expected.add((*ndimage.shift(picture, by, order=0).ravel(), 1))
    assert found == expected


def test_training_sees_each_shift_about_as_often():
    dots = np.zeros((900, 25), np.float32)
    dots[:, 12] = 1
    model = new_mixture("box", 25, 2, 2, 1.0, 0, image=(5, 5))
    job = Job(model, sparse.csr_array(dots), np.arange(900) % 2, 0)
    engine = StackedEngine([job], TrainSettings(batch_size=900, shift=1), "cpu")
    with engine.step.on_trial():
        seen = engine.step.batches.next(900)["x"].sum((0, 1)).reshape(5, 5).numpy()
    assert seen[1:4, 1:4].sum() == 900 and seen[1:4, 1:4] == pytest.approx(100, abs=35)


def test_a_long_epoch_reports_progress_and_can_be_interrupted():
    job = Job(
        new_mixture("box", 64, 2, 4, 1.0, 0, 10, (8, 8), network=NARROW),
        sparse.csr_array(np.float32(X)),
        Y,
        0,
    )
    steps = []

    def interrupt_at_half(share):
        steps.append(share)
        if sum(steps) > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        watcher = Watcher(on_progress=interrupt_at_half)
        train([job], TrainSettings(epochs=1, batch_size=16), StackedEngine, "cpu", watcher)
    assert len(steps) > 2 and sum(steps) < 0.7


def test_pauses_change_no_bit():
    def trained(watcher):
        model = new_mixture("box", 64, 2, 4, 1.0, 0, 10, (8, 8), network=NARROW)
        job = Job(model, sparse.csr_array(np.float32(X[:65])), Y[:65], 0)
        train([job], TrainSettings(epochs=3, batch_size=16, shift=1), StackedEngine, "cpu", watcher)
        return model.state_dict().values()

    assert all(map(torch.equal, trained(Watcher()), trained(Watcher(checkpoints={1, 2}))))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image": None}, "needs images"),
        ({"image": None, "network": "mlp", "shift": 1}, "shift needs images"),
        ({"image": (8, 9)}, "needs 72 numeric columns"),
        ({"image": (64,)}, r"must be \[height,width\]"),
        ({"network": NARROW | {"channels": 10**5}}, "model.network.channels"),
        ({"shift": 4}, "under half"),
        ({"batch_size": 1}, "at least 2"),
    ],
)
def test_what_cannot_be_an_image_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        fitted(2, **settings)
