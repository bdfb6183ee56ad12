"""Columns that give the label away, and honest ones that resemble them."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError
from tests.data.samples import as_csv, load_text, said

ROWS = 600
RANDOM = np.random.default_rng(0)
LABELS = np.arange(ROWS) // 150 % 2
NOISE = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)).round(4)).add_prefix("x")
COUNT = np.arange(ROWS)
GAPPED = np.sort(RANDOM.choice(5000, ROWS, replace=False))
DAYS = RANDOM.integers(0, 400, ROWS)
DATES = pd.Timestamp("2023-01-01") + pd.to_timedelta(DAYS, "D")
PATIENTS = RANDOM.permutation(1000)[COUNT // 6]


@pytest.fixture
def read(tmp_path):
    def with_columns(columns, labels=LABELS, **keys):
        return load_text(tmp_path, as_csv(NOISE.assign(**columns, y=labels)), **keys)

    return with_columns


def remedies(error):
    """The settings that a message offers."""
    words = [word.rstrip(".") for word in str(error.value).split() if "dataset." in word]
    pairs = [shlex.split(word)[0].removeprefix("dataset.").split("=") for word in words]
    return [{key: value.strip("[]").split(",") if "[" in value else value} for key, value in pairs]


def is_strict(columns, labels=LABELS, form=lambda table: table):
    model = LDPMixtureClassifier(preset="certified", epochs=0, hidden=2)
    return model.fit(form(NOISE.assign(**columns)), labels).certificate()["bounds_strict"]


LEFT_OUT = {
    "a count": ("n", COUNT + 1001),
    "a count, falling": ("n", 9000 - 10 * COUNT),
    "a count, shuffled": ("n", RANDOM.permutation(COUNT)),
    "a count for each class": ("n", COUNT % 150 + 7),
    "a count in two blocks": ("n", COUNT + 50_000 * (COUNT > 300)),
    "rising with gaps": ("entry", GAPPED),
    "rising with wide gaps": ("entry", GAPPED * 977),
    "too few ties for a measurement": ("entry", RANDOM.permutation(GAPPED // 3 + COUNT)),
    "even fractions": ("t", COUNT / 8),
    "a name": ("CustomerID", RANDOM.permutation(10**7)[:ROWS]),
    "a name in one word": ("patientid", RANDOM.permutation(10**7)[:ROWS]),
    "a number by name": ("Invoice No.", RANDOM.permutation(10**7)[:ROWS]),
    "words": ("who", [f"R-{at}" for at in GAPPED]),
    "padded": ("code", [f"{at:06}" for at in RANDOM.permutation(GAPPED)]),
    "a clock": ("Time", np.sort(RANDOM.integers(0, 900, ROWS))),
    **{
        form: ("seen", DATES.strftime(form))
        for form in (
            *("%Y-%m-%d", "%d/%m/%y", "%d %b %Y", "%B %Y", "%Y-%m", "%Y%m%dT%H%M%S"),
            *("%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%b-%y", "%Y_%m_%d", "%Y年%m月%d日"),
            *("%Y%m%d", "%Y%m%d%H%M", "%d%m%Y", "%m%d%Y", "%y%m%d", "%Y%m"),
        )
    },
    "two batches": ("seen", np.where(DAYS > 200, 20230131, 20230607)),
    "serials": ("seen", 44927 + DAYS),
    "serials with times": ("seen", 44927 + DAYS + RANDOM.random(ROWS)),
    "serials with a code for gaps": ("seen", np.where(DAYS > 20, 44927 + DAYS, 0)),
    "serials of many years": ("born", 15000 + 50 * DAYS),
    "days by name": ("visitDate", DAYS),
    "serials of the nineties": ("admitted", 33000 + DAYS),
    "too long for a float": ("tweet", 10**18 + COUNT),
    "seconds": ("seen", 1_672_531_200 + 86_400 * DAYS),
    "milliseconds": ("seen", 1_672_531_200_000 + 86_400_000 * DAYS),
}


@pytest.mark.parametrize(("name", "values"), LEFT_OUT.values(), ids=LEFT_OUT)
def test_identifiers_and_dates_are_left_out(read, name, values):
    data = read({name: values})
    assert data.fingerprint == read({}).fingerprint
    assert said(data.notes + data.warnings, f"Left out column {name!r}")
    assert name == "tweet" or not is_strict({name: values})


@pytest.mark.parametrize("kind", ["a count", "%Y%m%d", "serials", "%Y-%m-%d"])
def test_dataset_numeric_keeps_one_but_not_the_strictness(read, kind):
    name, values = LEFT_OUT[kind]
    data = read({name: values}, numeric=name)
    assert (data.features[name].rank() == pd.Series(values).rank()).all()
    assert said(data.caveats, repr(name))


def test_a_saved_model_reads_the_dates_that_were_kept(moebench):
    table = NOISE.assign(seen=DATES.strftime("%Y-%m-%d"), y=DAYS > 200)
    table.to_csv("a.csv", index=False)
    line = "dataset=file dataset.path=a.csv dataset.numeric=seen model=linear runs=1"
    model = LDPMixtureClassifier.load(next(moebench(line, "save_models=true").out.glob("models/*")))
    assert model.score(table, table.y) > 0.95


@pytest.mark.parametrize("kind", ["words", "%d/%m/%y"])
def test_dataset_numeric_does_not_empty_a_column(read, kind):
    name, values = LEFT_OUT[kind]
    with pytest.raises(UserError, match=r"has no numbers.*dataset\.categorical"):
        read({name: values}, numeric=name)
    data = read({name: values})
    assert said(data.notes + data.warnings, f"dataset.categorical={name} keeps it")


HONEST = {
    "income": RANDOM.lognormal(10.5, 0.5, ROWS).round(),
    "salary": RANDOM.integers(30_000, 60_000, ROWS),
    "wage": RANDOM.normal(42_000, 3000, ROWS).round(),
    "price": RANDOM.integers(100_000, 900_000, ROWS),
    "revenue": RANDOM.integers(10**7, 3 * 10**7, ROWS),
    "population": RANDOM.permutation(10**5)[:ROWS],
    "age": RANDOM.integers(18, 90, ROWS),
    "year": RANDOM.integers(1960, 2024, ROWS),
    "hour": COUNT % 24,
    "number_of_visits": RANDOM.poisson(40, ROWS),
    "days_since_start_date": DAYS,
    "sales_to_date": RANDOM.integers(0, 10**6, ROWS),
    "price_index": RANDOM.integers(0, 10**6, ROWS),
    "exudate": RANDOM.normal(5, 1, ROWS).round(2),
    "reaction_time": RANDOM.integers(10_000, 60_000, ROWS),
    "steps_per_day": RANDOM.integers(10_000, 30_000, ROWS),
    "bid": RANDOM.normal(42_000, 500, ROWS).round(2),
    "reynolds_number": RANDOM.integers(10**5, 10**6, ROWS),
    "key": RANDOM.integers(0, 12, ROWS),
    "paid": RANDOM.integers(0, 5000, ROWS),
    "has_id": RANDOM.integers(0, 2, ROWS),
    "customer": RANDOM.choice(["new", "returning", "trade"], ROWS),
    "fertiliser": RANDOM.choice(["10-10-10", "10-20-10", "20-20-20", "5-10-10"], ROWS),
    "titre": RANDOM.choice(["1:10", "1:20", "1:40"], ROWS),
    "town": RANDOM.choice([f"town {at}" for at in range(60)], ROWS),
    "often_right": np.where(RANDOM.random(ROWS) < 0.9, LABELS, 1 - LABELS),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_look_alikes_are_features(read, name):
    data = read({name: HONEST[name]})
    assert name in data.features and data.groups is None
    assert (data.caveats, data.warnings) == ((), [])
    assert is_strict({name: HONEST[name]})


@pytest.mark.parametrize("name", ["income", "salary", "wage", "age"])
def test_a_table_that_is_sorted_by_a_measurement_keeps_it(read, name):
    column = {name: np.sort(HONEST[name])}
    assert name in read(column).features and said(read(column).caveats, "in order")
    assert not read(column, numeric=name).caveats


def test_a_measurement_beside_few_categories_makes_no_groups(tmp_path):
    table = pd.DataFrame({name: HONEST[name] for name in ("income", "has_id", "customer")})
    assert load_text(tmp_path, as_csv(table.assign(y=LABELS))).groups is None


def test_a_lone_column_of_counts_is_no_identifier(tmp_path):
    table = pd.DataFrame({"age": HONEST["age"], "y": LABELS})
    assert list(load_text(tmp_path, as_csv(table)).features) == ["age"]


def test_an_identifier_that_was_copied_with_its_rows(tmp_path):
    for name in ("id", "n"):
        table = NOISE.assign(**{name: COUNT}, y=LABELS)
        data = load_text(tmp_path, as_csv(pd.concat([table, table[::2]])))
        assert name not in data.features and data.groups.max() == ROWS - 1


RECURRING = {
    "by name": ("patient_id", PATIENTS, RANDOM.integers(0, 2, ROWS)),
    "as words": ("Subject", [f"S{at}" for at in PATIENTS], RANDOM.integers(0, 2, ROWS)),
    "of a few values": ("siteId", COUNT % 5, LABELS),
    "only twice": ("id", np.r_[COUNT[:-1], 0], LABELS),
    "by its labels": ("k", PATIENTS, RANDOM.integers(0, 2, 1000)[PATIENTS]),
    "by most of its labels": (
        "k",
        PATIENTS,
        RANDOM.integers(0, 2, 1000)[PATIENTS] ^ (RANDOM.random(ROWS) < 0.04),
    ),
    "by a trial's name": ("USUBJID", PATIENTS, RANDOM.integers(0, 2, ROWS)),
    "words by their labels": ("who", [f"p{at}" for at in PATIENTS], PATIENTS % 3),
}


@pytest.mark.parametrize(("name", "values", "labels"), RECURRING.values(), ids=RECURRING)
def test_an_id_that_recurs_stops_and_each_remedy_works(read, name, values, labels):
    with pytest.raises(UserError, match=f"{name!r} looks like an id that recurs") as error:
        read({name: values}, labels)
    group, category, drop = (read({name: values}, labels, **keys) for keys in remedies(error))
    assert (group.groups == pd.factorize(np.array(values))[0]).all()
    assert category.features[name].dtype == "category" and name not in drop.features
    assert drop.caveats and not is_strict({name: values}, labels)
    assert not read({name: values}, labels, categorical=name, repeats="coincide").caveats


def test_a_patients_id_as_a_category_leaves_the_rows_related(read):
    assert said(read({"patient_id": PATIENTS}, categorical="patient_id").caveats, "'patient_id'")


def test_shuffled_record_numbers_that_settle_the_label_cost_the_strictness(read):
    order = RANDOM.permutation(ROWS)
    for values in (GAPPED * 977, COUNT // 10):
        column = {"acct": values[order]}
        assert said(read(column, LABELS[order]).caveats, "'acct'") and not is_strict(
            column, LABELS[order]
        )
        assert not read(column, LABELS[order], numeric="acct").caveats


def test_each_file_may_count_its_own_rows_though_some_are_left_out(read, tmp_path):
    test = NOISE.add(0.5).assign(id=COUNT, y=np.where(COUNT % 9, LABELS, np.nan))
    test.to_csv(tmp_path / "test.csv", index=False)
    assert not read({"id": COUNT}, test_path=tmp_path / "test.csv").caveats


def test_patients_who_are_in_both_files(read, tmp_path):
    test = NOISE.add(0.5).assign(patient_id=GAPPED[::-1], y=LABELS)
    test.to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(UserError, match="an id that recurs"):
        read({"patient_id": GAPPED}, test_path=tmp_path / "test.csv")


THREE = COUNT % 3
COPIES_OF_THE_LABEL = {
    "as it is": ({"result": LABELS}, LABELS, {}),
    "in words, inverted": ({"result": np.where(LABELS, "no", "yes")}, LABELS, {}),
    "with a slip": ({"result": np.r_[1, LABELS[1:]]}, LABELS, {}),
    "with gaps": ({"result": np.where(COUNT % 7, LABELS, np.nan)}, LABELS, {}),
    "filled for one class": ({"result": np.where(LABELS, "yes", None)}, LABELS, {}),
    "of a rare class": ({"result": 1 * (COUNT < 5)}, COUNT < 5, {}),
    "codes of three": ({"result": (THREE + 1) % 3 * 10}, THREE, {}),
    "indicators": ({"is_a": 1 * (THREE == 0), "is_b": 1 * (THREE == 1)}, THREE, {}),
    "before classes were joined": ({"result": COUNT % 6}, COUNT % 6, {"positive": [0, 1, 2]}),
}


@pytest.mark.parametrize(
    ("columns", "labels", "keys"), COPIES_OF_THE_LABEL.values(), ids=COPIES_OF_THE_LABEL
)
def test_a_column_that_equals_the_label_stops_and_each_remedy_works(read, columns, labels, keys):
    with pytest.raises(UserError, match="The label can be read off") as error:
        read(columns, labels, **keys)
    dropped, kept = (read(columns, labels, **keys, **remedy) for remedy in remedies(error))
    assert dropped.fingerprint == read({}, labels, **keys).fingerprint
    assert set(columns) <= set(kept.features) and kept.caveats and not is_strict(columns, labels)


def test_a_feature_that_marks_one_class_of_three_is_honest(read):
    assert not read({"has_feathers": 1 * (THREE == 0)}, THREE).caveats


def test_sparse_rows_have_roles_too(tmp_path):
    def lines(extra):
        rows = zip(LABELS, NOISE.x0, NOISE.x1, extra, strict=True)
        return "".join(f"{y} 1:{a} 2:{b} 3:{c}\n" for y, a, b, c in rows)

    assert load_text(tmp_path, lines(COUNT + 1)).features[:, [2]].nnz == 0
    assert load_text(tmp_path, lines(COUNT + 1), numeric="3").features[:, [2]].nnz == ROWS
    with pytest.raises(UserError, match="read off column 'column_3'"):
        load_text(tmp_path, lines(LABELS))
    assert not is_strict({"n": COUNT}, form=lambda table: sparse.csr_array(table.to_numpy()))


def test_an_id_on_sorted_noise_gives_no_false_certificate(moebench):
    NOISE.assign(id=COUNT, y=COUNT >= 300).to_csv("a.csv", index=False)
    runs = moebench("dataset=file dataset.path=a.csv model=certified epsilon=inf runs=2").csv()
    assert runs.bounds_strict.all() and (runs.bound_split > 0.5).all()
