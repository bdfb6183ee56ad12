"""Rows that repeat: a bound is called strict only where it holds, on both faces of the product."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy import sparse

from moebench import LDPMixtureClassifier, bounds
from moebench.core.errors import UserError
from moebench.settings.presets import CONF
from tests.bounds.test_coverage import covers
from tests.data.samples import as_csv, load_text, said

CERTIFIED = {"epsilon": None, "preset": "certified", "hidden": 16, "dropout": 0, "epochs": 60}
LINE = "dataset=file dataset.path=a.csv model=certified epsilon=inf runs=1 train.epochs=3"


class IdleCustomers:
    """Independent rows. Three in ten are all zero, with a coin for a label."""

    word, wrong_word = "coincide", "copies"

    def draw(self, rng, rows=1500):
        x = rng.normal(size=(rows, 3)) * (rng.random((rows, 1)) > 0.3)
        return pd.DataFrame(x), np.where(x.any(1), x[:, 0] > 0, rng.random(rows) < 0.5)

    def true_risk(self, model):
        return model.probit_loss(*self.draw(np.random.default_rng(1), 100_000))


class Copies:
    """Forty patients with coins for labels, copied fifteen times."""

    word, wrong_word = "copies", "coincide"

    def draw(self, rng):
        x, y = self.records(rng), rng.random(40) < 0.5
        order = rng.permutation(np.arange(600) % 40)
        return x.iloc[order].reset_index(drop=True), y[order]

    def records(self, rng):
        return pd.DataFrame(rng.normal(size=(40, 40))).add_prefix("x")

    def true_risk(self, model):
        return 0.5


class CategoricalCopies(Copies):
    """So few categories that chance alone would make some rows agree."""

    def records(self, rng):
        return pd.DataFrame(rng.choice([*"abcdefgh"], size=(40, 4))).add_prefix("x")


WORLDS = [IdleCustomers, Copies, CategoricalCopies]


def certificates(world, word, runs):
    """Whether each run's bound is called strict, and its margin over the true risk."""
    strict, margins = [], []
    for seed in range(runs):
        model = LDPMixtureClassifier(**CERTIFIED, repeats=word, random_state=seed)
        certificate = model.fit(*world.draw(np.random.default_rng(seed))).certificate()
        strict.append(certificate["bounds_strict"])
        margins.append(certificate["bound_split"] - world.true_risk(model))
    return strict, np.array(margins)


@pytest.mark.parametrize("runs", [6, pytest.param(60, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("world", WORLDS)
def test_only_the_right_word_gives_a_bound_that_covers(world, runs):
    strict, margins = certificates(world(), world.word, runs)
    assert all(strict) and covers(margins)
    assert not covers(certificates(world(), world.wrong_word, runs)[1])
    assert not any(certificates(world(), "unknown", 2)[0])


@pytest.mark.parametrize("world", WORLDS)
def test_the_command_line_waits_for_the_users_word_and_says_so(moebench, world):
    x, y = world().draw(np.random.default_rng(0))
    x.rename(columns=str).add_prefix("c").assign(y=y).to_csv("a.csv", index=False)
    for words in ("", "dataset.repeats=ignore"):
        outcome = moebench(f"{LINE} {words} save_models=true")
        if world is IdleCustomers and not words:  # three rows in ten are one input
            assert outcome.status == 2 and "dataset.repeats=coincide" in outcome.stderr
            continue
        (run,) = outcome.csv().itertuples()
        assert not run.bounds_strict and not run.rows_independent
        assert (words or "dataset.repeats=copies") in run.not_strict_because
        assert f"† Not strict: {run.not_strict_because}" in " ".join(outcome.stdout.split())
        assert "Not strict: " in (outcome.out / "bounds.tex").read_text()
        saved = LDPMixtureClassifier.load(outcome.out / "models" / run.run_id).certificate()
        assert (saved["bounds_strict"], saved["not_strict_because"]) == (
            False,
            run.not_strict_because,
        )

    outcome = moebench(LINE, f"dataset.repeats={world.word}")
    (run,) = outcome.csv().itertuples()
    assert run.bounds_strict and pd.isna(run.not_strict_because) and "†" not in outcome.stdout
    assert run.n_train + run.n_test == (len(y) if world.word == "coincide" else 40)


def test_a_fitted_scaler_is_named_as_the_reason(moebench):
    outcome = moebench("runs=1 train.epochs=1")
    assert outcome.csv().rows_independent.all()
    assert "The scaling" in outcome.csv().not_strict_because[0] and "The scaling" in outcome.stdout


def table(rows=200):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(rows, 3)).round(4), columns=[*"abc"]).assign(
        y=rng.integers(2, size=rows)
    )


@pytest.mark.parametrize("label", [0, 1])
def test_a_single_repeat_is_a_doubt_whatever_its_label(tmp_path, label):
    assert not load_text(tmp_path, as_csv(table(2000))).caveats
    assert load_text(tmp_path, as_csv(pd.concat([table(2000), table(1).assign(y=label)]))).caveats


NUMBERS = np.random.default_rng(1).permutation(10**6)[:400]
IDENTIFIERS = {
    "a count": ("n", np.arange(400) + 17, True),
    "a count with gaps": ("n", np.where(np.arange(400) % 50, np.arange(400), np.nan), True),
    "named numbers": ("patient_id", NUMBERS, True),
    "words": ("who", [f"p{number}" for number in NUMBERS], True),
    "scattered numbers": ("tag", NUMBERS, False),
    "rising times": ("at", np.cumsum(NUMBERS / 7), False),
    "times by name": ("timestamp", NUMBERS / 7, True),
    "named fractions": ("sample id", NUMBERS / 7, True),
}


@pytest.mark.parametrize(("name", "values", "is_sure"), IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_no_identifier_hides_copies(tmp_path, name, values, is_sure):
    twice = pd.concat([table(), table()], ignore_index=True)
    twice.insert(1, name, values)
    text = as_csv(twice)
    doubted = load_text(tmp_path, text)
    assert doubted.caveats and said(doubted.warnings, "200 of 400") and said(doubted.warnings, name)
    assert (doubted.groups == np.arange(400) % 200).all()
    model = LDPMixtureClassifier(preset="certified", epochs=0)
    assert not model.fit(twice.drop(columns="y"), twice.y).certificate()["bounds_strict"]

    # A column that may be a measurement costs no row, and the advice leads on from there.
    told = load_text(tmp_path, text, repeats="copies")
    assert (len(told.labels), not told.caveats) == ((200, True) if is_sure else (400, False))
    assert told.fingerprint != doubted.fingerprint  # or the store would give the other's reason
    assert is_sure or said(told.warnings, "Leave that out")
    dropped = load_text(tmp_path, text, repeats="copies", drop=name)
    assert (len(dropped.labels), not dropped.caveats) == (200, True)


def test_a_measurement_is_no_identifier(tmp_path):
    rows = table().assign(b=lambda t: t.b > 0, c=lambda t: t.c > 0)
    assert not load_text(tmp_path, as_csv(rows)).caveats


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_the_estimator_sees_copies_in_any_form(form):
    x, y = table().to_numpy()[:, :3], table().y.to_numpy()
    twice, model = np.tile(x, (2, 1)), LDPMixtureClassifier(preset="certified", epochs=1)
    assert model.fit(form(x), y).certificate()["bounds_strict"]
    assert not model.fit(form(twice), np.tile(y, 2)).certificate()["bounds_strict"]
    assert set(model.bound_rows_) == {*model.bound_rows_ % 200, *model.bound_rows_ % 200 + 200}
    model.set_params(repeats="copies").fit(form(twice), np.tile(y, 2))
    assert model.certificate()["bounds_strict"] and model.bound_rows_.max() < 200
    model.fit(form(np.c_[twice, np.arange(400)]), np.tile(y, 2))
    assert (
        "identifier" in model.certificate()["not_strict_because"] and model.bound_rows_.max() < 200
    )


def test_the_estimators_test_rows_follow_the_rule_too(tmp_path):
    x, y = table().to_numpy()[:, :3], table().y.to_numpy()
    model = LDPMixtureClassifier(preset="certified", epochs=1).fit(x[:100], y[:100])
    fresh, copied = model.certificate(x[100:], y[100:]), np.tile(np.arange(100, 200), 5)
    assert fresh["bounds_strict"]
    assert "may be copies" in model.certificate(x[copied], y[copied])["not_strict_because"]
    assert "may be copies" in model.certificate(x, y)["not_strict_because"]
    model.set_params(repeats="copies").fit(x[:100], y[:100])
    assert model.certificate(x, y) == model.certificate(x[copied], y[copied]) == fresh
    model.save(tmp_path)
    for other in (LDPMixtureClassifier.load(tmp_path), pickle.loads(pickle.dumps(model))):
        found = other.certificate(x[:100], y[:100])
        assert other.certificate()["bounds_strict"] and not found["bounds_strict"]
        assert "does not know its training rows" in found["not_strict_because"]
    assert x[0].tobytes()[:8] not in pickle.dumps(model)
    assert model.certificate(x[100:], y[100:]) == fresh


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.date_range("2020-01-01", periods=130).astype(str).tolist() * 4, name="seen"),
        pd.Series(np.arange(520) % 130, name="Unnamed: 0"),
    ],
    ids=["dates", "a saved index"],
)
def test_what_a_file_leaves_out_hides_no_copies_from_the_estimator(column):
    twice = pd.concat([table(), table()], ignore_index=True).join(column)
    model = LDPMixtureClassifier(preset="certified", epochs=0).fit(twice.drop(columns="y"), twice.y)
    assert not model.certificate()["bounds_strict"]


def test_an_identifier_among_large_whole_numbers_hides_no_copies(tmp_path):
    rows = (table(1000) * [10**4, 10**4, 10**4, 1]).round()
    numbered = pd.concat([rows, rows[:20]]).assign(id=range(1020))
    assert load_text(tmp_path, as_csv(numbered), target="y").caveats


FRESH = table(20_000)
SEPARATE_FILES = {
    "copies in a small training file": (pd.concat([FRESH[:20]] * 10), FRESH[20:]),
    "copies in a small test file": (FRESH[20:], pd.concat([FRESH[:20]] * 10)),
    "training rows as test rows": (FRESH, FRESH[:100]),
    "each file counts from 0": (
        pd.concat([FRESH[:150]] * 2).assign(patient=range(300)),
        FRESH[150:400].assign(patient=range(250)),
    ),
}


@pytest.mark.parametrize(("train", "test"), SEPARATE_FILES.values(), ids=SEPARATE_FILES)
def test_a_training_and_a_test_file_are_each_judged(tmp_path, train, test):
    test.to_csv(tmp_path / "test.csv", index=False)
    data = load_text(tmp_path, as_csv(train), test_path=tmp_path / "test.csv", target="y")
    assert data.caveats and said(data.warnings, "No bound is strict")


def test_an_unknown_policy_on_repeats_is_refused():
    with pytest.raises(UserError, match="repeats must be one of"):
        LDPMixtureClassifier(repeats="none").fit(np.eye(2), [0, 1])


def test_each_word_has_runs_of_its_own(tmp_path):
    text = as_csv(pd.concat([table(), table()]))
    policies = ("unknown", "coincide", "copies", "ignore")
    loaded = [load_text(tmp_path, text, repeats=policy) for policy in policies]
    assert len({data.fingerprint for data in loaded}) == 4


def test_a_saved_models_bound_can_be_checked_from_its_files(moebench):
    rows = table().assign(y=lambda t: (t.a > 0).astype(float).mask(t.index % 10 == 0))
    rows.to_csv("a.csv", index=False)
    outcome = moebench(LINE, "save_models=true", "train.sharpen=1")
    (run,) = outcome.csv().itertuples()
    LDPMixtureClassifier.load(outcome.out / "models" / run.run_id).save("again")
    model = LDPMixtureClassifier.load("again")

    tensors = load_file("again/weights.safetensors")
    kls = (
        np.square(tensors["0.experts.weight"].astype(float) - tensors["0.experts.prior"]).sum(1) / 2
    )
    assert kls.sum() > 0.01 and (model.priors_ == tensors["0.experts.prior"]).all()
    assert list(model.kls_) == json.loads(Path("again/model.json").read_text())["kls"] == list(kls)
    used = rows.iloc[model.bound_rows_]
    risk = model.probit_loss(used, used.y)
    again = bounds.split_bound(risk, kl=kls.sum(), rows=len(used), delta=model.delta)
    assert again == pytest.approx(run.bound_split, rel=1e-12)


def test_presets_copied_under_other_names_are_shown_as_what_they_are(moebench):
    Path("lab/model").mkdir(parents=True)
    for preset, name in {"certified": "mine", "logistic": "plain", "tuned": "certified"}.items():
        text = (CONF / "model" / f"{preset}.yaml").read_text()
        Path(f"lab/model/my_{preset}.yaml").write_text(
            text.replace(f"name: {preset}", f"name: {name}")
        )
    line = "--config-dir lab -m runs=1 train.epochs=2 train.sharpen=1 epsilon=0.1 save_models=true"
    outcome = moebench(line, "model=my_certified,my_logistic,my_tuned")
    runs = outcome.csv().set_index("model")
    shown = [line.split() for line in outcome.stdout.splitlines() if line.startswith("bound_")]
    assert [name for name, _ in shown] == ["bound_envelope", "bound_split"]
    assert float(shown[1][1]) == pytest.approx(runs.bound_split["mine"], abs=1e-5)
    assert "For plain the loss is the 0-1 error" in outcome.stdout
    model = LDPMixtureClassifier.load(outcome.out / "models" / runs.run_id["mine"])
    assert "bound_split" in model.fit(table()[[*"abc"]], table().y).certificate()
    clash = moebench("-m model=forest model.name=rival model.estimator.max_features=1,1.0")
    assert (clash.status, "Two different models are named 'rival'" in clash.stderr) == (2, True)


def test_training_rows_are_known_again_with_their_switches_as_numbers():
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
    rows = rows.assign(is_on=rows.x > 1)
    model = LDPMixtureClassifier(preset="certified", epochs=1, dropout=0).fit(rows, rows.x > 0)
    assert model.certificate()["bounds_strict"]
    assert not model.certificate(rows.astype(float), rows.x > 0)["bounds_strict"]
