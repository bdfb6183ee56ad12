"""Where a file to predict has the model's features, its target, and the columns to keep."""

import re
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from scipy.sparse import csr_array

from moebench.core.errors import UserError, did_you_mean
from moebench.data import cells
from moebench.data.preprocessing import Preprocessor
from moebench.data.readers.raw import RawTable, Reading, SparseTable
from moebench.data.schema import Schema
from moebench.data.sources.tables import encode_sparse

Kept = dict[str, pd.Series]


@dataclass
class Columns:
    fitted: Preprocessor
    schema: Schema
    target: str
    keep: list[str]

    @cached_property
    def names(self) -> list[str]:
        return self.fitted.names or [f"column_{at + 1}" for at in range(self.fitted.n_columns)]

    @cached_property
    def are_numbered(self) -> bool:
        """Whether the model knows its columns by their positions alone."""
        if self.schema.columns:
            return not self.schema.has_header
        return all(re.fullmatch(rf"column_\d+|{at}", name) for at, name in enumerate(self.names))

    def dense(
        self, table: RawTable, reading: Reading
    ) -> tuple[list[pd.Series], pd.Series | None, Kept]:
        """The features in the model's order, and the target if it is there."""
        if self.schema.left_out:
            raise UserError(
                f"The model was fitted on a sparse file, so {reading.name} must be one."
            )
        own = list(table.frame.columns)
        frame = table.frame.set_axis(self._as_in_training(table, reading), axis=1)
        # A header may have other names than the model has.
        called = dict(zip(own if table.named else frame.columns, frame.columns, strict=True))

        def find(name: str, key: str) -> str:
            name = f"column_{name}" if name.isdecimal() and name not in called else name
            return called[cells.find_name(called, name, key, f" in {reading.name}")]

        kept = {name: frame[find(name, "--keep")] for name in self.keep}
        *features, target = self._matched(list(frame.columns), reading)
        target = find(self.target, "--target") if reading.settings.target else target
        if (
            self.are_numbered
            and not self.schema.columns
            and not (self.fitted.names and all(features))
        ):
            others = {target, *(column.name for column in kept.values())}
            features = [name for name in frame if name not in others]
            if len(features) != len(self.names):
                raise UserError(
                    f"The model takes {len(self.names):,} columns by their position, and "
                    f"{reading.name} has {len(features):,}. Name others with --target or --keep."
                )
        if absent := [name for name, found in zip(self.names, features, strict=True) if not found]:
            hint = did_you_mean(absent[0], set(own) - {*features, target})
            hint = hint or f" It has {cells.listing(own, 12)}."
            hint += " If it has no header, give --header false." * (not any(features))
            raise UserError(
                f"{reading.name} lacks the model's column{'s' * bool(absent[1:])} "
                f"{cells.listing(absent)}.{hint}"
            )
        return [frame[name] for name in features], frame[target] if target else None, kept

    def _as_in_training(self, table: RawTable, reading: Reading) -> list[str]:
        """If either file has no header, the number of columns says which they are."""
        own, every = list(table.frame.columns), self.schema.columns
        if table.named and not (self.are_numbered and set(self.names).isdisjoint(own)):
            return own
        if self.are_numbered and not every:
            return own
        layouts = [every, [name for name in every if name != self.schema.target], self.names]
        for layout in layouts:
            if len(layout) == len(own):
                return layout
        raise UserError(
            f"Without a header in both files, columns go by their position. {reading.name} has "
            f"{len(own):,}, and the model takes {len(self.names):,}"
            + f", or all {len(every):,} of training" * bool(every)
            + "."
        )

    def _matched(self, own: list[str], reading: Reading) -> list[str]:
        """Each feature's column, then the target's. Empty if none, or several, may be meant."""
        wanted, alike = [*self.names, self.target], dict[str, list[str]]()
        present, spare = set(own), set(own) - set(wanted)
        for name in spare:
            alike.setdefault(cells.name_key(name), []).append(name)
        for second, name in reading.renamed.items():
            if name in wanted and second not in (*wanted, *self.schema.columns):
                raise UserError(f"{reading.name} has two columns named {name!r}. Rename one.")
        found = ([n] if n in present else alike.get(cells.name_key(n), []) for n in wanted)
        return [some[0] if len(some) == 1 else "" for some in found]

    def sparse(self, table: SparseTable, reading: Reading) -> tuple[csr_array, pd.Series, Kept]:
        name, matrix, is_known = reading.name, table.matrix, bool(self.schema.left_out)
        if not (self.fitted.sparse_rows or self.are_numbered):
            raise UserError(f"{name} is sparse, but the model takes columns by their names.")
        if is_known and table.declarations != self.schema.declared:
            raise UserError(f"{name} must declare the columns of the fitted file, in its format.")

        def position(column: str, key: str) -> int:
            column = f"column_{column}" if table.is_libsvm and column.isdecimal() else column
            return table.names.index(cells.find_name(table.names, column, key, f" in {name}"))

        def cells_of(at: int) -> pd.Series:
            values = pd.Series(matrix[:, [at]].toarray()[:, 0], name=table.names[at])
            return values.map(dict(enumerate(table.nominal[at]))) if at in table.nominal else values

        kept = {column: cells_of(position(column, "--keep")) for column in self.keep}
        target = 0 if table.is_libsvm else position(self.target or table.names[-1], "--target")
        if missing := reading.settings.missing:
            matrix.data = cells.to_numbers(pd.Series(matrix.data), missing=missing)[0].copy()
        labels, left_out = cells_of(target), {target, *self.schema.left_out}
        if not is_known and table.is_libsvm and not (matrix.indices == 1).any():
            left_out.add(1)
            reading.warnings.append("No row has the index 0, so it is read as counting from 1.")
        features, _ = encode_sparse(table, {at for at in left_out if at < matrix.shape[1]})
        own, width = features.shape[1], self.fitted.n_columns
        if own != width and not table.is_libsvm:
            raise UserError(f"{name} gives {own:,} features, and the model takes {width:,}.")
        if own > width:
            reading.notes.append("Indices beyond the last of training set no feature.")
        features.resize((len(labels), width))
        return features, labels, kept
