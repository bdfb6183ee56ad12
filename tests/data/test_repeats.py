"""Equal rows stay on one side of every split, and copies in disguise do not pass as new."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError
from moebench.data.overlap import rounded_copies
from moebench.data.splits import Splitting
from moebench.learners import pilot, shares
from tests.data.samples import as_csv, load_text, said


def noise(rows, columns=5, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=random.integers(2, size=rows))


def copied(table):
    """Each row one to four times, and some of the copies with the other label."""
    rows = table.loc[table.index.repeat(table.index % 4 + 1)].sample(frac=1, random_state=0)
    return rows.assign(y=rows.y ^ (np.arange(len(rows)) % 9 == 0))


SPLITTINGS = {
    "random": Splitting(val_size=0.2),
    "stratified": Splitting(0.3, 0.2, stratify=True),
    "folds": Splitting(folds=4, val_size=0.2),
    "stratified folds": Splitting(folds=4, val_size=0.2, stratify=True),
    "a sample": Splitting(val_size=0.2, train_size=200),
}


@pytest.mark.parametrize("group", [None, "ward"])
@pytest.mark.parametrize("splitting", SPLITTINGS.values(), ids=SPLITTINGS)
def test_equal_rows_stay_on_one_side(tmp_path, splitting, group):
    table = copied(noise(300))
    # Every tenth record has a copy in another ward.
    wards = table.index // 3 + (table.index.duplicated() & (table.index % 30 == 1))
    data = load_text(
        tmp_path, as_csv(table.assign(ward=wards) if group else table), target="y", group=group
    )
    for seed in range(4):
        parts = splitting.split(data, seed)
        for names in [table.index, *[wards] * bool(group)]:
            sets = [set(names[part]) for part in parts]
            assert all(sets) and all(a.isdisjoint(b) for a, b in itertools.combinations(sets, 2))
        assert splitting.train_size or sorted(np.concatenate(parts)) == list(range(len(table)))


def test_copies_follow_the_split_of_the_table_without_them(tmp_path):
    table = noise(100)
    plain, twice = (load_text(tmp_path, as_csv(pd.concat([table] * k))) for k in (1, 2))
    assert plain.groups is None and said(twice.warnings, "100 of 200", "dataset.repeats=copies")
    test = Splitting().split(plain, 3).test
    assert set(Splitting().split(twice, 3).test) == {*test, *test + 100}


@pytest.mark.parametrize("word", ["ignore", "coincide"])
def test_the_users_word_splits_as_if_no_row_repeated(tmp_path, word):
    data = load_text(tmp_path, as_csv(pd.concat([noise(100)] * 2)), repeats=word)
    plain = load_text(tmp_path, as_csv(noise(200)), repeats=word)
    assert (Splitting().split(data, 1).test == Splitting().split(plain, 1).test).all()
    assert (bool(data.caveats), data.repeats_ignored) == (
        (True, 100) if word == "ignore" else (False, 0)
    )
    assert plain.fingerprint == load_text(tmp_path, as_csv(noise(200))).fingerprint


def test_noise_with_copies_scores_as_noise(moebench):
    pd.concat([noise(200)] * 4).to_csv("a.csv", index=False)
    line = "dataset=file dataset.path=a.csv model=forest model.estimator.n_estimators=20 runs=3"
    assert moebench(line).csv().test_loss.mean() == pytest.approx(0.5, abs=0.1)
    assert moebench(line, "dataset.repeats=ignore").csv().test_loss.mean() < 0.1


@pytest.mark.parametrize("model", ["tuned", "certified", "aggregate"])
def test_pilots_priors_and_weighing_keep_equal_rows_together(moebench, monkeypatch, model):
    overlaps = []

    def watched(count, sizes, random, groups):
        parts = real(count, sizes, random, groups)
        overlaps.append(sum(len(set(groups[part])) for part in parts) - len(set(groups)))
        assert 3 * len(set(groups)) == count
        return parts

    real = shares.random_parts
    for module in (shares, pilot):
        monkeypatch.setattr(module, "random_parts", watched)
    pd.concat([noise(150)] * 3).to_csv("a.csv", index=False)
    line = f"dataset=file dataset.path=a.csv model={model} runs=1 train.epochs=1 model.hidden=4"
    assert moebench(line).status == 0 and overlaps == [0, 0]


def test_the_estimator_gives_the_command_lines_model_with_copies_too(moebench):
    table = copied(noise(150))
    table.to_csv("a.csv", index=False)
    line = "dataset=file dataset.path=a.csv model=certified runs=1 train.epochs=3"
    outcome = moebench(line, "save_predictions=true")
    saved = pd.read_csv(next(outcome.out.glob("predictions/*")))
    train = table[(saved.part == "train").to_numpy()]
    model = LDPMixtureClassifier(preset="certified", epochs=3).fit(train.drop(columns="y"), train.y)
    assert model.predict_proba(table)[:, 1] == pytest.approx(
        saved.filter(like="p_").iloc[:, 1].to_numpy(), abs=1e-12
    )


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.concat([noise(180), *[noise(1, seed=1)] * 20]), "20 of the 200 rows"),
        (pd.concat([noise(16)] * 20), "only 16 different inputs"),
    ],
)
def test_rows_that_allow_no_fair_split_stop_and_each_word_works(tmp_path, table, cause):
    with pytest.raises(UserError, match=rf"{cause}.*dataset\.repeats=coincide"):
        load_text(tmp_path, as_csv(table))
    sizes = [
        len(load_text(tmp_path, as_csv(table), repeats=w).labels) for w in ("coincide", "copies")
    ]
    assert sizes == [len(table), len(table.drop_duplicates())]


def test_equal_rows_that_would_join_the_groups_stop(tmp_path):
    table = pd.concat([noise(100)] * 2).assign(site=np.arange(200) // 50)
    with pytest.raises(UserError, match=r"several groups of dataset\.group"):
        load_text(tmp_path, as_csv(table), target="y", group="site")


@pytest.mark.parametrize(("train", "test"), [("007", "7"), ("7", "7.0"), ("a7", "A7")])
def test_a_group_in_two_spellings_is_on_both_sides(tmp_path, train, test):
    noise(50, seed=1).assign(unit=test).to_csv(tmp_path / "test.csv", index=False)
    text = as_csv(noise(100).assign(unit=[train, "012"] * 50))
    with pytest.raises(UserError, match="among both the training rows and the fixed test rows"):
        load_text(tmp_path, text, target="y", group="unit", test_path=tmp_path / "test.csv")


WIDE = noise(700).assign(kind=np.resize(["oak", "elm"], 700), size=np.arange(700) % 3)
TRAIN, NEW = WIDE[:500], WIDE[500:]
COLUMNS = [f"x{at}" for at in range(5)]
DISGUISES = {
    "none": lambda rows: rows,
    "float32": lambda rows: rows.astype(dict.fromkeys(COLUMNS, "f4")),
    "float16": lambda rows: rows.astype(dict.fromkeys(COLUMNS, "f2")).astype({"x0": float}),
    "four decimals": lambda rows: rows.round(4),
    "two decimals": lambda rows: rows.round(2),
    "cut short": lambda rows: rows.assign(**np.trunc(rows[COLUMNS] * 1000) / 1000),
    "three digits": lambda rows: rows.assign(**rows[COLUMNS].map(lambda x: float(f"{x:.3g}"))),
    "capitals": lambda rows: rows.assign(kind=rows.kind.str.upper()),
    "another label": lambda rows: rows.assign(y=1 - rows.y),
}


@pytest.mark.parametrize("side", ["test", "train"])
@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_training_rows_in_a_test_file_are_not_trained_on(tmp_path, disguise, side):
    copies = disguise(TRAIN[:40]) if side == "test" else TRAIN[:40]
    pd.concat([copies, NEW]).to_csv(tmp_path / "test.csv", index=False)
    text = as_csv(disguise(TRAIN) if side == "train" else TRAIN)
    data = load_text(tmp_path, text, target="y", test_path=tmp_path / "test.csv")
    train, test = data.fixed_split
    assert data.caveats and len(test) == 240 and train.min() >= 40 and len(train) >= 455


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_the_estimator_knows_one_training_row_among_new_ones(disguise):
    model = LDPMixtureClassifier(preset="certified", epochs=0, hidden=2)
    model.fit(TRAIN.drop(columns="y").astype({"size": "category"}), TRAIN.y)
    new = disguise(NEW)
    assert model.certificate(new, new.y)["bounds_strict"]
    mixed = pd.concat([new, disguise(TRAIN[:1])])
    assert not model.certificate(mixed, mixed.y)["bounds_strict"]


@pytest.mark.parametrize(
    ("scale", "decimals"), [([1, 0.002] * 10, 2), ([1] * 20, 0), ([100] * 20, -1)]
)
def test_rounding_that_wipes_out_some_columns_hides_no_copies(scale, decimals):
    table = noise(500, 20).drop(columns="y") * scale
    table = table.round() if decimals < 0 else table
    rows = pd.concat([table[:400], table[:30].round(decimals), table[400:]])
    copies, originals = rounded_copies(rows, *np.split(np.arange(530), [400]), ())
    assert (copies - 400).tolist() == originals.tolist() == list(range(30))


def test_copies_in_float32_within_one_file(tmp_path):
    table = noise(100)
    data = load_text(tmp_path, as_csv(pd.concat([table, table.astype("f4").astype("f8")])))
    assert data.caveats and (data.groups == np.arange(200) % 100).all()


def test_training_rows_are_no_coincidence():
    model = LDPMixtureClassifier(preset="certified", epochs=0, hidden=2, repeats="coincide")
    coarse = noise(700).round()
    model.fit(coarse[:500].drop(columns="y"), coarse.y[:500])
    assert model.certificate(coarse[500:], coarse.y[500:])["bounds_strict"]
    assert not model.certificate(coarse[:200], coarse.y[:200])["bounds_strict"]


def test_a_refuted_coincidence_says_that_no_row_was_kept_apart(tmp_path):
    (tmp_path / "test.csv").write_text(as_csv(noise(100)))
    keys = {"test_path": tmp_path / "test.csv", "repeats": "coincide"}
    data = load_text(tmp_path, as_csv(pd.concat([noise(100), noise(200, seed=1)])), **keys)
    assert said(data.warnings, "all are kept", "No bound is strict")
    assert not said(data.warnings, "one side")


def test_rounded_sparse_rows():
    x = sparse.random_array((400, 60), density=0.2, rng=0, format="csr")
    y, model = np.arange(400) % 2, LDPMixtureClassifier(preset="certified", epochs=0, hidden=2)
    assert model.fit(x[:300], y[:300]).certificate(x[300:], y[300:])["bounds_strict"]
    assert not model.certificate(x[295:].astype("f4"), y[295:])["bounds_strict"]


@pytest.mark.parametrize(("columns", "most"), [(1, 0.1), (2, 0.03), (8, 0)])
def test_new_rows_are_seldom_taken_for_copies(columns, most):
    rows, train, test = (
        (noise(400, columns, seed) for seed in range(200)),
        *np.split(np.arange(400), [300]),
    )
    alarms = [len(rounded_copies(each.drop(columns="y"), train, test, ())[0]) > 0 for each in rows]
    assert np.mean(alarms) <= most


def test_a_test_file_of_training_rows_stops(tmp_path):
    TRAIN.round(3).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(UserError, match="500 of the 500 given test rows repeat a training row"):
        load_text(tmp_path, as_csv(TRAIN), target="y", test_path=tmp_path / "test.csv")


def test_a_given_split_with_a_stray_repeat_stays_as_published_but_is_not_strict(tmp_path):
    pd.concat([TRAIN[:1], NEW]).to_csv(tmp_path / "test.csv", index=False)
    data = load_text(tmp_path, as_csv(TRAIN), target="y", test_path=tmp_path / "test.csv")
    assert data.caveats and list(map(len, data.fixed_split)) == [500, 201]
