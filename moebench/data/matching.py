"""New rows as a table, with their columns matched to those of the fitted rows."""

from collections import Counter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError
from moebench.data import cells

Rows: TypeAlias = pd.DataFrame | np.ndarray | sparse.csr_array


def spelled(name: Any) -> str:
    if isinstance(name, tuple):
        return ", ".join(map(spelled, name))
    return name if isinstance(name, str) else cells.tidy(name)


def by_name(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Columns that are only numbered from 0, on either side, may be taken by position."""
    given = list(map(spelled, table.columns))
    numbered = list(map(str, range(len(names))))
    is_unnamed = names == numbered and table.columns.dtype.kind != "i"
    is_positional = (given == numbered or is_unnamed) and not set(names) <= set(given)
    if given == names or is_positional:
        return table
    if table.columns.dtype.kind == "i" and names[0].startswith("column_"):  # as files without names
        given = [f"column_{at + 1}" for at in table.columns]
    places = {name: at for at, name in enumerate(given)}
    wanted = [name if name in places else cells.find_name(places, name, "X") for name in names]
    counts = Counter(given) + Counter(wanted)
    if twice := [name for name in wanted if counts[name] > 2]:
        raise UserError(
            f"Several columns are named {twice[0]!r}, so they cannot be matched by name. Give X "
            "the columns that it had in training, in their order."
        )
    return table.iloc[:, [places[name] for name in wanted]]


def as_table(X: Any) -> Rows:
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        return sparse.csr_array(X)
    array = np.asarray(X)
    if array.ndim != 2:
        raise UserError(f"X must have rows and columns; got an array of shape {array.shape}.")
    if array.dtype.kind == "c":
        raise UserError("Complex data not supported.")
    return array if array.dtype.kind in "biuf" else pd.DataFrame(array)
