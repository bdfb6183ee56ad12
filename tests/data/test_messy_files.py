"""A file as people really save it gives the numbers of its clean twin."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from moebench.core.errors import UserError
from moebench.data.cells import find_name
from moebench.data.readers.reading import read_table
from tests.data.samples import as_csv, encoded, load, load_text, patients, said

TABLE = patients()
CLEAN = as_csv(TABLE)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
DAYS = pd.date_range("2024-01-03", periods=len(TABLE), freq="9D")
SWAP_MARKS = str.maketrans(",.", ".,")


def respelled(column, spell, **options):
    return as_csv(TABLE.assign(**{column: TABLE[column].map(spell, "ignore")}), **options)


def dated(form):
    return as_csv(pd.concat([pd.Series(DAYS.strftime(form), name="day"), TABLE], axis=1))


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("folder/table.csv", text)
    return buffer.getvalue()


def workbook(table=TABLE, **options):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        pd.DataFrame(["Read me"]).to_excel(writer, sheet_name="Notes")
        table.to_excel(writer, sheet_name="Data", **options)
    return buffer.getvalue()


def arff(rows):
    return (
        "% A comment\n@RELATION two words\n@attribute age\tinteger\n@attribute income INTEGER\n"
        "@attribute 'change' real\n@attribute city {'Québec',Zürich,'New York',Oslo}\n"
        "@attribute outcome {well,sick,unused}\n@DATA\n" + rows
    )


TWINS = {
    "semicolons and decimal commas": lambda: as_csv(TABLE, sep=";", decimal=","),
    "the same without a header": lambda: as_csv(TABLE, sep=";", decimal=",", header=False),
    "quoted decimal commas": lambda: as_csv(TABLE, decimal=","),
    "Excel's sep line": lambda: "sep=;\n" + as_csv(TABLE, sep=";"),
    "tabs": lambda: as_csv(TABLE, sep="\t"),
    "bars": lambda: as_csv(TABLE, sep="|"),
    "aligned with spaces": lambda: as_csv(TABLE, sep="~", na_rep="NA", quoting=2).replace(
        "~", "  "
    ),
    "BOM": lambda: CLEAN.encode("utf-8-sig"),
    "UTF-16": lambda: CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": lambda: CLEAN.encode("utf-16-be"),
    "Windows-1252": lambda: CLEAN.encode("cp1252"),
    "CRLF": lambda: CLEAN.replace("\n", "\r\n"),
    "CR": lambda: CLEAN.replace("\n", "\r"),
    "title rows": lambda: "Patients\nExported 3 May, by the clinic\n\n" + CLEAN,
    "padded title rows": lambda: "Patients,,,,\nYear,2024,,,\n,,,,\n" + CLEAN,
    "a title without a header": lambda: "|1x3 Cross validator\n" + "".join(LINES),
    "comments": lambda: "# a, b, c, d, e\n" + HEADER + "# note\n" + "".join(LINES),
    "NumPy's header": lambda: "# " + CLEAN,
    "empty rows": lambda: "\n" + HEADER + "\n,,,,\n  \n".join(LINES) + "\n\n",
    "a footer": lambda: CLEAN + "\nSource: the clinic\n",
    "a padded footer": lambda: CLEAN + "Source: the clinic,,,,\n",
    "a total": lambda: CLEAN + "Total,1000,2,,\n",
    "joined files": lambda: "".join([HEADER, *LINES[:20], HEADER, *LINES[20:]]),
    "no header": lambda: "".join(LINES),
    "numbers as names": lambda: "0,1,2,3,4\n" + "".join(LINES),
    "delimiters at line ends": lambda: HEADER + "".join(LINES).replace("\n", ",\n"),
    "padded cells": lambda: CLEAN.replace(",", " ,  "),
    "padded quotes": lambda: as_csv(TABLE, quoting=1).replace(",", ", "),
    **{f"{gap} for missing": lambda g=gap: as_csv(TABLE, na_rep=g) for gap in ("?", "NA", " n/A")},
    "a spreadsheet's errors": lambda: as_csv(TABLE.fillna({"city": ""}), na_rep="#DIV/0!"),
    "a saved index": lambda: as_csv(TABLE.set_axis(TABLE.index[::-1] * 3), index=True),
    "an index saved twice": lambda: as_csv(pd.read_csv(io.StringIO(TABLE.to_csv())), index=True),
    "a named index": lambda: as_csv(TABLE.reset_index()),
    "an index without a header": lambda: as_csv(TABLE, index=True, header=False),
    "R's row names": lambda: as_csv(TABLE, index=True, index_label=False),
    "labels in any case": lambda: CLEAN.replace("sick", "SICK ", 9).replace("well", "Well.", 3),
    "categories in any case": lambda: CLEAN.replace("New York", "new  york", 4),
    "decomposed accents": lambda: CLEAN.replace("é", "e\u0301", 4),
    "full-width letters": lambda: CLEAN.replace("sick", "ｓｉｃｋ", 1).replace("7", "７", 3),
    "dollars": lambda: respelled("income", "${:,.2f}".format),
    "euros": lambda: respelled(
        "income", lambda x: f"{x:,.2f} €".translate(SWAP_MARKS), sep=";", decimal=","
    ),
    "accountants' minus": lambda: respelled("change", lambda x: f"({-x})" if x < 0 else f"+{x}"),
    "trailing minus": lambda: respelled("change", lambda x: f"{-x}-" if x < 0 else x),
    "scientific": lambda: respelled("change", "{:.5E}".format),
    **{
        f"dates as {form}": lambda f=form: dated(f)
        for form in ("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ")
    },
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "bzip2": lambda: bz2.compress(CLEAN.encode()),
    "xz": lambda: lzma.compress(CLEAN.encode()),
    "zip": lambda: zipped(CLEAN),
    "Excel": lambda: workbook(index=False),
    "Excel from cell C4, with dates": lambda: workbook(
        TABLE.set_axis(DAYS.rename("day")), startrow=3, startcol=2
    ),
    "Parquet": lambda: TABLE.set_axis(TABLE.index * 2).to_parquet(),
    "Parquet with categories": lambda: TABLE.astype({"city": "category"}).to_parquet(),
    "ARFF": lambda: arff(as_csv(TABLE, header=False, na_rep="?").replace("New York", "'New York'")),
    "ARFF without quotes": lambda: arff(as_csv(TABLE, header=False, na_rep="?")),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load_text(tmp_path_factory.mktemp("clean"), CLEAN)


def test_the_clean_file_is_read_as_written(clean):
    numbers = ["age", "income", "change"]
    np.testing.assert_array_equal(clean.features[numbers], TABLE[numbers])
    assert clean.features["city"].astype(object).fillna("").tolist() == list(
        TABLE["city"].fillna("")
    )
    assert np.array_equal(clean.labels > 0, TABLE["outcome"] == "well")
    assert said(clean.notes, "last column", "'outcome'") and clean.warnings == []
    assert said(clean.notes, "60 rows, 3 numeric and 1 categorical columns, 3 missing cells")


@pytest.mark.parametrize("form", TWINS)
def test_twin(tmp_path, clean, form):
    twin = load_text(tmp_path, TWINS[form]())
    assert np.array_equal(encoded(twin), encoded(clean))
    assert np.array_equal(twin.labels, clean.labels)
    assert twin.fingerprint == clean.fingerprint and twin.warnings == []


def test_odd_paths_and_names(tmp_path, clean, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "é, a=b ~[1].csv").write_text(CLEAN.replace("outcome", "Final  Outcome "), "utf-8")
    assert load(path="~/é, a=b ~[1].csv", target="final_outcome").fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (as_csv(TABLE, sep=":"), {"delimiter": ":"}),
        (CLEAN.encode("cp037"), {"encoding": "cp037"}),
        ("a,b,c,d,e\n" + CLEAN, {"skip_rows": 1}),
        ("9,4,7,city,outcome\n" + "".join(LINES), {"header": True}),
        (as_csv(TABLE, na_rep="unknown"), {"missing": "Unknown"}),
        (as_csv(TABLE.fillna({"city": ""}), na_rep="refused"), {"numeric": "income"}),
        (as_csv(TABLE.fillna({"income": np.inf})), {"missing": ["inf", "-inf"]}),
        (as_csv(TABLE.assign(note=[np.inf, "x"] * 30)), {"drop": "note"}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_overrides(tmp_path, clean, content, keys):
    assert load_text(tmp_path, content, **keys).fingerprint == clean.fingerprint


def test_sheets(tmp_path):
    assert said(load_text(tmp_path, workbook()).notes, "Sheet 'Data'", "dataset.sheet")
    with pytest.raises(UserError, match=r"no sheet 'Dat'.*'Notes', 'Data'"):
        load_text(tmp_path, workbook(), sheet="Dat")


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [("x;y\n1.234;a\n987;b\n", 1.234, 1234), ('x,y\n"1,234",a\n987,b\n', 1234, 1.234)],
)
def test_an_ambiguous_decimal_mark_must_be_named(tmp_path, text, point, comma):
    with pytest.raises(UserError, match=r"'1.234'.*dataset\.decimal"):
        load_text(tmp_path, text)
    assert load_text(tmp_path, text, decimal="point").features["x"].tolist() == [point, 987]
    assert load_text(tmp_path, text, decimal="comma").features["x"].tolist() == [comma, 987]


def test_a_decimal_comma_far_down_the_file(tmp_path):
    text = "x;y\n" + "1;a\n1;b\n" * 800 + "2,5;a\n"
    assert load_text(tmp_path, text, repeats="coincide").features["x"].iloc[-1] == 2.5


def test_a_word_in_a_first_row_of_numbers_is_not_taken_for_a_header(tmp_path):
    text = "5,oops,3,9,1\n" + "".join(f"{at % 7},2,{at},4,{at % 2}\n" for at in range(30))
    with pytest.raises(UserError, match=r"dataset\.header=true or dataset\.header=false"):
        load_text(tmp_path, text)


@pytest.mark.parametrize("header", ["", "left,right,winner\n"])
def test_a_table_of_words_with_or_without_a_header(tmp_path, header):
    text = header + "x,o,yes\no,o,no\nx,x,no\n" * 4
    assert len(load_text(tmp_path, text, repeats="coincide").labels) == 12


def test_case_can_matter(tmp_path):
    text = "piece,y\n" + "K,a\nk,b\nK,b\n" * 3
    assert said(load_text(tmp_path, text, repeats="coincide").notes, "'k'", "dataset.match_case")
    assert encoded(load_text(tmp_path, text, match_case=True, repeats="coincide"))[:2].tolist() == [
        [1, 0],
        [0, 1],
    ]


def test_read_table_keeps_every_column_and_numbers_its_rows(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("Title\n; Model A;Y;who\n0;0,5;1,25;me\n\n1;?;2,5;you\n")
    frame = read_table(path).frame
    assert list(frame) == ["Model A", "Y", "who"] and list(frame.index) == [3, 5]
    np.testing.assert_array_equal(frame[["Model A", "Y"]], [[0.5, 1.25], [np.nan, 2.5]])
    assert find_name(frame, "model a", "--target") == "Model A"
    with pytest.raises(UserError, match=r"--target: .*Did you mean 'Model A'"):
        find_name(frame, "Model B", "--target")
    with pytest.raises(UserError, match="--max-cells"):
        read_table(path, prefix="--", max_cells=2)


def test_a_column_in_two_currencies_is_refused(tmp_path):
    amounts = [f"{'$€'[row == 7]}{amount}" for row, amount in enumerate(TABLE.income.fillna(0))]
    with pytest.raises(UserError, match=r"'income' mixes \$ and €"):
        load_text(tmp_path, as_csv(TABLE.assign(income=amounts)))
