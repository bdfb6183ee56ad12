"""Random tables, and the forms and dialects in which people save them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd

from tests.data.samples import as_csv, as_workbook

WORDS = ["red", "New York", "Québec", "a,b", "x;y", "it's", "50% off", "{z}", "naïve café", "£"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_table(rng):
    """Whole numbers, fractions and words with some gaps, then two classes."""
    n_rows, columns = rng.integers(25, 60), {}
    for at in range(rng.integers(2, 6)):
        values = pick(
            rng,
            rng.integers(-50, 5000, n_rows),
            rng.normal(0, 10.0 ** rng.integers(-1, 5), n_rows).round(rng.integers(1, 5)),
            rng.choice(rng.choice(WORDS, 3, replace=False), n_rows),
        )
        gaps = rng.random(n_rows) < pick(rng, 0, 0.1)
        columns[f"{pick(rng, 'x', 'dose ', 'größe_')}{at}"] = pd.Series(values).mask(gaps)
    labels = pick(rng, ["no", "yes"], [0, 1], [-1, 1], ["class a", "class b"])
    return pd.DataFrame(columns).assign(label=rng.permutation(np.resize(labels, n_rows)))


def encode(rng, text):
    text = text.replace("\n", pick(rng, "\n", "\r\n", "\r"))
    return text.encode(pick(rng, "utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"))


def delimited(rng, table):
    header = pick(rng, True, True, False)
    text = as_csv(
        table,
        sep=pick(rng, *",;\t|"),
        decimal=pick(rng, ".", ","),
        na_rep=pick(rng, "", "?", "NA", "null"),
        quoting=pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        quotechar=pick(rng, '"', '"', "'"),
        header=header,
        index=pick(rng, False, True),
    )
    return encode(rng, pick(rng, "", "Survey\n\n") + text + pick(rng, "", "\n", "\nSource: us\n"))


def arff(rng, table):
    """Weka's specification, and KEEL's dialect."""
    quote, gap = pick(rng, "'", '"'), pick(rng, "?", "<null>")

    def spell(value):
        if not isinstance(value, str):
            return gap if pd.isna(value) else repr(value)
        return value if value.isalnum() else quote + value.replace("'", "\\'") + quote

    lines = ["% made up", f"@{pick(rng, 'relation', 'RELATION')} {spell('a table')}"]
    for name, column in table.items():
        kind = pick(rng, " numeric", "\tREAL", " real [-1e9, 1e9]", " integer[0,9]")
        if column.dtype.kind not in "if" or name == "label":
            values = pick(rng, ",", ", ").join(map(spell, column.dropna().unique().tolist()))
            kind = pick(rng, "", " ", "\t") + "{" + values + "}"
        lines.append(f"@attribute {spell(name)}{kind}")
    lines += [*pick(rng, [], ["@outputs label"]), "@data"]
    for row in table.astype(object).to_numpy().tolist():
        lines.append(pick(rng, ",", ", ", " ", "\t", " , ").join(map(spell, row)))
    return encode(
        rng, "".join(line + pick(rng, "\n", "\n", "\n\n", " % it's so\n") for line in lines)
    )


def excel(rng, table):
    def shift(sheet):
        sheet.insert_rows(1, pick(rng, 1, 3))
        sheet.insert_cols(1, pick(rng, 1, 2))
        sheet["A1"] = pick(rng, None, None, "Survey")

    return as_workbook(table, pick(rng, shift, lambda sheet: None))


def parquet(rng, table):
    words = table.select_dtypes(exclude="number")
    table = table.astype(dict.fromkeys(words, pick(rng, object, "category", "string")))
    indexed = pick(rng, table, table.set_index(table.columns[0]), table.set_axis(table.index * 2))
    return indexed.to_parquet(compression=pick(rng, None, "snappy", "zstd"))


def random_matrix(rng):
    """Sparse rows, whose first and last columns are in use, and their labels."""
    matrix = rng.normal(size=(30, 8)).round(3) * (rng.random((30, 8)) < 0.4)
    matrix[0, [0, -1]] = 1
    return matrix + 0.0, rng.permutation(np.arange(30) % 2)


def libsvm(rng, matrix, labels):
    base, space, names = pick(rng, 0, 1), pick(rng, " ", "\t"), pick(rng, ["-1", "+1"], "01", "12")
    lines = [
        space.join([names[label], *(f"{at + base}:{row[at]}" for at in np.flatnonzero(row))])
        for row, label in zip(matrix, labels, strict=True)
    ]
    return encode(rng, "".join(line + pick(rng, "\n", " \n", " # so\n") for line in lines))


def sparse_arff(rng, matrix, labels):
    lines = ["@relation r", *(f"@attribute x{at} real" for at in range(matrix.shape[1]))]
    lines += ["@attribute y {'a, b', c}", "@data"]
    for row, label in zip(matrix, labels, strict=True):
        pairs = [*(f"{at} {row[at]}" for at in np.flatnonzero(row)), *[f"{len(row)} c"] * label]
        lines.append("{" + pick(rng, ",", ", ", "\t").join(pairs) + pick(rng, "}", " } % so"))
    return encode(rng, "\n".join(lines))


def pack(rng, content):
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table", content)
    level = int(rng.integers(1, 10))
    packed = gzip.compress(content, level), bz2.compress(content, level), zipped.getvalue()
    return pick(rng, content, content, *packed, lzma.compress(content, preset=0))
