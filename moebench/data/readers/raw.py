"""A file being read, and its table as stored, before any column is interpreted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.digests import digest
from moebench.core.errors import UserError
from moebench.data import cells
from moebench.settings.data import DataSettings, key_name

_CELLS_OF_SPARSE_COLUMN = 100  # it costs a weight in each expert, even where it is empty


@dataclass
class Expected:
    """What is known of a file to predict. Its rows may be too few to show any of it."""

    names: list[str]  # of the features; none if the fitted file had no header
    texts: list[str]  # the columns whose cells stay as they are written
    width: int  # the number of features
    delimiter: str  # of the fitted file, if it had one
    decimal: str
    earlier: "RawTable | None" = None  # the piece of the file before the one in hand


@dataclass
class Reading:
    """One file being read: its name for messages, the user's choices, and notes for the user."""

    name: str
    settings: DataSettings
    prefix: str = "dataset."
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unnamed: set[str] = field(default_factory=set)  # columns whose names we made up
    renamed: dict[str, str] = field(default_factory=dict)  # second columns of a name, to that name
    expected: Expected | None = None  # with it, no row is left out

    def key(self, key: str, value: str | None = None) -> str:
        """A key, or its assignment, as the user would type it."""
        return key_name(self.prefix, key) + ("" if value is None else f"={value}")

    def check_size(self, n_cells: int, n_sparse_columns: int = 0, is_partial: bool = False) -> None:
        weights = _CELLS_OF_SPARSE_COLUMN * n_sparse_columns
        if max(n_cells, weights) > self.settings.max_cells:
            why = f"{n_sparse_columns:,} columns, which count as " if weights > n_cells else ""
            raise UserError(
                f"{'The start of ' * is_partial}{self.name} has {why}about "
                f"{max(n_cells, weights):,} cells, over the limit of {self.settings.max_cells:,}. "
                "If there is memory for them, at about 30 bytes a cell, raise "
                f"{self.key('max_cells')}."
            )

    def check_bytes(self, n_bytes: int) -> None:
        if n_bytes > self.settings.max_bytes:
            raise UserError(
                f"{self.name} holds more than the limit of {self.settings.max_bytes:,} bytes, "
                f"unpacked. If there is memory for them, raise {self.key('max_bytes')}."
            )

    def warn_if_set(self, *keys: str) -> None:
        """For keys that mean nothing in this file's format. A second file may need them."""
        if unused := [self.key(k) for k in keys if getattr(self.settings, k) not in (None, ())]:
            self.warnings.append(f"The format of {self.name} has no use for {', '.join(unused)}.")

    def unsupported(self, what: str) -> UserError:
        return UserError(
            f"{self.name} {what}. moebench reads delimited text such as CSV, Excel, Parquet, ARFF "
            "and LIBSVM, each also packed alone with gzip, bzip2, xz, zstd or zip."
        )

    @contextmanager
    def parsing(self, form: str) -> Iterator[None]:
        """Around a library's reader, which may raise anything on a damaged file."""
        try:
            yield
        except (UserError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
            raise UserError(f"Cannot read {self.name} {form} ({cause}).") from error


@dataclass
class RawTable:
    frame: pd.DataFrame
    rows: list[tuple[str, np.ndarray]]  # each file's name, and its number for each of its rows
    named: bool = True  # False where the file has no header
    decimal: str = "."
    declared: set[str] = field(default_factory=set)  # columns that the file calls categorical
    delimiter: str = ""

    def place(self, position: int) -> str:
        """Where the user finds a row of the frame."""
        for name, numbers in self.rows:
            if position < len(numbers):
                return f"row {numbers[position]} of {name}"
            position -= len(numbers)
        raise IndexError(position)


@dataclass
class SparseTable:
    matrix: sparse.csr_array  # the target is one of its columns; NaN is a missing cell
    names: list[str]
    nominal: dict[int, list[str]] = field(default_factory=dict)  # such columns hold list positions

    @property
    def is_libsvm(self) -> bool:
        return self.names[:2] == ["label", "column_0"]

    @property
    def declarations(self) -> str:
        """A digest of its columns. A LIBSVM file declares none."""
        return "" if self.is_libsvm else digest([self.names, sorted(self.nominal.items())])


def column_names(header: list[Any], reading: Reading) -> list[str]:
    """Tidy, distinct names. A column without one is column_1, column_2 and so on."""
    names: dict[str, None] = {}
    target = cells.name_key(reading.settings.target or "")
    for at, cell in enumerate(header, start=1):
        name = cells.tidy(cell).strip("'\"")
        if not name or re.fullmatch(r"Unnamed: [\d.]+", name):
            name = f"column_{at}"
            reading.unnamed.add(name)
        if name in names:
            if target and cells.name_key(name) == target:
                raise UserError(
                    f"{reading.key('target')}: {reading.name} has two columns named {name!r}. "
                    "Rename one."
                )
            reading.renamed[f"{name}_{at}"] = name
            reading.notes.append(f"A second column {name!r} is called '{name}_{at}'.")
        while name in names:
            name = f"{name}_{at}"
        names[name] = None
    return list(names)
