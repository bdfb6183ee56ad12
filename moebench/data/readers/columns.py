"""Whether a column holds numbers or categories."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.dates import to_seconds
from moebench.data.readers.raw import RawTable, Reading

_FEW_VALUES = 12


def is_categorical(column: pd.Series) -> bool:
    """For a column of a frame given from Python, by the rule that files follow."""
    if column.dtype == "category":
        return True
    if column.dtype.kind in "mM":
        raise UserError(f"Column {column.name!r} holds times. Make them numbers, or drop it.")
    numbers, stray = cells.to_numbers(column)
    if _is_spoilt(column, numbers, stray):
        row = int(stray.argmax())
        raise UserError(
            f"Column {column.name!r} holds numbers, but row {row} has {column.iloc[row]!r}. Mend "
            "it, or give the column the dtype 'category'."
        )
    return bool(stray.any()) or cells.are_padded_codes(column, numbers)


def _is_spoilt(column: pd.Series, numbers: np.ndarray, stray: np.ndarray) -> bool:
    """Numbers with some words among them, as against categories such as 2, 3, 4 and '5more'."""
    n_stray, known = int(stray.sum()), numbers[~np.isnan(numbers)]
    if n_stray == 0:
        return False
    if len(known) == 0:  # unless they are measurements with their unit, such as '12.5 kg'
        sample = pd.Series(column[stray].head(1000).unique()).astype(str)
        units = sample.str.extract(r"^\s*[-+]?\d+(?:[.,]\d+)?\s?([^\d\s]{1,8})\s*$")[0]
        return len(sample) > _FEW_VALUES and bool(units.notna().all()) and units.nunique() == 1
    if n_stray < 0.05 * len(known) or (n_stray == 1 and len(known) >= 3):
        return True
    return len(np.unique(known)) > _FEW_VALUES >= column[stray].nunique()


@dataclass
class Interpreter:
    """Gives each column of a raw table its kind: float64 with NaN, or sorted text categories."""

    table: RawTable
    reading: Reading
    per_cent: set[str] = field(default_factory=set)  # the columns whose signs were dropped
    dates: set[str] = field(default_factory=set)  # the columns of dates that were made numbers
    other_mark: set[str] = field(default_factory=set)  # those whose decimal mark is not the table's

    def named(self, key: str) -> list[str]:
        """The columns that the user lists under a key."""
        return [self.find(name, key) for name in getattr(self.reading.settings, key)]

    def find(self, name: str, key: str) -> str:
        if not self.table.named and name.isdecimal():
            name = f"column_{name}"
        where = f" in {self.reading.name}"
        return cells.find_name(self.table.frame.columns, name, self.reading.key(key), where)

    def interpret(self, names: list[str]) -> pd.DataFrame:
        categorical, numeric = set(self.named("categorical")), set(self.named("numeric"))
        if both := categorical & numeric:
            raise UserError(
                f"{self.reading.key('categorical')} and {self.reading.key('numeric')} both hold "
                f"{cells.listing(sorted(both))}."
            )
        categorical |= self.table.declared - numeric
        frame = self.table.frame
        columns = {}
        for name in names:
            numbers = None if name in categorical else self._numbers(frame[name], name in numeric)
            if numbers is None:
                columns[name] = self.categories(frame[name], self.real_words(frame[name]))
            else:
                columns[name] = numbers
        return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)

    def real_words(self, column: pd.Series) -> set[str]:
        """Those spelled like a gap, unless the user has listed the gaps. Each file has its way."""
        first = len(self.table.rows[0][1])
        files = () if self.reading.settings.missing else (column[:first], column[first:])
        return cells.real_words(*files)

    def categories(self, column: pd.Series, words: set[str]) -> pd.Categorical:
        settings = self.reading.settings
        missing = settings.missing or cells.MISSING
        result = cells.to_categories(column, missing, settings.match_case, words)
        if not settings.match_case and len(result.categories) < column.nunique():
            apart = cells.to_categories(column, missing, True, words).categories
            if merged := list(apart.difference(result.categories)):
                self.reading.notes.append(
                    f"In column {column.name!r}, {cells.listing(merged, 3)} joined spellings in "
                    f"another case ({self.reading.key('match_case', 'true')} keeps them apart)."
                )
        return result

    def _numbers(self, column: pd.Series, forced: bool) -> np.ndarray | None:
        """None for a column of categories."""
        settings, notes = self.reading.settings, self.reading.notes
        subject = f"Column {column.name!r}"
        numeric, categorical = self.reading.key("numeric"), self.reading.key("categorical")

        def example(marked: np.ndarray) -> str:
            first = int(marked.argmax())
            more = f" ({marked.sum():,} such cells)" if marked.sum() > 1 else ""
            return f"{self.table.place(first)} has {cells.listing([column.iloc[first]])}{more}"

        numbers, stray = cells.to_numbers(column, self.table.decimal, settings.missing)
        if stray.any() and settings.decimal is None:
            other_mark = "." if self.table.decimal == "," else ","
            if not (other := cells.to_numbers(column, other_mark, settings.missing))[1].any():
                if other_mark == "," and not forced and self._may_be_lists(column[stray]):
                    raise UserError(
                        f"{subject} may hold lists of answers or decimal commas: {example(stray)}. "
                        f"Name it in {categorical} if they are lists, or else in {numeric}."
                    )
                numbers, stray = other
                self.other_mark.add(str(column.name))
        if forced and stray.any() and np.isnan(numbers).all():
            numbers, stray = to_seconds(column.where(stray))
            if stray.any():
                raise UserError(
                    f"{numeric} holds {column.name!r}, which has no numbers: {example(stray)}. "
                    f"Write dates as 2024-01-31, and name a column of words in {categorical}."
                )
            self.dates.add(str(column.name))
        elif forced and (stray := stray | np.isinf(numbers)).any():
            notes.append(f"{subject}: what is no number is taken as missing; {example(stray)}.")
            numbers = np.where(stray, np.nan, numbers)
        elif stray.any() and _is_spoilt(column, numbers, stray):
            remedy = f"If such words mean missing, name the column in {numeric}"
            if re.search(r"\d", str(column[stray].iloc[0])):  # '12 kg' and '<5' are no gaps
                remedy = "Write each as a plain number, without a unit or other sign"
            raise UserError(
                f"{subject} holds numbers, but {example(stray)}. {remedy}. Delete a row that is no "
                f"example, and name a column of codes in {categorical}."
            )
        elif stray.any():
            if not np.isnan(numbers).all():
                notes.append(
                    f"{subject} mixes numbers and words, and is read as categories: "
                    f"{example(stray)}. {numeric} would take the words as missing."
                )
            return None
        elif (infinite := np.isinf(numbers)).any():
            raise UserError(
                f"{subject} has an infinite value in {self.table.place(int(infinite.argmax()))}. "
                f"Mend it, or name the column in {numeric} to take it as missing."
            )
        if not forced and cells.are_long_codes(column):
            return None
        if not forced and cells.are_padded_codes(column, numbers):
            notes.append(
                f"{subject} has leading zeros, so it holds codes ({numeric} reads numbers)."
            )
            return None
        if cells.check_signs(column, numbers):
            self.per_cent.add(str(column.name))
        return numbers

    def _may_be_lists(self, with_commas: pd.Series) -> bool:
        """They look so, or other columns have decimal points."""
        has_points = (self.table.frame.select_dtypes(float) % 1 > 0).any(axis=None)
        return has_points or cells.may_be_lists(with_commas.astype(str).unique())
