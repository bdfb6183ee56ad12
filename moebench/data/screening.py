"""What becomes of a column that is no plain feature: it is left out, refused, or gets a caveat."""

import shlex
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.dataset import Features
from moebench.data.dates import to_seconds
from moebench.data.roles import Column, Role, Roles
from moebench.settings.data import DataSettings

_MANY_CATEGORIES = 100


def screen(
    features: Features, roles: Roles, chosen: Collection[str], settings: DataSettings
) -> tuple[Features, Roles, list[str], list[str]]:
    """The columns that are left, their roles, notes and warnings.

    `chosen` are the columns whose kind the user has stated, and which are therefore kept.
    """
    asked = {at: column for at, column in roles.items() if column.name not in chosen}
    refuse_ambiguous(features, asked, settings)
    left_out = [at for at, column in asked.items() if column.role in (Role.IDENTIFIER, Role.DATE)]
    notes: list[str] = []
    warnings: list[str] = []
    for at in left_out:
        name, role = roles[at]
        is_plain = role is Role.DATE and _is_text(features, at)  # anything else is a judgement
        (notes if is_plain else warnings).append(
            f"Left out column {name!r}, which {role.value}. {_keeping(features, at, roles[at])} "
            "keeps it, and dataset.drop confirms that it is no feature."
        )
    if len(left_out) == features.shape[1]:
        raise UserError(" ".join(["There are no features to learn from.", *notes, *warnings]))
    # A column that the user declares numeric is no longer suspect.
    cleared = [at for at in roles.keys() - asked if roles[at].role in (Role.SORTED, Role.VARIED)]
    roles = {at: column for at, column in roles.items() if at not in (*left_out, *cleared)}
    if sparse.issparse(features):
        if left_out:  # they are emptied, so that a saved model takes the file's rows as they are
            features = features.copy()
            features.data[np.isin(features.indices, left_out)] = 0
            features.eliminate_zeros()
        return features, roles, notes, warnings

    features = features.drop(columns=features.columns[left_out])
    roles = {at - int(np.searchsorted(left_out, at)): column for at, column in roles.items()}
    for name, column in features.select_dtypes("category").items():
        count = len(column.cat.categories)
        if count > settings.max_categories:
            raise UserError(
                f"Column {name!r} has {count:,} categories, over the limit of "
                f"{settings.max_categories:,}. Leave it out with dataset.drop, or raise "
                "dataset.max_categories."
            )
        if count > _MANY_CATEGORIES and name not in chosen:
            warnings.append(
                f"Column {name!r} has {count:,} categories "
                f"({cells.listing(column.cat.categories, 2)}), each a feature. Name it in "
                "dataset.categorical to confirm that, or in dataset.drop."
            )
    return features, roles, notes, warnings


def refuse_ambiguous(features: Features, roles: Roles, settings: DataSettings) -> None:
    """Only the user can say what a recurring id is, or a column that equals the label."""
    if leaks := {at: column for at, column in roles.items() if column.role is Role.LABEL}:
        names, at = [column.name for column in leaks.values()], min(leaks)
        raise UserError(
            f"The label can be read off column {cells.listing(names)}, which equals it under "
            f"another name. Leave that out with {_setting('drop', *names)}. If it is known "
            f"before the label is, {_keeping(features, at, *leaks.values())} keeps it."
        )
    # A task has stated its features and its folds, which leaves no question but the bounds.
    ids = {at: column for at, column in roles.items() if column.role is Role.RECURRING_ID}
    if ids and settings.task is None:
        column, others = ids[min(ids)], [each.name for each in ids.values()][1:]
        kept = _keeping(features, min(ids), column, as_codes=True)
        raise UserError(
            f"Column {column.name!r} {column.role.value}, so a model could learn the rows of "
            "each value by heart. If rows that share a value belong together, as a patient's "
            f"do, set {_setting('group', column.name)}. If it is a category that new rows "
            f"will share, set {kept}. If it means nothing, set {_setting('drop', column.name)}."
            + f" So do {cells.listing(others, 3)}; the rows may be altered copies, which a "
            "group keeps together." * (len(others) > 2)
        )


def caveats_about(columns: Collection[Column], policy: str, key: str) -> list[str]:
    """For columns that are used as features. `policy` is the value of the setting `key`."""
    caveats = []
    for name, role in dict.fromkeys(columns):
        if role in (Role.RECURRING_ID, Role.CLUSTERED):
            caveats += [
                f"Column {name!r} {role.value}, and rows that share it may not be independent "
                f"draws ({key}=coincide says that they are)."
            ] * (policy != "coincide")
        elif role is Role.PREDICTIVE:
            caveats.append(f"Column {name!r} {role.value}.")
        elif role is not Role.VARIED:
            caveats.append(f"Column {name!r} {role.value}, and may give the label away.")
    return caveats[:3]


def _keeping(features: Features, at: int, *columns: Column, as_codes: bool = False) -> str:
    is_text = _is_text(features, at)
    if is_text and columns[0].role is Role.DATE:  # which dataset.numeric reads in one form only
        is_text = bool(to_seconds(pd.Series(features.iloc[:, at].cat.categories))[1].any())
    key = "categorical" if is_text or (as_codes and not sparse.issparse(features)) else "numeric"
    return _setting(key, *(column.name for column in columns))


def _is_text(features: Features, at: int) -> bool:
    return not sparse.issparse(features) and features.dtypes.iloc[at] == "category"


def _setting(key: str, *names: str) -> str:
    return shlex.quote(f"dataset.{key}=" + (f"[{','.join(names)}]" if names[1:] else names[0]))
