"""Rows that are no data, values that change their type, content that hides, and our own advice."""

import gzip
import io
import pickle
import re
import zipfile
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from moebench.core.errors import UserError
from tests.data.samples import as_csv, as_workbook, encoded, load_text, patients, said

TABLE = patients()
NUMBERS = TABLE.drop(columns="city").assign(outcome=(TABLE["outcome"] == "well") * 1)
WORDS = TABLE[["city", "outcome"]].assign(city=TABLE["city"].fillna("Oslo"))
ARFF = "@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    load = partial(load_text, tmp_path_factory.mktemp("tables"), repeats="coincide")
    load_once = cache(load)  # many tests share a clean twin

    def read(content, **keys):
        content = as_csv(content) if isinstance(content, pd.DataFrame) else content
        return load(content, **keys) if keys else load_once(content)

    return read


def with_row(table, at, cells):
    row = pd.DataFrame([list(cells)], columns=table.columns)
    return pd.concat([table[:at].astype(object), row, table[at:].astype(object)])


def archive(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in parts.items():
            packed.writestr(name, content)
    return file.getvalue()


NO_DATA = {
    "a second header": (NUMBERS, 0, ["Alter", "Einkommen", "Änderung", "Befund"]),
    "a second header above words": (WORDS, 0, ["Stadt", "Befund"]),
    "units": (TABLE, 0, ["years", "€/year", "%", None, None]),
    "types": (TABLE, 0, ["int64", "float64", "float64", "object", "object"]),
    "the header in capitals": (TABLE, 30, [name.upper() for name in TABLE]),
    "a heading": (TABLE, 30, ["Second ward", None, None, None, None]),
    "sums": (NUMBERS, 60, NUMBERS.sum()),
    "sums on top": (NUMBERS, 0, NUMBERS.sum()),
    "sums with a name": (NUMBERS, 60, ["Summe", *NUMBERS.sum().round(2)[1:]]),
    "means": (NUMBERS, 60, NUMBERS.mean()),
    "rounded means": (NUMBERS, 60, ["Average", *NUMBERS.mean().round(1)[1:]]),
}


@pytest.mark.parametrize("save", [as_csv, pytest.param(as_workbook, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("kind", NO_DATA)
def test_a_row_that_is_no_data_is_skipped_and_named(read, kind, save):
    table, at, cells = NO_DATA[kind]
    messy = read(save(with_row(table, at, cells)))
    assert messy.fingerprint == read(table).fingerprint
    assert said(messy.notes, f"Skipped row {at + 2} ")


def test_of_two_headers_the_one_that_has_the_target_gives_the_names(read):
    data = read("a,b,c,d,e\n" + as_csv(TABLE), target="outcome")
    assert data.fingerprint == read(TABLE).fingerprint and "city" in data.features


def test_a_header_of_numbers_may_repeat(read):
    text = as_csv(with_row(NUMBERS, 30, [0, 1, 2, 0]).set_axis([0, 1, 2, 0], axis=1))
    assert read(text, header=True).fingerprint == read(NUMBERS).fingerprint


def test_an_odd_example_is_still_one(read):
    table = with_row(TABLE, 60, ["refused", "refused", "refused", "Oslo", "sick"])
    assert len(read(table, numeric=["age", "income", "change"]).labels) == 61
    assert (
        len(read("doors,y\n" + "2,1\n4,2\n5more,U\n" * 9, positive="U", categorical="doors").labels)
        == 27
    )


@pytest.mark.parametrize(
    ("classes", "stray"), [(["a", "b"], "aa"), (["a", "b", "c"], 7), ([0, 1], 0.5)]
)
def test_a_stray_label_is_named_however_many_classes_there_are(read, classes, stray):
    table = TABLE.assign(outcome=np.resize(classes, 60))
    messy = with_row(table, 10, [1, 2, 3, "Oslo", stray])
    for keys in ({}, {"positive": classes[0]}):
        remedy = "classes" if len(classes) > 2 and not keys else "negative"
        with pytest.raises(UserError, match=rf"'{stray}' in .*row 12 .*dataset\.{remedy}"):
            read(messy, **keys)
    sides = {"positive": classes[0], "negative": classes[1:]}
    assert read(messy, **sides).fingerprint == read(table, **sides).fingerprint


def test_a_rare_class_is_no_slip_once_it_is_named_or_declared(read):
    messy = with_row(TABLE, 10, [1, 2, 3, "Oslo", "dead"])
    assert len(read(messy, positive=["sick", "dead"]).labels) == 61
    rows = "1,a\n1,b\n" * 10 + "3,c\n"
    assert len(read(ARFF.replace("b}", "b,c}") + rows, positive="a").labels) == 21


def renamed(names):
    return as_csv(NUMBERS.set_axis(names, axis=1))


def with_cell(value, column="income"):
    return TABLE.assign(**{column: TABLE[column].astype(object).mask(TABLE.index == 3, value)})


def with_city(values):
    return TABLE.assign(city=np.resize(values, 60))


ABC = with_city(["a", "b", "c"])
TENTHS = with_city([1.2, 3.4, 1.3])
ADVICE = {  # the file; what the message offers; the keys that follow it; the clean twin
    "pandas' names": (renamed([0, 1, 2, 0]), "header=true", {"header": True}, NUMBERS),
    "names counted twice": (renamed([0, 0, 1, 0]), "header=true", {"header": True}, NUMBERS),
    "wavelengths": (renamed([400, 450, 500, 0]), "header=true", {"header": True}, NUMBERS),
    "long lists": (with_city(["2", "13,25", "2,5"]), "categorical", {"categorical": "city"}, ABC),
    "lists": (with_city(["2", "1,2", "2,3"]), "categorical", {"categorical": "city"}, ABC),
    "no lists": (with_city(["1,2", "3,4", "1,3"]), "numeric", {"numeric": "city"}, TENTHS),
    "a word": (with_cell("refused"), "numeric", {"numeric": "income"}, TABLE),
    "an infinity": (with_cell(np.inf), "numeric", {"numeric": "income"}, TABLE),
    "another delimiter": (as_csv(NUMBERS, sep="~"), "delimiter", {"delimiter": "~"}, NUMBERS),
    "a name like a tag": (renamed(["<a>", *"bcd"]), "format=csv", {"format": "csv"}, NUMBERS),
    "records": (
        TABLE.assign(tags=[[1]] * 60).to_parquet(),
        "drop",
        {"drop": "tags"},
        TABLE,
    ),
}


@pytest.mark.parametrize("kind", ADVICE)
def test_advice_leads_to_the_clean_twin(read, kind):
    content, offered, keys, twin = ADVICE[kind]
    with pytest.raises(UserError, match=rf"dataset\.{offered}"):
        read(content)
    assert read(content, **keys).fingerprint == read(twin).fingerprint


@pytest.mark.parametrize("cell", ["12 kg", "<5"])
def test_no_advice_throws_a_measurement_away(read, cell):
    with pytest.raises(UserError, match=r"row 5 .*plain number") as error:
        read(with_cell(cell))
    assert "dataset.numeric" not in str(error.value)


@pytest.mark.parametrize("index", [np.arange(60) % 7, np.resize(["u", "v"], 60)])
def test_a_saved_index_is_kept_by_the_key_that_the_account_names(read, index):
    text = as_csv(TABLE.set_axis(index), index=True)
    (key,) = re.findall(r"saved index \(dataset\.(\w+)", " ".join(read(text).notes))
    twin = TABLE.set_axis(pd.Index(index, name="kept")).reset_index()
    assert read(text, **{key: "column_1"}).fingerprint == read(twin).fingerprint


@pytest.mark.parametrize("save", [as_csv, pytest.param(as_workbook, marks=pytest.mark.heavy)])
@pytest.mark.parametrize(
    "codes",
    [["007", "07", "7"], ["25", "25.1", "25.10"], [f"{10**20 + at}" for at in range(3)]],
)
def test_codes_keep_every_digit(read, save, codes):
    assert read(save(with_city(codes)), categorical="city").fingerprint == read(ABC).fingerprint


@pytest.mark.parametrize("save", [as_csv, as_workbook])
def test_codes_with_leading_zeros_are_categories(read, save):
    content = save(with_city(["041", "250", "410"]))
    assert read(content).fingerprint == read(ABC).fingerprint
    assert read(content, numeric="city").features["city"].min() == 41


def test_a_padded_code_far_down_the_file(read):
    rows = [f"{np.sin(at):.3f},{90210 + at % 5},{'ab'[at % 2]}\n" for at in range(1500)]
    data = read("".join(["x,zip,y\n", *rows, "0.5,02139,a\n"]))
    assert "02139" in data.features["zip"].cat.categories and data.features["x"].dtype == float


def test_fractions_of_one_width_are_numbers(read):
    padded = TABLE.assign(change=[f"{size:07.3f}" for size in TABLE["change"].abs()])
    assert read(padded).fingerprint == read(TABLE.assign(change=TABLE["change"].abs())).fingerprint


@pytest.mark.parametrize("save", [as_csv, as_workbook])
@pytest.mark.parametrize(
    ("word", "other"), [("NA", None), ("Na", None), ("Na", "K"), ("null", None)]
)
def test_a_word_that_is_spelled_like_a_gap(read, save, word, other):
    city = np.resize(np.array(["EU", word, other], object), 60)
    found = encoded(read(save(TABLE.assign(city=city))))[:3, 3:]
    assert found.sum(0).tolist() == found.sum(1).tolist() == [1, 1, 1]


def test_na_is_a_gap_where_no_cell_is_empty(read):
    assert read(as_csv(TABLE, na_rep="NA")).fingerprint == read(TABLE).fingerprint


def test_codes_among_labels_are_not_merged(read):
    table = TABLE.assign(outcome=["25", "25.1", "25.10"] * 20)
    with pytest.raises(UserError, match=r"'25\.1' and '25\.10', which are one number"):
        read(table, categorical="outcome", positive="25.10")


def test_whole_numbers_are_one_category_with_or_without_a_point(read):
    table = with_city(["1", "2", "3", "1.0", "2.0", "3.0"])
    assert read(table, categorical="city").fingerprint == read(ABC).fingerprint


@pytest.mark.parametrize(("other", "lists"), [("age", ["2", "1,2"]), ("income", ["1,15", "2,13"])])
def test_lists_are_noticed_among_semicolons(read, other, lists):
    with pytest.raises(UserError, match="lists of answers"):
        read(as_csv(with_city(lists)[[other, "city", "outcome"]], sep=";"))


@pytest.mark.parametrize("save", [as_csv, as_workbook])
def test_per_cent_beside_fractions(read, save):
    with pytest.raises(UserError, match=r"'2%' beside numbers such as 0\.2"):
        read(save(with_city(np.array([0.2, 0.3, "2%"], dtype=object))))
    same_unit = with_city(np.array([20, 30, "2%"], dtype=object))
    assert read(save(same_unit)).fingerprint == read(with_city([20, 30, 2])).fingerprint


@pytest.mark.parametrize("form", ["'{}'", '="{}"', '"{}"'])
def test_quoted_numbers_are_numbers(read, form):
    quoted = TABLE.assign(age=TABLE["age"].map(form.format))
    assert read(quoted).fingerprint == read(TABLE).fingerprint


def test_a_hidden_sheet_is_read_only_by_name(read):
    def add_hidden(sheet):
        hidden = sheet.parent.create_sheet("old")
        hidden.sheet_state = "hidden"
        for at in range(200):
            hidden.append([at * 7 % 31, at % 2])

    book = as_workbook(TABLE, add_hidden)
    assert read(book).fingerprint == read(TABLE).fingerprint and said(read(book).notes, "'old'")
    assert len(read(book, sheet="old").labels) == 200


def test_a_merged_cell_fills_its_rows_and_columns(read):
    table = TABLE.sort_values("outcome", ignore_index=True).assign(income=lambda t: t["age"])

    def merge(sheet):
        sheet.insert_rows(1)
        sheet["A1"], sheet["A63"] = "Patients", "Source: the clinic"
        for cells in ("A1:E1", "E3:E9", "A20:B20", "A63:E63"):
            sheet.merge_cells(cells)

    assert read(as_workbook(table, merge)).fingerprint == read(table).fingerprint


def test_a_remark_far_beside_the_table(read):
    book = as_workbook(TABLE, lambda sheet: sheet.cell(1, 5000, "checked"))
    assert said(read(book).notes, "empty columns", "and 44 more")


def test_a_formula_without_a_value_stops_unless_its_cell_is_no_data(read):
    with pytest.raises(UserError, match=r"Cell C\d+ .* never computed"):
        read(as_workbook(TABLE.assign(change=["=A2*2", *TABLE["change"][1:]])))
    below = as_workbook(TABLE, lambda sheet: sheet.append(["=SUM(A2:A61)", "=SUM(B2:B61)"]))
    assert read(below).fingerprint == read(TABLE).fingerprint


@pytest.mark.parametrize("names", [["age"], ["age", "income"]])
def test_a_named_index_is_a_column(read, names):
    assert read(TABLE.set_index(names).to_parquet()).fingerprint == read(TABLE).fingerprint


def test_a_key_that_the_format_has_no_use_for_is_named(read):
    assert said(
        read(TABLE.to_parquet(), skip_rows=0, sheet="x").warnings, "skip_rows, dataset.sheet"
    )


def test_sparse_files_take_markers_of_gaps_and_refuse_categories(read):
    assert read("1 1:2\n0 1:-999\n", missing="-999").features.toarray().tolist() == [[2], [0]]
    with pytest.raises(UserError, match=r"dataset\.categorical cannot apply"):
        read("1 1:2\n0 1:3\n", categorical="1")


def test_keel_names_the_target(read):
    header = "@relation r\n@attribute y{a, b}\n@attribute x real[0.0, 9.0]\n@attribute id integer\n"
    keel = header + "@inputs x\n@outputs y\n@data\na, 1.5, 7\nb, <null>, 8\n"
    assert read(keel).fingerprint == read("x,y\n1.5,a\n?,b\n").fingerprint


@pytest.mark.parametrize("row", ["1,a,{2}", "1 a {0.5}", "{0 1}, {2}"])
def test_weights_are_named(read, row):
    with pytest.raises(UserError, match=r"Line 6 .*weight"):
        read(ARFF + f"2,b\n{row}\n")


def saved(save, *arrays):
    save(file := io.BytesIO(), *arrays)
    return file.getvalue()


OTHER_FORMATS = {
    "npy": lambda: saved(np.save, np.eye(9)),
    "npz": lambda: saved(np.savez, np.eye(9), np.ones(9)),
    "pickle": lambda: pickle.dumps(TABLE),
    "feather": lambda: saved(TABLE.to_feather),
    "JSON lines": lambda: TABLE.to_json(orient="records", lines=True),
    "HTML": lambda: TABLE.to_html(),
    "OpenDocument": lambda: archive({"mimetype": "", "content.xml": ""}),
    "prose": lambda: "Dear all\nhere it is at last\nBest\n",
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_another_format_gets_the_list_of_ours(read, name):
    with pytest.raises(UserError, match="Excel, Parquet, ARFF and LIBSVM") as error:
        read(OTHER_FORMATS[name]())
    assert "encoding" not in str(error.value)


def edited_sheet(old, new):
    book = zipfile.ZipFile(io.BytesIO(as_workbook(TABLE)))
    assert old in book.read("xl/worksheets/sheet1.xml")
    return archive({name: book.read(name).replace(old, new) for name in book.namelist()})


def test_a_workbook_is_measured_by_its_cells_and_not_by_what_it_declares(read):
    declared = edited_sheet(b'ref="A1:E61"', b'ref="A1:XFD1048576"')
    assert read(declared).fingerprint == read(TABLE).fingerprint
    with pytest.raises(UserError, match="limit"):
        read(edited_sheet(b'r="E61"', b'r="XFD1048576"'))
    with pytest.raises(UserError, match=r"dataset\.max_cells"):
        read(edited_sheet(b'r="E61"', b'r="Z1000"'), max_cells=10_000)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda book: archive({"a.xlsx": book})])
def test_a_workbook_is_measured_unpacked(read, pack):
    padded = edited_sheet(b"<sheetData>", b"<sheetData>" + b" " * 10**6)
    with pytest.raises(UserError, match=r"dataset\.max_bytes"):
        read(pack(padded), max_bytes=10**5)
