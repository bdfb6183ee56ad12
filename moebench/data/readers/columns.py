"""Whether a column holds numbers or categories, and which columns are no features at all."""

import re
from dataclasses import dataclass, field
from warnings import warn

import numpy as np
import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.readers.raw import RawTable, Reading

_FEW_VALUES = 12
_MANY_CATEGORIES = 100
_LEAST_ROWS_OF_IDENTIFIER = 20
_NEARLY_ALL = 0.95
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}-(0\d|1[0-2])"
    rf"|\d\d?(st|nd|rd|th|\.)?[- /]?{_MONTH},?[- /]?\d{{2,4}}"
    rf"|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[+-]\d\d:?\d\d))?"
_DATE = re.compile(rf"([a-z]{{3,9}},? )?({_DAY})(,?[ t]{_TIME})?|{_TIME}", re.IGNORECASE)
_DATE_NAME = re.compile(r"(^|[ _.-])(date|timestamp)($|[ _.-])", re.IGNORECASE)
_INDEX_NAME = re.compile(r"|index|level_0|rownames?|row|#|x|v1|\.\.\.1", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[ _.-])(id|key|no|nr|number|index)$|^id[ _.-])|[a-z]I[dD]$")
_BOOKKEEPING_NAME = re.compile(
    r"(^|[ _.-])(date|timestamp|created|updated)($|[ _.-])|^(unnamed: \d+|level_0)$", re.IGNORECASE
)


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
    if not stray.any() and (code := cells.zero_padded(column.array)):
        warn(
            f"Column {column.name!r} is read as numbers, but {code!r} looks like a code. Codes "
            "need the dtype 'category'.",
            stacklevel=2,
        )
    return bool(stray.any())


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
            columns[name] = self.categories(frame[name]) if numbers is None else numbers
        return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)

    def categories(self, column: pd.Series) -> pd.Categorical:
        settings = self.reading.settings
        missing = settings.missing or cells.MISSING
        result = cells.to_categories(column, missing, settings.match_case)
        if not settings.match_case and len(result.categories) < column.nunique():
            apart = cells.to_categories(column, missing, match_case=True).categories
            if merged := list(apart.difference(result.categories)):
                self.reading.notes.append(
                    f"In column {column.name!r}, {cells.listing(merged, 3)} joined spellings in "
                    f"another case ({self.reading.key('match_case', 'true')} keeps them apart)."
                )
        return result

    def _numbers(self, column: pd.Series, forced: bool) -> np.ndarray | None:
        """None for a column of categories."""
        settings, notes, subject = (
            self.reading.settings,
            self.reading.notes,
            f"Column {column.name!r}",
        )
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
        if forced and (stray := stray | np.isinf(numbers)).any():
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
        if not forced and (code := cells.zero_padded(column.array)):
            self.reading.warnings.append(
                f"{subject} is read as numbers, but {code!r} looks like a code. Name it in "
                f"{categorical} if it holds codes, or in {numeric} to confirm numbers."
            )
        if cells.check_per_cent(column, numbers):
            self.per_cent.add(str(column.name))
        return numbers

    def _may_be_lists(self, with_commas: pd.Series) -> bool:
        """They look so, or other columns have decimal points."""
        has_points = (self.table.frame.select_dtypes(float) % 1 > 0).any(axis=None)
        return has_points or cells.may_be_lists(with_commas.astype(str).unique())


def is_saved_index(table: RawTable, name: str, reading: Reading) -> bool:
    """For a leading column. pandas and R save their row names under a blank in the header."""
    if table.named and name in reading.unnamed:
        return True
    if table.named and not _INDEX_NAME.fullmatch(name):
        return False
    numbers = cells.to_numbers(table.frame[name].iloc[: len(table.rows[0][1])])[0]
    return len(numbers) >= 5 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def keep_features(frame: pd.DataFrame, chosen: set[str], reading: Reading) -> pd.DataFrame:
    """Leave out dates and text identifiers, unless the user has `chosen` their kind."""
    key, warnings, left_out = reading.key, reading.warnings, []
    for name, column in frame.items():
        if column.dtype != "category":
            if is_identifier(str(name), column):
                warnings.append(
                    f"Column {name!r} looks like an identifier: {column.nunique():,} different "
                    f"numbers in {len(column):,} rows. It is used as a feature; leave it out with "
                    f"{key('drop')}."
                )
            elif _DATE_NAME.search(str(name)):
                reading.notes.append(f"Column {name!r} holds numbers, so it is used as a feature.")
            continue
        texts, n_filled = column.cat.categories, int(column.notna().sum())
        if name not in chosen and _are_dates(texts):
            left_out.append(name)
            reading.notes.append(
                f"Left out column {name!r}: dates or times. Turn them into numbers to use them."
            )
        elif name not in chosen and _nearly_all_differ(len(texts), n_filled):
            left_out.append(name)
            warnings.append(
                f"Left out column {name!r}, which looks like an identifier: {len(texts):,} "
                f"different values in {n_filled:,} rows. Name it in {key('drop')} to confirm that, "
                f"or in {key('categorical')} to keep it."
            )
        elif len(texts) > reading.settings.max_categories:
            raise UserError(
                f"Column {name!r} has {len(texts):,} categories, over the limit of "
                f"{reading.settings.max_categories:,}. Leave it out with {key('drop')}, or raise "
                f"{key('max_categories')}."
            )
        elif name not in chosen and len(texts) > _MANY_CATEGORIES:
            warnings.append(
                f"Column {name!r} has {len(texts):,} categories ({cells.listing(texts, 2)}), each "
                f"a feature. Name it in {key('categorical')} to confirm that, or in {key('drop')}."
            )
    return frame.drop(columns=left_out)


def _are_dates(texts: pd.Index) -> bool:
    sample = texts[:: max(1, len(texts) // 200)]
    return sum(_DATE.fullmatch(text) is not None for text in sample) > 0.8 * len(sample)


def is_identifier(name: str, column: pd.Series) -> bool:
    """Words that nearly all differ, or such whole numbers that count the rows or are named so."""
    if not _labels_rows(column):
        return False
    if _IDENTIFIER_NAME.search(name) or not cells.holds_numbers(column.dtype):
        return True
    return float(column.max()) - float(column.min()) < len(column) / _NEARLY_ALL


def may_be_identifier(name: str, column: pd.Series) -> bool:
    """Also what else may tell copies apart: a count, a date, or many values under such a name."""
    if len(column) < _LEAST_ROWS_OF_IDENTIFIER:
        return False
    if _labels_rows(column):
        return True
    if _IDENTIFIER_NAME.search(name) or _BOOKKEEPING_NAME.search(name):
        return column.nunique() >= _LEAST_ROWS_OF_IDENTIFIER
    if cells.holds_numbers(column.dtype):
        return bool((np.diff(column.to_numpy(dtype=float, na_value=np.nan)) > 0).all())
    return _are_dates(pd.Index(column.iloc[:1000].dropna().unique()).astype(str))


def _labels_rows(column: pd.Series) -> bool:
    if column.dtype != "category":
        numbers, words = cells.to_numbers(column.iloc[:1000])
        if not words.any() and (numbers[np.isfinite(numbers)] % 1 != 0).any():
            return False
    return _nearly_all_differ(column.nunique(), max(column.count(), len(column) / 2))


def _nearly_all_differ(n_distinct: int, n_cells: float) -> bool:
    return n_distinct >= max(_LEAST_ROWS_OF_IDENTIFIER, _NEARLY_ALL * n_cells)
