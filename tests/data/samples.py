"""Small tables, and shorthands for loading them."""

import io
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from moebench.data.load import load_dataset
from moebench.data.splits import Splitting
from moebench.settings.data import DataSettings


def load(data_dir=None, **keys):
    return load_dataset(DataSettings.parse(keys), data_dir)


def load_text(folder, content, name="table.csv", **keys):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load(path=path, **keys)


def patients(n_rows=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 80, n_rows),
            "income": rng.uniform(900, 90_000, n_rows).round(2),
            "change": rng.normal(size=n_rows).round(3),
            "city": rng.choice(["Québec", "Zürich", "New York"], n_rows),
            "outcome": rng.choice(["sick", "well"], n_rows),
        }
    )
    table.loc[[3, 9], "income"] = np.nan
    table.loc[5, "city"] = None
    return table


def as_csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n", **options})


def as_workbook(table, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in [list(table), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]:
        book.active.append(row)
    edit(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def encoded(dataset):
    """All rows, through a preprocessor fitted on all of them."""
    rows = dataset.rows(np.arange(len(dataset.labels)))
    return dense(dataset.preprocessor().fit(rows).transform(rows))


def said(lines, *parts):
    return any(all(part in line for part in parts) for line in lines)


def public_data(name):
    if not os.environ.get("MOEBENCH_TEST_DATA"):
        pytest.skip("MOEBENCH_TEST_DATA does not name a folder of public data")
    return Path(os.environ["MOEBENCH_TEST_DATA"]).resolve() / name


def train_and_test(data, seed, test_size=0.25):
    rows = Splitting(test_size).split(data, seed)
    return rows.train, rows.test
