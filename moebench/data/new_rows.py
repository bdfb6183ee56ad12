"""The rows of a file to predict. The model says what each column holds, and the file has no say."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.dataset import Features
from moebench.data.dates import to_seconds
from moebench.data.new_columns import Columns
from moebench.data.preprocessing import Preprocessor
from moebench.data.readers.pieces import read_pieces
from moebench.data.readers.raw import Expected, RawTable, Reading, SparseTable
from moebench.data.readers.rows import SUMMARY
from moebench.data.schema import Schema
from moebench.settings.data import READER_KEYS, DataSettings, check_values


@dataclass
class NewRows:
    """A piece of the file."""

    features: Features  # of the examples; for a preprocessor that `is_parsed`
    is_example: np.ndarray  # for each row: not a second header, units or a total
    kept: dict[str, pd.Series]  # for each row
    labels: pd.Series | None  # the examples' cells
    decimal: str
    places: np.ndarray | None = None  # the examples' numbers in a dense file
    per_cent: tuple[int, ...] = ()  # the features whose signs were dropped
    share: float = 0.0  # of the file, up to its end

    def parts(self, size: int, share_before: float) -> Iterator["NewRows"]:
        """Of at most so many rows, but for any that are no examples."""
        count, starts = self.features.shape[0], np.flatnonzero(self.is_example)[::size]
        edges = [0, *starts[1:].tolist(), len(self.is_example)]
        for at, rows in enumerate(map(slice, edges, edges[1:])):
            some, done = slice(at * size, (at + 1) * size), min(1, (at + 1) * size / count)
            yield replace(
                self,
                features=self.features[some],
                is_example=self.is_example[rows],
                kept={name: column.iloc[rows] for name, column in self.kept.items()},
                labels=None if self.labels is None else self.labels.iloc[some],
                places=None if self.places is None else self.places[some],
                share=share_before + done * (self.share - share_before),
            )


class NewFile:
    """`options` are the user's reading keys, which outrank those of the fitted file."""

    def __init__(
        self, path: str, fitted: Preprocessor, options: dict[str, Any], keep: list[str]
    ) -> None:
        self.fitted, self.schema = fitted, Schema(**fitted.schema)
        given = check_values(options, prefix="--")
        inherited = {k: v for k, v in self.schema.settings.items() if k not in given}
        missing = [] if fitted.missing == list(cells.MISSING) else fitted.missing
        values = {**inherited, "missing": missing, "match_case": fitted.match_case, **given}
        self.settings = DataSettings(**check_values(values))
        self.columns = Columns(
            fitted, self.schema, self.settings.target or self.schema.target, keep
        )
        self.names = self.columns.names
        texts = [*(self.names[at] for at in fitted.categorical), *keep]
        texts += [self.columns.target] * (not all(map(_is_plain_number, self.schema.classes)))
        has_names = not self.columns.are_numbered
        expected = Expected(
            self.names * has_names, texts, len(self.names), self.schema.delimiter, fitted.decimal
        )
        self.reading = Reading(path, self.settings, "--", expected=expected)
        self.inherited = [self.reading.key(key) for key in READER_KEYS if key in inherited]
        if self.inherited:
            self.reading.notes.append(f"Read with the {', '.join(self.inherited)} of training.")
        self.is_first = True
        self.has_values: np.ndarray | None = None  # for each feature, in the pieces so far

    def __iter__(self) -> Iterator[NewRows]:
        reading = self.reading
        for table, share in read_pieces(reading):
            if self.is_first:  # the user did not ask for those keys here
                said = [*reading.warnings]
                reading.warnings[:] = [w for w in said if not any(k in w for k in self.inherited)]
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                rows = self._dense(table) if isinstance(table, RawTable) else self._sparse(table)
            if self.is_first:
                reading.warnings += [str(each.message) for each in caught]
            self.is_first = False
            yield replace(rows, share=share)
        self._warn_of_empty_columns()

    def _warn_of_empty_columns(self) -> None:
        """After a failed export or join, they would pass for ordinary gaps."""
        if self.has_values is None:
            return
        empty = np.flatnonzero(~self.has_values)
        if names := [self.names[at] for at in empty if at not in self.fitted.constant]:
            self.reading.warnings.append(
                f"No row has a value in the column{'s' * bool(names[1:])} {cells.listing(names)}."
            )

    def _dense(self, table: RawTable) -> NewRows:
        fitted = self.fitted
        given, target, kept = self.columns.dense(table, self.reading)
        parsed = {
            at: self._numbers(column, at, table)
            for at, column in enumerate(given)
            if at not in fitted.categorical
        }
        is_example = self._examples(table, given, parsed)
        for at, (numbers, stray) in parsed.items():
            if (stray := stray & is_example).any():
                if self._is_among(at, self.settings.numeric) and at not in fitted.dates:
                    parsed[at] = np.where(stray, np.nan, numbers), stray
                    continue
                row, kind = int(stray.argmax()), "dates" if at in fitted.dates else "numbers"
                raise UserError(
                    f"Column {given[at].name!r} held {kind} in training, but {table.place(row)} "
                    f"has {cells.listing([given[at].iloc[row]])}. Mend it, or leave it empty."
                )
        some = slice(None) if is_example.all() else is_example
        signed = [at for at in parsed if cells.check_signs(given[at], parsed[at][0])]
        if set(signed) != set(fitted.per_cent or ()):
            fitted.check_units(np.stack([each[some] for each, _ in parsed.values()], 1), signed)
        columns = {at: numbers[some] for at, (numbers, _) in parsed.items()}
        for at, known in zip(fitted.categorical, fitted.categories, strict=True):
            columns[at] = self._categories(given[at][some], [text for text in known if text])
        features = pd.DataFrame({at: columns[at] for at in sorted(columns)}, copy=False)
        features, places = features.set_axis(self.names, axis=1), table.rows[0][1][some]
        labels = None if target is None else target[some]
        gaps = features.isna().to_numpy()
        self.has_values = ~gaps.all(0) | (False if self.has_values is None else self.has_values)
        if (is_empty := gaps.all(1)).any():
            self._note_once(
                "A row without any feature is answered as a row of gaps",
                f", such as row {places[is_empty.argmax()]}.",
            )
        return NewRows(features, is_example, kept, labels, table.decimal, places, tuple(signed))

    def _is_among(self, at: int, names: tuple[str, ...]) -> bool:
        keys = {cells.name_key(prefix + name) for name in names for prefix in ("", "column")}
        return cells.name_key(self.names[at]) in keys

    def _numbers(
        self, column: pd.Series, at: int, table: RawTable
    ) -> tuple[np.ndarray, np.ndarray]:
        """And which cells hold something else."""
        if at in self.fitted.dates and not cells.holds_numbers(column.dtype):
            words = cells.to_numbers(column, table.decimal, self.settings.missing)
            seconds, stray = to_seconds(column.where(words[1]))
            return np.where(words[1], seconds, words[0]), stray
        column = column.astype("Float64") if column.dtype.kind == "b" else column
        marks = [table.decimal, *{".", ","} - {table.decimal}]
        if self.names[at] in self.schema.other_mark and table.delimiter == self.schema.delimiter:
            marks = sorted(marks, key=lambda mark: mark == self.fitted.decimal)
        numbers, stray = cells.to_numbers(column, marks[0], self.settings.missing)
        if stray.any() and self.settings.decimal is None:
            other = cells.to_numbers(column, marks[1], self.settings.missing)
            numbers, stray = (numbers, stray) if other[1].any() else other
        return numbers, stray | np.isinf(numbers)

    def _examples(
        self, table: RawTable, given: list[pd.Series], parsed: dict[int, tuple[Any, Any]]
    ) -> np.ndarray:
        """Training skips the others. Here each keeps its place, and gets no answer."""
        count, first = len(table.frame), table.frame.iloc[:, 0]
        n_numbers, n_words, n_names = np.zeros((3, count), np.int32)
        for numbers, stray in parsed.values():
            n_numbers, n_words = n_numbers + np.isfinite(numbers), n_words + stray
        for column in (each for each in given if not cells.holds_numbers(each.dtype)):
            n_names = n_names + (column == column.name).to_numpy(bool, na_value=False)
        is_other = (n_names == len(given)) | ((n_numbers == 0) & (n_words > 1))
        known = {text for texts in self.fitted.categories for text in texts}
        last = str(first.iloc[-1]).strip()
        is_total = SUMMARY.fullmatch(last) and (first == first.iloc[-1]).sum() == 1
        if is_total and last not in {*known, *self.schema.classes}:
            is_other[-1] = True
        elif n_words[-1] and table.frame.iloc[-1].replace("", np.nan).count() == 1 < len(given):
            is_other[-1] = True  # a remark
        if is_other.all():  # more likely, no number could be read
            return np.ones(count, bool)
        if is_other.any():
            self.reading.notes.append(
                f"No answer for {table.place(int(is_other.argmax()))}"
                f"{f' and {is_other.sum() - 1:,} more' * int(is_other.sum() > 1)}: no example, but "
                "a header, units, a remark or a total."
            )
        return ~is_other

    def _categories(self, column: pd.Series, known: list[str]) -> pd.Categorical:
        """Those of training, and one for all that it never saw."""
        fitted = replace(self.fitted, missing=list(self.settings.missing or cells.MISSING))
        # A later piece of a sorted file may well have new categories alone.
        found = fitted.as_fitted(column.astype(object), known, compare=self.is_first)
        unseen = "?" * (1 + max(map(len, known), default=0))
        if new := sorted(set(found.categories) - set(known)):
            self._note_once(
                f"Column {column.name!r} has categories that training lacked",
                f", such as {cells.listing(new[:1])}. They set no feature.",
            )
        places = {text: at for at, text in enumerate(known)}
        codes = np.array([*(places.get(text, len(known)) for text in found.categories), -1])
        return pd.Categorical.from_codes(codes[found.codes], pd.Index([*known, unseen], object))

    def _note_once(self, note: str, example: str) -> None:
        if not any(each.startswith(note) for each in self.reading.notes):
            self.reading.notes.append(note + example)

    def _sparse(self, table: SparseTable) -> NewRows:
        features, labels, kept = self.columns.sparse(table, self.reading)
        return NewRows(features, np.ones(len(labels), bool), kept, labels, ".")


def _is_plain_number(label: str) -> bool:
    return label.isdecimal() and label == cells.spelling(label)
