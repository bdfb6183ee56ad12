"""Classes, fixed splits, sparse files, warnings and refusals."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from xopen import xopen

from moebench.core.errors import UserError
from tests.data.samples import (
    as_csv,
    encoded,
    load,
    load_text,
    patients,
    public_data,
    said,
    train_and_test,
)

TABLE = patients()
CLEAN = as_csv(TABLE)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
THREE_CLASSES = as_csv(TABLE.assign(outcome=["a", "b", ">c"] * 20))
ARFF = "@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n"


def with_line(row, line):
    """The clean file with another line as its row of that number."""
    return "".join([HEADER, *LINES[: row - 2], line + "\n", *LINES[row - 1 :]])


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ({"positive": "B"}, [0, 1, 0]),
        ({"negative": "b"}, [1, 0, 1]),
        ({"positive": ["a", ">c"]}, [1, 0, 1]),
        ({"positive": "a", "negative": ">c"}, [1, 0]),
    ],
)
def test_choosing_classes(tmp_path, keys, labels):
    assert load_text(tmp_path, THREE_CLASSES, **keys).labels.tolist() == labels * 20


@pytest.mark.parametrize(
    ("negative", "positive"), [("2", "10"), ("-1", "+1"), ("FALSE", "TRUE"), ("no", "Yes")]
)
def test_the_later_label_is_positive(tmp_path, negative, positive):
    text = f"x,y\n1,{positive}\n2,{negative}\n"
    assert load_text(tmp_path, text).labels.tolist() == [1, 0]
    assert load_text(tmp_path, text, positive=negative).labels.tolist() == [0, 1]


def test_a_test_file_is_matched_by_name(tmp_path):
    test = TABLE[40:].iloc[:, ::-1].rename(columns=str.upper)
    (tmp_path / "test.csv").write_text(as_csv(test, sep=";", decimal=","), "utf-8")
    train = TABLE[:40].copy()
    train.loc[0, "outcome"] = None
    dataset = load_text(tmp_path, as_csv(train, index=True), test_path=tmp_path / "test.csv")
    whole = load_text(tmp_path, as_csv(TABLE[1:]))
    assert np.array_equal(encoded(dataset), encoded(whole))
    assert dataset.has_fixed_split and dataset.fingerprint != whole.fingerprint
    for seed in (0, 5):
        assert [list(side) for side in train_and_test(dataset, seed, 0.9)] == [
            list(range(39)),
            list(range(39, 59)),
        ]


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (as_csv(TABLE.drop(columns="age")), "no column 'age' in .*test.csv"),
        (with_line(9, "old,1,1,Oslo,sick"), "row 9 of .*test.csv has 'old'"),
        (as_csv(TABLE.assign(outcome="?")), "no test rows left"),
        ("1 1:2\n", "both sparse or both dense"),
    ],
    ids=range(4),
)
def test_bad_test_files(tmp_path, test, message):
    (tmp_path / "test.csv").write_text(test, "utf-8")
    with pytest.raises(UserError, match=message):
        load_text(tmp_path, CLEAN, test_path=tmp_path / "test.csv", target="outcome")


def test_a_training_file_of_one_class(tmp_path):
    (tmp_path / "test.csv").write_text(as_csv(TABLE[40:]), "utf-8")
    with pytest.raises(UserError, match="all of one class"):
        load_text(
            tmp_path, as_csv(TABLE[:40]).replace("well", "sick"), test_path=tmp_path / "test.csv"
        )


def test_whatever_changes_the_numbers_changes_the_fingerprint(tmp_path):
    variants = [
        load_text(tmp_path, CLEAN),
        load_text(tmp_path, CLEAN.replace("7", "8", 1)),  # edited in place, at the same size
        load_text(tmp_path, CLEAN.replace("sick", "well", 1)),
        load_text(tmp_path, CLEAN.replace("Québec", "Zürich", 1)),
        load_text(tmp_path, HEADER + "".join(LINES[::-1])),
        load_text(tmp_path, CLEAN, scale="maxabs"),
        load_text(tmp_path, CLEAN, categorical="age"),
        load_text(tmp_path, CLEAN, positive="sick"),
    ]
    assert len({dataset.fingerprint for dataset in variants}) == len(variants)


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(tmp_path, zero_based):
    rng = np.random.default_rng(0)
    X, y = rng.integers(1, 9, (30, 12)) * (rng.random((30, 12)) < 0.3), rng.integers(0, 2, 30)
    X[:20, -1] = 0  # so the training file is narrower
    for name, rows in [("train", slice(20)), ("test", slice(20, None))]:
        dump_svmlight_file(X[rows], y[rows], file := io.BytesIO(), zero_based=zero_based)
        (tmp_path / name).write_bytes(gzip.compress(file.getvalue()))
    dataset = load(path=tmp_path / "train", test_path=tmp_path / "test")
    assert isinstance(dataset.rows(np.arange(3)), sparse.csr_array)
    assert np.array_equal(dataset.features.toarray(), X)
    assert np.array_equal(dataset.labels, y)
    dropped = load(path=tmp_path / "test", drop="3").features.toarray()
    assert np.array_equal(dropped, np.delete(X[20:], 3 if zero_based else 2, axis=1))


def test_sparse_arff(tmp_path):
    text = (
        "@relation r\n@attribute x real\n@attribute colour {red,green,blue}\n"
        "@attribute y {no,yes}\n@attribute flag {0,1}\n@data\n"
        "{0 2.5,1 blue,2 yes}\n{0 ?,1 green,3 1}\n{1 red,2 yes}\n{}\n"
    )
    dataset = load_text(tmp_path, text, target="y")
    assert dataset.features.toarray().tolist() == [[2.5, 0, 1, 0], [0, 1, 0, 1], [0] * 4, [0] * 4]
    assert dataset.labels.tolist() == [1, 0, 1, 0] and dataset.classes == ("no", "yes")


def test_a_column_that_all_but_settles_the_label_gets_a_warning(tmp_path):
    table = TABLE.assign(bill=(TABLE["outcome"] == "sick") * 100 + TABLE["change"])
    (warning,) = load_text(tmp_path, as_csv(table), target="outcome").warnings
    assert said([warning], "'bill'", "60 of 60", "dataset.drop")
    text = "".join(
        f"{at % 2} 1:{np.sin(at)} {f'7:{2 + np.cos(at)}' * (at % 2)}\n" for at in range(60)
    )
    assert said(load_text(tmp_path, text).warnings, "'column_7'", "60 of 60")


def test_unlabelled_rows_and_a_rare_class(tmp_path):
    dataset = load_text(tmp_path, as_csv(TABLE.assign(outcome=["?", "", "a", "a"] + ["b"] * 56)))
    assert len(dataset.labels) == 58
    assert said(dataset.warnings, "2 rows without a label")
    assert said(dataset.warnings, "'a' has only 2 rows")


def test_numbers_among_categories_are_reported(tmp_path):
    dataset = load_text(tmp_path, as_csv(TABLE.assign(age=["2", "4", "5more"] * 20)))
    assert list(dataset.features["age"].cat.categories) == ["2", "4", "5more"]
    assert said(dataset.notes, "'age' mixes numbers and words")


REFUSALS = {
    "is empty": (" \n\n", {}),
    "no rows of data": (HEADER, {}),
    "no rows": (CLEAN, {"skip_rows": 99}),
    "does not look like a table": ("y\n1\n0\n", {}),
    "binary": (np.random.default_rng(0).bytes(4000), {}),
    "looks binary: line 12": (with_line(12, "1,2,3,Ro\0me,sick"), {}),
    "cut short": (gzip.compress(CLEAN.encode())[:200], {}),
    "as Parquet": (TABLE.to_parquet()[:900], {}),
    "as an Excel workbook": (CLEAN, {"format": "excel"}),
    "'x' .* holds lists": (pd.DataFrame({"x": [[1], [2]], "y": [0, 1]}).to_parquet(), {}),
    "JSON": (TABLE.to_json(orient="records"), {}),
    "dataset.encoding": (CLEAN, {"encoding": "klingon"}),
    "Row 12 of .* has 6 cells, not 5": (with_line(12, "1,2,3,Rome, Italy,sick"), {}),
    "Row 12 of .* has 3 cells, not 5": (with_line(12, "1,2,3"), {}),
    "Row 12 of .* has 1 cell, not 5": (with_line(12, "second part"), {}),
    "Row 61 of .* has 2 cells": (with_line(61, "33,1"), {}),
    "Row 2 of .* has 2 cells": (with_line(2, "33,1"), {}),
    "quote.*row 12": (with_line(12, '1,2,3,Rome,"sick'), {"positive": "well"}),
    "'income'.*row 14 .* has 'n/k'": ("Title\n\n" + with_line(12, "1,n/k,3,Rome,sick"), {}),
    "'age' holds numbers.* kg'": (as_csv(TABLE.assign(age=TABLE["age"].astype(str) + " kg")), {}),
    "'change' has an infinite value in row 12": (with_line(12, "1,2,-inf,Rome,sick"), {}),
    "'change' has an infinite value in row 13": (with_line(13, "1,2,1e999,Rome,sick"), {}),
    "only the class '.ick'": (CLEAN.replace("well", "Sick"), {}),
    "no label 'sik'. Did you mean 'sick'": (CLEAN, {"positive": "sik"}),
    "both hold 'sick'": (CLEAN, {"positive": "sick", "negative": "sick"}),
    "every label": (CLEAN, {"positive": ["sick", "well"]}),
    "dataset.target: .*Did you mean 'outcome'": (CLEAN, {"target": "outcom"}),
    "dataset.drop: .*The columns are 'age'": (CLEAN, {"drop": "zzz"}),
    "holds the target": (CLEAN, {"drop": "outcome", "target": "outcome"}),
    "two columns named": (CLEAN.replace("city", "outcome"), {"target": "outcome"}),
    "no features": (CLEAN, {"drop": ["age", "income", "change", "city"]}),
    "dataset.max_cells": (CLEAN, {"max_cells": 299}),
    "'city' has 3 categories.*dataset.max_categories": (CLEAN, {"max_categories": 2}),
    "Line 6 .* one cell for each": (ARFF + "1,a\n2\n", {}),
    "Line 6 .* does not list": (ARFF + "1,'a'\n2,'c%'\n", {}),
    "Line 3 .* not LIBSVM": ("1 1:2\n0 2:1\n1 3:1 2:1\n", {}),
    "'column_2' has an infinite value in row 2": ("1 1:2\n0 2:inf\n", {}),
    "columns.*dataset.max_cells": ("1 1:2\n0 2000000000:1\n", {}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(tmp_path, message):
    content, keys = REFUSALS[message]
    with pytest.raises(UserError, match=message) as error:
        load_text(tmp_path, content, **keys)
    assert "\n" not in str(error.value)


def test_a_huge_file_is_refused_on_its_first_megabytes(tmp_path):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.write(b"1,2,3,0\n" * 600_000)
        file.truncate(2**31)  # a hole, which takes no disk
    with pytest.raises(UserError, match=r"about 805,\d+,\d+ cells.*dataset.max_cells"):
        load(path=path)


def test_a_packed_file_of_too_many_cells_is_not_read_to_its_end(tmp_path):
    cut_short = (gzip.compress(b"1,2,3,0\n" * 500_000) * 5)[:-100]
    with pytest.raises(UserError, match=r"start of .* about 3,000,000 cells.*dataset.max_cells"):
        load_text(tmp_path, cut_short, max_cells=10**6)


@pytest.mark.parametrize("form", ["gz", "bz2", "xz", "zst"])
def test_each_compression_opens_whatever_the_name_up_to_the_limit(tmp_path, form):
    text = as_csv(patients()).encode()
    with xopen(path := tmp_path / "packed.csv", "wb", format=form, threads=0) as file:
        file.write(text)
    assert path.read_bytes() != text
    assert load(path=path, max_bytes=len(text)).fingerprint == load_text(tmp_path, text).fingerprint
    with pytest.raises(UserError, match=r"dataset\.max_bytes"):
        load(path=path, max_bytes=len(text) - 1)


def test_a_missing_file_and_a_folder(tmp_path):
    (tmp_path / "table.csv").touch()
    with pytest.raises(UserError, match=r"Did you mean 'table\.csv'"):
        load(path=tmp_path / "tabel.csv")
    with pytest.raises(UserError, match="is a folder"):
        load(path=tmp_path)


@pytest.mark.parametrize(
    ("name", "keys", "shape", "smaller_class"),
    [
        ("diabetes.arff", {}, (768, 8), 268),
        ("sonar.arff", {}, (208, 60), 97),
        ("spambase.arff", {}, (4601, 57), 1813),
        ("credit.g.arff", {}, (1000, 20), 300),
        ("tic-tac-toe.arff", {}, (958, 9), 332),
        ("kr.vs.kp.arff", {}, (3196, 36), 1527),
        ("breast.cancer.arff", {}, (286, 9), 85),
        ("colic.arff", {}, (368, 22), 136),
        ("heart.c.arff", {}, (303, 13), 138),
        ("segment.arff", {"positive": "cement"}, (2310, 19), 330),
        ("heart-1025.csv", {"repeats": "copies"}, (302, 13), 138),
        ("adult.data.gz", {"test_path": "adult.test.gz"}, (48842, 14), 11687),
    ],
)
def test_public_tables(name, keys, shape, smaller_class, monkeypatch):
    monkeypatch.chdir(public_data("tables"))
    dataset = load(path=name, **keys)
    assert dataset.features.shape == shape
    assert bool(dataset.caveats) == dataset.features.duplicated().any()
    assert np.bincount(dataset.labels).min() == smaller_class
    assert np.isfinite(encoded(dataset)).all()


def test_the_popular_copy_of_heart_is_flagged():
    dataset = load(path=public_data("tables/heart-1025.csv"))
    assert said(dataset.warnings, "723 of 1,025") and dataset.caveats
