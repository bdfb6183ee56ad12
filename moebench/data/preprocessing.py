"""Imputing, scaling and one-hot encoding, learned from the rows given to `fit` and no others."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core import checks
from moebench.core.errors import UserError
from moebench.core.images import Image
from moebench.data import cells
from moebench.data.dates import to_seconds
from moebench.data.matching import Rows, as_table, by_name, spelled
from moebench.data.readers.columns import is_categorical
from moebench.data.robust import reaches, with_log_tails
from moebench.settings.data import SCALES

PREPROCESSOR_FORMAT = 4

_CELLS_AT_ONCE = 500_000  # bounds the float64 scratch space
BY_COLUMN = ("standard", "maxabs")
_FAR = 3  # times the largest value of the training rows, and of the other columns


@dataclass(eq=False)
class Preprocessor:
    """Turns raw rows into float32 features: numbers, then indicators of gaps and categories.

    `transform` changes nothing, so threads may share a fitted one.
    """

    scale: str  # one of SCALES, but not auto
    n_columns: int
    names: list[str] | None = None  # None where columns are known by position
    are_names_text: bool = True  # and not integers or tuples, which `names` only spells
    categorical: list[int] = field(default_factory=list)  # positions
    sparse_rows: bool = False
    divisor: float = 1.0  # a scale known beforehand, for scale="none"
    complete: bool = True  # no numeric cell is missing
    decimal: str = "."
    missing: list[str] = field(default_factory=lambda: list(cells.MISSING))
    match_case: bool = False  # whether an unseen `a` is another category than a known `A`
    per_cent: list[int] | None = None  # the columns that had such signs; None if that is not known
    dates: list[int] = field(default_factory=list)  # the columns of dates, which are made numbers
    schema: dict[str, Any] = field(default_factory=dict)  # of the fitted file; see `Schema`
    is_parsed: bool = False  # all rows come from one table that has been read; never saved

    # Learned by `fit`: for each numeric column, then for each categorical one. None is "missing".
    fill: np.ndarray | None = None
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None
    categories: list[list[str | None]] = field(default_factory=list)
    constant: list[int] = field(default_factory=list)  # the columns that never varied
    largest: float = 0.0  # of all numbers, where the columns are not scaled one by one
    # Of robust features alone: where the tails begin, and the numeric columns that had gaps.
    reach: np.ndarray | None = None
    gapped: list[int] = field(default_factory=list)

    @classmethod
    def for_table(cls, X: Any, scale: str = "auto", image: Image = ()) -> "Preprocessor":
        """An unfitted preprocessor for rows like those of a data frame, array or sparse matrix."""
        checks.one_of(SCALES)("scale", scale)
        table = as_table(X)
        if scale == "auto":
            scale = "global" if image else "maxabs" if sparse.issparse(table) else "standard"
        if sparse.issparse(table):
            return cls(scale, table.shape[1], sparse_rows=True)
        if isinstance(table, np.ndarray):
            return cls(scale, table.shape[1], complete=not np.isnan(table).any(), per_cent=[])

        texts = {
            at: column
            for at, (_, column) in enumerate(table.items())
            if not cells.holds_numbers(column.dtype)
        }
        categorical = [at for at, column in texts.items() if is_categorical(column)]
        return cls(
            scale,
            table.shape[1],
            list(map(spelled, table.columns)),
            all(isinstance(name, str) for name in table.columns),
            categorical,
            complete=not table.isna().any(axis=None),
            per_cent=[
                at
                for at, column in texts.items()
                if at not in categorical and cells.check_signs(column, cells.to_numbers(column)[0])
            ],
        )

    @property
    def looks_at_rows(self) -> bool:
        """Whether the features depend on the fitted rows, which makes bounds on them inexact."""
        return self.scale != "none" or bool(self.categorical) or not self.complete

    @property
    def can_be_robust(self) -> bool:
        """Whether `fit` has tails to draw in or gaps to mark."""
        return not self.sparse_rows and (self.scale == "standard" or not self.complete)

    @property
    def n_features(self) -> int:
        """The width of `transform`'s result."""
        return len(self.numeric) + len(self.gapped) + sum(map(len, self.categories))

    @property
    def gives_sparse(self) -> bool:
        """Whether `transform`'s result is a sparse matrix."""
        return self.sparse_rows or self.n_features > max(64, 4 * self.n_columns)

    def fit(self, raw: Any, robust: bool = False) -> "Preprocessor":
        """`robust` marks the gaps of dense rows and, if it standardises, draws in their tails."""
        table = self.select(raw)
        if table.shape[0] == 0:
            raise UserError("There are no rows to fit on.")
        if self.sparse_rows:
            self._fit_sparse(self.sparse_numbers(table))
        else:
            self._fit_dense(self.numbers(table), robust)
        self.categories = []
        for at in self.categorical:
            given = table.iloc[:, at]
            words = () if self._has_own_markers else cells.real_words(given)
            column = cells.to_categories(given, self._gaps, True, words)
            self.categories.append([*column.categories, *([None] if column.isna().any() else [])])
            self.constant += [at] * (len(self.categories[-1]) == 1)
        return self

    def transform(self, raw: Any) -> np.ndarray | sparse.csr_array:
        if self.spread is None:
            raise RuntimeError("Call fit before transform.")
        table = self.select(raw)
        with np.errstate(over="ignore"):  # reported by _check_range
            if self.sparse_rows:
                matrix = self._with_constants(self.sparse_numbers(table))
                values = self._pinned(matrix.data, matrix.indices) / self.spread[matrix.indices]
                _check_range(values := values.astype(np.float32))
                parts = (values, matrix.indices.copy(), matrix.indptr.copy())
                return sparse.csr_array(parts, shape=matrix.shape)
            numbers = self.numbers(table)
            scaled = np.empty(numbers.shape, dtype=np.float32)
            for rows in _slices(*numbers.shape):
                filled = np.where(np.isnan(numbers[rows]), self.fill, numbers[rows])  # type: ignore[arg-type]
                filled = self._pinned(filled, np.arange(numbers.shape[1]))
                if self.reach is not None and self.fill is not None:
                    filled = with_log_tails(filled, self.fill, self.reach)
                scaled[rows] = (filled - self.centre) / self.spread
        _check_range(scaled)
        if self.gapped:
            scaled = np.hstack([scaled, np.isnan(numbers[:, self.gapped])])
        if not self.categorical:
            return scaled
        indicators = self._indicators(table)
        if self.gives_sparse:
            return sparse.hstack([sparse.csr_array(scaled), indicators], format="csr")
        return np.hstack([scaled, indicators.toarray()])

    def _with_constants(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """A cell that is not stored could not be pinned to a value other than 0."""
        if self.fill is None or self.scale not in BY_COLUMN or not self.fill[self.constant].any():
            return matrix
        row = np.isin(self.numeric, self.constant) * self.fill
        ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
        return sparse.csr_array(matrix.multiply(row == 0)) + ones @ sparse.csr_array(row[None])

    def _pinned(self, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """A column that never varied has weights that nothing trained, and so keeps its value.

        Under a scale for all columns it cannot: the bounds need features that no row decided, and
        a pixel may be new. There a value is refused that would swamp the row.
        """
        is_constant = np.isin(self.numeric, self.constant)
        if self.fill is None or not is_constant.any():
            return values
        if self.scale in BY_COLUMN:
            return np.where(is_constant[slots], self.fill[slots], values)
        sizes = np.abs(values)
        others = sizes.max(where=~is_constant[slots], initial=self.largest)
        if (is_far := sizes > _FAR * others).any():
            name = self._name(self.numeric[slots[is_far.nonzero()[-1][0]]])
            raise UserError(
                f"Column {name!r} never varied in training, but now holds {values[is_far][0]:g}, "
                f"which would swamp the others under the scale {self.scale!r}. Leave the column "
                "out, or use the scale 'standard'."
            )
        return values

    @staticmethod
    def canonical(
        features: np.ndarray | sparse.csr_array, intercept: bool = False
    ) -> sparse.csr_array:
        """`transform`'s result in CSR form without stored zeros, perhaps with a column of ones."""
        ones = np.ones((features.shape[0], int(intercept)), np.float32)
        if isinstance(features, np.ndarray):  # SciPy would first list every cell's row and column
            table = np.hstack([features, ones])
            (count, width), kind = table.shape, np.int32 if table.size < 2**31 else np.int64
            columns = np.tile(np.arange(width, dtype=kind), count)
            starts = np.arange(count + 1, dtype=kind) * width
            rows = sparse.csr_array((table.ravel(), columns, starts), shape=table.shape)
        elif intercept:
            rows = sparse.hstack([features, sparse.csr_array(ones)], format="csr")
        else:
            rows = sparse.csr_array(features)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return rows

    def to_dict(self) -> dict[str, Any]:
        state = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in asdict(self).items()}
        del state["is_parsed"]
        return {"format": PREPROCESSOR_FORMAT, **state}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Preprocessor":
        state = dict(state)
        if (version := state.pop("format", None)) not in range(1, PREPROCESSOR_FORMAT + 1):
            raise UserError(
                f"The saved preprocessing has format {version}; this moebench reads up to "
                f"{PREPROCESSOR_FORMAT}. Upgrade moebench to read it."
            )
        for key in ("fill", "centre", "spread", "reach"):
            if state.get(key) is not None:
                state[key] = np.array(state[key], dtype=np.float64)
        try:
            return cls(**state)
        except TypeError as error:
            raise UserError(f"The saved preprocessing is damaged ({error}).") from error

    def _fit_dense(self, numbers: np.ndarray, robust: bool) -> None:
        n_rows, width = numbers.shape
        fill, centre, spread = np.zeros(width), np.zeros(width), np.full(width, self.divisor)
        missing = np.isnan(numbers).sum(axis=0)
        self.complete = not missing.any()
        self.gapped = np.flatnonzero(robust & (missing > 0) & (missing < n_rows)).tolist()
        self.reach = np.ones(width) if robust and self.scale == "standard" else None
        # Fixed scaling of complete rows learns nothing, not even medians for later rows.
        for columns in _slices(width, n_rows) if self.looks_at_rows else ():
            block = np.array(numbers[:, columns], order="F")  # one layout, so one rounding
            gaps = np.isnan(block)
            block[:, gaps.all(axis=0)] = 0.0
            fill[columns] = (np.nanmedian if gaps.any() else np.median)(block, axis=0)
            np.copyto(block, fill[columns], where=gaps)
            if self.reach is not None:
                self.reach[columns] = reaches(block, fill[columns])
                block = with_log_tails(block, fill[columns], self.reach[columns])
            least, most = block.min(axis=0), block.max(axis=0)
            size = _nonzero(np.maximum(-least, most))
            if self.scale == "maxabs":
                spread[columns] = size
            elif self.scale == "standard":
                block /= size  # so that no square overflows
                centre[columns] = np.where(least == most, most, block.mean(axis=0) * size)
                spread[columns] = _nonzero(block.std(axis=0) * size)
        if self.scale == "global":
            spread[:] = np.nanmax(np.abs(numbers), initial=0) or 1
        self.fill, self.centre, self.spread = fill, centre, spread
        self._note_constants(*(np.nan_to_num(end.reduce(numbers)) for end in (np.fmin, np.fmax)))

    def _note_constants(self, least: np.ndarray, most: np.ndarray) -> None:
        sizes = np.maximum(-least, most)
        # Fractions may differ by a rounding to float32; large numbers mean all their digits.
        is_constant = most / 2 - least / 2 <= np.where(sizes < 1e4, 1e-7, 1e-14) * sizes
        self.constant = self.numeric[is_constant].tolist()
        self.largest = float(sizes.max(initial=0))

    def _fit_sparse(self, matrix: sparse.csr_array) -> None:
        n_rows, width = matrix.shape
        if self.scale == "none" and self.divisor != 1:  # a known scale, which no value exceeds
            self.spread = np.full(width, self.divisor)
            return
        least, self.fill = (
            end(axis=0).toarray().ravel().astype(float) for end in (matrix.min, matrix.max)
        )
        self._note_constants(least, self.fill)
        if self.scale == "none":
            self.spread = np.ones(width)
            return
        size = np.maximum(-least, self.fill)
        self.spread = _nonzero(np.full(width, size.max()) if self.scale == "global" else size)
        if self.scale == "standard":  # not centred, which would fill in every zero
            values = matrix.data / self.spread[matrix.indices]
            mean = np.bincount(matrix.indices, values, width) / n_rows
            squares = np.bincount(matrix.indices, (values - mean[matrix.indices]) ** 2, width)
            zeros = n_rows - np.bincount(matrix.indices, minlength=width)
            self.spread = self.spread * _nonzero(np.sqrt((squares + zeros * mean**2) / n_rows))

    def select(self, raw: Any) -> Any:
        """The rows with our columns, in our order."""
        table = as_table(raw)
        if isinstance(table, pd.DataFrame) and self.names is not None:
            table = by_name(table, self.names)
        if table.shape[1] != self.n_columns:
            raise UserError(
                f"X has {table.shape[1]} columns, but the model was fitted on {self.n_columns}."
            )
        if isinstance(table, sparse.csr_array) and not self.sparse_rows:
            table = table.toarray()
        by_column = self.categorical or (self._has_own_markers and not self.sparse_rows)
        return pd.DataFrame(table) if by_column else table

    @property
    def _has_own_markers(self) -> bool:
        return self.missing != list(cells.MISSING)

    @property
    def _gaps(self) -> list[str]:
        return [] if self.is_parsed else self.missing

    @property
    def numeric(self) -> np.ndarray:
        """The positions of the numeric columns."""
        return np.delete(np.arange(self.n_columns), self.categorical)

    def _name(self, at: int) -> str | int:
        return self.names[at] if self.names else int(at)

    def numbers(self, table: Rows) -> np.ndarray:
        """The numeric columns as float64, with NaN for missing cells."""
        positions, signed = self.numeric, []
        if isinstance(table, pd.DataFrame):
            table = table.iloc[:, positions] if self.categorical else table
            if self._has_own_markers or any(t != np.float64 for t in table.dtypes):
                columns = {}
                for at, (_, column) in zip(positions.tolist(), table.items(), strict=True):
                    columns[at] = self._parse(column, at)
                    signed += [at] * cells.check_signs(column, columns[at])
                table = pd.DataFrame(columns, index=range(len(table)))
        numbers = np.asarray(table, dtype=np.float64)
        if np.isinf(numbers).any():
            row, column = np.argwhere(np.isinf(numbers))[0]
            name = self._name(positions[column])
            raise UserError(f"X has an infinite value (inf) in column {name!r}, row {row}.")
        self.check_units(numbers, signed)
        return numbers

    def _parse(self, column: pd.Series, at: int) -> np.ndarray:
        column = column.astype("Float64") if column.dtype.kind == "b" else column
        numbers, stray = cells.to_numbers(column, self.decimal, self.missing)
        if at in self.dates and stray.any():
            numbers, stray = to_seconds(column.where(stray))
        if stray.any():
            row = int(stray.argmax())
            raise UserError(
                f"Column {column.name!r} holds numbers, but row {row} has {column.iloc[row]!r}."
            )
        return numbers

    def check_units(self, numbers: np.ndarray, signed: list[int]) -> None:
        """17% is read as 17, so it must not meet 0.17 between fitting and predicting."""
        if self.per_cent is None or self.fill is None or self.is_parsed:
            return
        for at in set(signed).symmetric_difference(self.per_cent):
            slot = int(np.searchsorted(self.numeric, at))
            sizes = np.abs(numbers[:, slot])
            if not (sizes > 0).any():
                continue
            then, now = self.fill[slot], np.median(sizes[sizes > 0])
            if cells.may_be_fractions(*((then, now) if at in signed else (now, then))):
                had, has = ("no ", "them") if at in signed else ("", "none")
                raise UserError(
                    f"Column {self._name(at)!r} had {had}per cent signs in training, and has {has} "
                    "now, so one of the two may hold fractions. Write it as it was in training."
                )

    def sparse_numbers(self, table: Rows) -> sparse.csr_array:
        matrix = sparse.csr_array(table if sparse.issparse(table) else self.numbers(table))
        if not matrix.has_canonical_format or not np.isfinite(matrix.data).all():
            matrix = matrix.copy()
            matrix.sum_duplicates()
            if np.isinf(matrix.data).any():
                column = matrix.indices[np.isinf(matrix.data).argmax()]
                raise UserError(f"X has an infinite value (inf) in column {column}.")
            np.nan_to_num(matrix.data, copy=False)  # among sparse rows, missing is zero
        return matrix

    def _indicators(self, table: pd.DataFrame) -> sparse.csr_array:
        """One-hot columns. A category that `fit` never saw sets none of them."""
        ones = np.empty((len(table), len(self.categorical)), dtype=np.int32)
        width = 0
        for slot, (at, known) in enumerate(zip(self.categorical, self.categories, strict=True)):
            if at in self.constant:
                ones[:, slot], width = width, width + 1
                continue
            column = self.as_fitted(table.iloc[:, at], [text for text in known if text])
            exact = {text: width + k for k, text in enumerate(known)}
            places = [exact.get(text, -1) for text in column.categories]
            # pandas.read_csv takes these words for a missing cell; our own readers may not.
            is_text = table.dtypes.iloc[at] != "category"
            word = exact.get("None", exact.get("NA", -1)) if is_text else -1
            places.append(exact.get(None, word))
            ones[:, slot] = np.array(places)[column.codes]
            width += len(known)
        seen = ones >= 0
        starts = np.concatenate([[0], np.cumsum(seen.sum(axis=1))])
        starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
        values = np.ones(starts[-1], dtype=np.float32)
        return sparse.csr_array((values, ones[seen], starts), shape=(len(table), width))

    def as_fitted(self, given: pd.Series, known: list[str], compare: bool = True) -> pd.Categorical:
        """The column's categories, spelled as `fit` saw them."""
        column = cells.to_categories(cells.respell(given, known), self._gaps, True, known)
        if not self.match_case:
            folded = {text.casefold(): text for text in known} | {text: text for text in known}
            column = pd.Categorical(
                column.map(lambda t: folded.get(t, folded.get(t.casefold(), t)), "ignore")
            )
        # Categories that include the fitted ones come from the same table.
        own = map(cells.tidy, given.cat.categories) if given.dtype == "category" else None
        if compare and (own is None or not set(known) <= set(own)):
            named = pd.Series(column, name=given.name)
            if warning := cells.compare_categories(named, known, "fit without the column"):
                warnings.warn(warning, stacklevel=2)
        return column


def _slices(length: int, breadth: int) -> Iterator[slice]:
    step = max(1, _CELLS_AT_ONCE // max(1, breadth))
    return (slice(start, start + step) for start in range(0, length, step))


def _nonzero(scales: np.ndarray) -> np.ndarray:
    return np.where(scales > 0, scales, 1.0)


def _check_range(features: np.ndarray) -> None:
    if not np.isfinite([features.min(initial=0), features.max(initial=0)]).all():
        raise UserError("A value is too large for float32 after scaling; rescale or remove it.")
