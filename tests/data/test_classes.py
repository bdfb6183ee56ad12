"""Which labels become classes, where there are more than two."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_digits

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError
from tests.data.samples import encoded, load, said


@pytest.fixture
def read(tmp_path):
    def of_counts(counts, name="a.csv", **keys):
        labels = np.repeat(list(counts), list(counts.values()))
        x = np.random.default_rng(list(name.encode())).normal(size=len(labels))
        pd.DataFrame({"x": x, "y": labels}).to_csv(tmp_path / name, index=False)
        return load(source="file", path=str(tmp_path / name), **keys)

    return of_counts


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"setosa": 300, "virginica": 300, "virginca": 16}, "spelling of 'virginica'"),
        ({"Male": 200, "Female": 200, "M": 20, "F": 20}, "another spelling"),
        ({"non-smoker": 200, "smoker": 200, "non_smoker": 150}, "spelling of 'non-smoker'"),
        *[({"a": 200, "b": 200, gap: 20}, "a gap") for gap in ("#VALUE!", "-", "unknown", "-999")],
        ({"a": 200, "b": 200, "c": 200, "0.31": 1}, "of another kind"),
        ({"EMEA": 200, "APAC": 200, "NA": 150}, "'NA' in 150 rows"),
        ({**dict.fromkeys(map(str, range(18, 65)), 9), "65+": 30}, "'65\\+', which is no number"),
        (
            {**{str(half / 2): 9 for half in range(2, 11)}, "unrated": 9},
            "'unrated', which is no number",
        ),
    ],
)
def test_doubtful_labels_need_the_users_word(read, counts, message):
    with pytest.raises(UserError, match=f"{message}.*dataset.(classes=all|problem=class)"):
        read(counts)
    assert len(read(counts, classes="all").classes) == len(counts)


@pytest.mark.parametrize(
    "counts",
    [
        {"A": 200, "B": 50, "AB": 20, "O": 220},
        {"A+": 30, "A": 200, "A-": 30},
        {"+": 50, "-": 50, "0": 50},
        {"type1": 200, "type10": 20, "type2": 20},
        {"good": 50, "average": 50, "poor": 50},
        dict.fromkeys(map(str, range(1, 27)), 20),
        {"0": 3000, "1": 2000, "2": 300, "3": 4},
        {"oak": 200, "elm": 200, "ash": 200, "yew": 1},
        {"K": 100, "Na": 100},
        {"K": 100, "Ca": 100, "Na": 20},
        {"EU": 100, "AS": 100, "NA": 10},
    ],
)
def test_classes_that_only_resemble_slips_pass(read, counts):
    assert sorted(read(counts).classes) == sorted(counts)


def test_declared_classes_that_differ_in_case_stay_apart(tmp_path):
    vowels = ["hid", "hId", "hed", "hEd", "had"]
    rows = "".join(f"{np.sin(row)},{vowels[row % 5]}\n" for row in range(100))
    head = f"@relation a\n@attribute x real\n@attribute y {{{','.join(vowels)}}}\n@data\n"
    (tmp_path / "a.arff").write_text(head + rows)
    data = load(source="file", path=str(tmp_path / "a.arff"))
    assert [data.classes[label] for label in data.labels[:5]] == vowels


@pytest.mark.parametrize(
    "others", [["yes", "no"], ["YES", "NO"], ["M", "B"], ["oak", "elm", "ash"]]
)
def test_na_is_no_label_beside_classes_that_are_no_such_codes(read, others):
    data = read(dict.fromkeys([*others, "NA"], 50))
    assert sorted(data.classes) == sorted(others) and len(data.labels) == 50 * len(others)
    assert "NA" in read(dict.fromkeys([*others, "NA"], 50), classes=[*others, "NA"]).classes


def test_a_rare_class_that_a_file_declares_gets_a_warning(tmp_path):
    rows = "".join(f"{np.sin(row)},{'abc'[row % 2 if row else 2]}\n" for row in range(100))
    head = "@relation a\n@attribute x real\n@attribute y {a,b,c}\n@data\n"
    (tmp_path / "a.arff").write_text(head + rows)
    data = load(source="file", path=str(tmp_path / "a.arff"))
    assert np.bincount(data.labels).tolist() == [49, 50, 1] and said(data.warnings, "only 1 row")


def test_listed_classes_keep_their_order_and_are_not_merged(read):
    counts = dict.fromkeys("abcA", 20)
    assert read(counts, classes=["c", "a", "b"]).classes == ("c", "a", "b")
    with pytest.raises(UserError, match=r"dataset\.match_case=true"):
        read(counts, classes=["a", "A", "b"])
    assert read(counts, classes=["a", "A", "b"], match_case=True).classes == ("a", "A", "b")


def test_files_that_each_have_a_class_of_their_own(read, tmp_path):
    read(dict.fromkeys("abd", 20), "test.csv")
    keys = {"counts": dict.fromkeys("abc", 20), "test_path": str(tmp_path / "test.csv")}
    with pytest.raises(UserError, match=r"Spell the labels alike.*dataset\.classes=all"):
        read(**keys)
    assert read(**keys, classes="all").classes == tuple("abcd")


def ratings():
    return sparse.eye_array(90, format="csr"), np.resize(np.arange(2, 11) / 2, 90)


def test_a_measurement_makes_no_classes_beside_sparse_rows_or_in_the_estimator():
    assert np.array_equal(load(source="python", loader=ratings).labels, ratings()[1])
    with pytest.raises(UserError, match="looks continuous"):
        LDPMixtureClassifier().fit(np.ones((620, 1)), np.resize(np.arange(18.0, 80), 620))


def test_images_in_a_libsvm_file(tmp_path):
    x, y = load_digits(return_X_y=True)
    keys = {"source": "file", "path": str(tmp_path / "a.svm")}
    dump_svmlight_file(x, y, keys["path"], zero_based=False)
    data = load(**keys, image=[8, 8])
    assert np.array_equal(encoded(data), x / 16) and not said(data.warnings, "from 0")
    with pytest.raises(UserError, match="needs 784 numeric columns"):
        load(**keys, image=[28, 28])
    dump_svmlight_file(x, y, keys["path"], zero_based=True)  # whose first pixel is always blank
    assert said(load(**keys, image=[8, 8]).warnings, "from 0 or from 1")
