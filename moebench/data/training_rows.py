"""The rows that an estimator is fitted on, judged as a file's are, and later rows beside them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.data import cells
from moebench.data.dataset import Features, take_rows
from moebench.data.hashes import repeated
from moebench.data.preprocessing import Preprocessor
from moebench.data.repeats import Repeats, crowding, resolve_repeats
from moebench.data.roles import Roles, find_roles, id_columns
from moebench.data.screening import caveats_about

_KEY = "repeats"
_UNKNOWN = (
    "A model that was loaded, copied or pickled does not know its training rows, so the test rows "
    "may be among them."
)


@dataclass(frozen=True)
class TrainingRows:
    features: Features
    labels: np.ndarray
    roles: Roles
    repeats: Repeats
    caveats: list[str]

    @classmethod
    def of(cls, raw: Any, labels: np.ndarray, preprocessor: Preprocessor, policy: str) -> Self:
        """An estimator leaves no column out, so one that a file would lose is a caveat here."""
        features = _interpreted(raw, preprocessor)
        roles = find_roles(features, labels)
        repeats = resolve_repeats(features, labels, roles, policy, _KEY)
        first = repeats.kept[~repeated(repeats.inputs)]
        ids = id_columns(take_rows(features, first), labels[first], None)
        about_columns = caveats_about([*roles.values(), *ids.values()], policy, _KEY)
        caveats = [*filter(None, [repeats.caveat]), *about_columns]
        return cls(features, labels, roles, repeats, caveats)

    @property
    def groups(self) -> np.ndarray | None:
        """Of the kept rows. Too few different rows for a fair split are split as they come."""
        is_fair = self.repeats.are_kept_together and not crowding(self.repeats.inputs)
        return self.repeats.inputs if is_fair else None


def judge_test_rows(
    training: TrainingRows | None,
    raw: Any,
    labels: np.ndarray,
    preprocessor: Preprocessor,
    policy: str,
) -> tuple[np.ndarray, str]:
    """The positions of the test rows to use, and why they may not be new, independent draws."""
    features = _interpreted(raw, preprocessor)
    if training is None:
        return resolve_repeats(features, labels, {}, policy, _KEY).kept, _UNKNOWN
    known = len(training.labels)
    both = _joined(training.features, features), np.concatenate([training.labels, labels])
    repeats = resolve_repeats(*both, training.roles, policy, _KEY, n_train=known)
    new = repeats.kept[repeats.kept >= known] - known
    if not len(new):
        return np.arange(len(labels)), "Every test row is a copy of a training row."
    return new, repeats.caveat


def _interpreted(raw: Any, preprocessor: Preprocessor) -> Features:
    """A copy with float64 and categorical columns, as a file's rows have."""
    table = preprocessor.select(raw)
    if preprocessor.sparse_rows:
        return preprocessor.sparse_numbers(table).astype(np.float64)
    frame = pd.DataFrame(preprocessor.numbers(table), copy=True)
    for at in preprocessor.categorical:
        frame.insert(at, f"categories {at}", cells.to_categories(table.iloc[:, at]))
    return frame.set_axis(preprocessor.names or range(frame.shape[1]), axis=1)


def _joined(train: Features, test: Features) -> Features:
    if sparse.issparse(train):
        return sparse.vstack([train, test], format="csr")
    columns = {}
    for at, (_, column) in enumerate(train.items()):
        if column.dtype == "category":
            tested = cells.respell(test.iloc[:, at], column.cat.categories)
            columns[at] = cells.to_categories(
                pd.concat([column.astype(object), tested.astype(object)])
            )
        else:
            columns[at] = np.concatenate([column, test.iloc[:, at]])
    return pd.DataFrame(columns, copy=False)
