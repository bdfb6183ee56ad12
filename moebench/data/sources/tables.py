"""From a table and the user's keys to features and a target."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.examples import Examples
from moebench.data.labels import keeps_case, real_labels
from moebench.data.readers.columns import Interpreter
from moebench.data.readers.raw import RawTable, Reading, SparseTable
from moebench.data.readers.reading import columns_in_use, read_raw
from moebench.data.roles import role_of
from moebench.settings.data import DataSettings


def from_files(settings: DataSettings) -> Examples:
    reading = Reading(str(settings.path), settings)
    table = read_raw(reading)
    if settings.test_path is None:
        return from_table(table, reading)

    second = Reading(settings.test_path, settings)
    test = read_raw(second)
    reading.notes += [
        f"{second.name}: {note}" for note in second.notes if note not in reading.notes
    ]
    reading.warnings += second.warnings
    joined: RawTable | SparseTable
    if isinstance(table, RawTable) and isinstance(test, RawTable):
        n_train, joined = len(table.frame), _join_dense(table, test, reading, second.name)
    elif isinstance(table, SparseTable) and isinstance(test, SparseTable):
        n_train, joined = table.matrix.shape[0], _join_sparse(table, test, second.name)
    else:
        raise UserError(f"{reading.name} and {second.name} must be both sparse or both dense.")
    examples = from_table(joined, reading)
    if isinstance(joined, RawTable):
        _compare_categories(examples, n_train, second.name)
    n_test = len(examples.target) - n_train
    reading.notes.append(f"{second.name} holds the {n_test:,} test rows of every run.")
    return replace(examples, n_train=n_train)


def _compare_categories(examples: Examples, n_train: int, test_name: str) -> None:
    """A category that the test file spells anew would count for nothing in its rows."""
    for name, column in examples.features.select_dtypes("category").items():
        train = column[:n_train]
        is_used = train.nunique(dropna=False) > 1 and not role_of(str(name), column, n_train)
        if is_used and name not in examples.chosen:
            remedy = "name the column in dataset.categorical to confirm it, or in dataset.drop"
            known = train.dropna().unique()
            if warning := cells.compare_categories(column[n_train:], known, remedy, insist=True):
                examples.warnings.append(f"{test_name}: {warning}")


def from_table(
    table: RawTable | SparseTable, reading: Reading, ignored: Collection[str] = ()
) -> Examples:
    """The result's notes and warnings are those of `reading`."""
    if isinstance(table, RawTable):
        examples = _from_dense(table, reading, ignored)
    else:
        examples = _from_sparse(table, reading, ignored)
    if examples.features.shape[1] == 0:
        raise UserError(
            " ".join([f"{reading.name} has no features to learn from.", *reading.notes])
        )
    image = reading.settings.image
    return replace(
        examples, image=image, is_users=True, notes=reading.notes, warnings=reading.warnings
    )


def _from_dense(table: RawTable, reading: Reading, ignored: Collection[str]) -> Examples:
    settings, interpreter = reading.settings, Interpreter(table, reading)
    target = settings.target and interpreter.find(settings.target, "target")
    group = settings.group and interpreter.find(settings.group, "group")
    _check_group(group, target, reading)
    names = [name for name in columns_in_use(interpreter, target) if name not in (*ignored, group)]
    if not names:
        raise UserError(f"{reading.name} has no columns left to use.")
    if not target:
        target = names[-1]
        _note_default_target(target, reading)

    labels = table.frame[target]
    numbers, stray = cells.to_numbers(labels, table.decimal, settings.missing)
    is_text = stray.any() or target in interpreter.named("categorical")
    if is_text and target in table.declared and keeps_case(labels, settings):
        labels = pd.Series(cells.to_categories(labels, (), match_case=True), name=target)
    else:
        labels = pd.Series(
            interpreter.categories(labels, real_labels(labels, settings, target in table.declared))
            if is_text
            else numbers,
            name=target,
        )
    if not stray.any() and np.isinf(numbers).any():
        row = table.place(int(np.isinf(numbers).argmax()))
        raise UserError(f"The target, column {target!r}, has an infinite value in {row}.")
    frame = interpreter.interpret([name for name in names if name != target])
    return Examples(
        frame,
        labels,
        stored_target=table.frame[target],
        is_target_guessed=not settings.target,
        decimal=table.decimal,
        # A class that the file declares is no mistake, however rare.
        place=None if target in table.declared else table.place,
        groups=_groups(table.frame[group], interpreter) if group else None,
        chosen={*interpreter.named("categorical"), *interpreter.named("numeric")},
        categorical=interpreter.named("categorical"),
        dropped=_dropped(interpreter),
        per_cent=interpreter.per_cent,
        dates=interpreter.dates,
        layout={
            "delimiter": table.delimiter,
            "columns": list(table.frame.columns),
            "has_header": table.named,
            "other_mark": sorted(interpreter.other_mark),
        },
    )


def _groups(column: pd.Series, interpreter: Interpreter) -> pd.Series:
    """By value, so that 007 and 7 are one: joining groups leaks nothing; parting one does."""
    names = cells.to_categories(column, words=interpreter.real_words(column))
    keys = [cells.value_key(name).casefold() for name in names.categories]
    firsts = names.categories.to_series().groupby(keys).transform("first")
    return pd.Series(np.array([*firsts, None], object)[names.codes], name=column.name)


def _dropped(interpreter: Interpreter) -> pd.DataFrame | None:
    """As numbers or categories, with no note on what they hold."""
    columns = {name: interpreter.table.frame[name] for name in interpreter.named("drop")}
    for name, column in columns.items():
        is_number = cells.holds_numbers(column.dtype) and not cells.are_long_codes(column)
        columns[name] = column.astype(float) if is_number else cells.to_categories(column)
    return pd.DataFrame(columns) if columns else None


def _check_group(group: object, target: object, reading: Reading) -> None:
    if group is not None and group == target:
        raise UserError(f"{reading.key('group')} names the target; name a column such as an id.")


def _note_default_target(target: str, reading: Reading) -> None:
    reading.notes.append(
        f"The target is the last column, {target!r} ({reading.key('target')} names another)."
    )


def _join_dense(train: RawTable, test: RawTable, reading: Reading, test_name: str) -> RawTable:
    names = list(train.frame.columns)
    probe = Interpreter(train, replace(reading, notes=[]))
    in_use, codes = columns_in_use(probe), train.declared | set(probe.named("categorical"))
    if not (train.named and test.named):
        if test.frame.shape[1] != len(names):
            raise UserError(
                f"dataset.test_path: {test_name} has {test.frame.shape[1]} columns, but "
                f"{reading.name} has {len(names)}."
            )
        matched = test.frame.set_axis(names, axis=1)
    else:
        # The test file need not hold what is left out anyway.
        known = set(test.frame.columns)
        own = {
            name: name
            if name in known
            else cells.find_name(test.frame.columns, name, "dataset.test_path", f" in {test_name}")
            for name in in_use
        }
        matched = pd.DataFrame(
            {n: test.frame[own[n]] if n in own else test.frame.get(n, np.nan) for n in names}
        )
    for name in in_use:
        numbers, stray = cells.to_numbers(matched[name], test.decimal, reading.settings.missing)
        own_stray = cells.to_numbers(train.frame[name], train.decimal, reading.settings.missing)[1]
        if name in codes or stray.any() or own_stray.any():
            matched[name] = cells.respell(
                matched[name], map(cells.tidy, train.frame[name].dropna().unique())
            )
        elif test.decimal != train.decimal:
            is_per_cent = cells.check_signs(matched[name], numbers)
            texts = (
                f"{n!r}%".replace(".", train.decimal) if n == n else "" for n in numbers.tolist()
            )
            matched[name] = list(texts) if is_per_cent else numbers
    frame = pd.concat([train.frame, matched], ignore_index=True)
    return replace(train, frame=frame, rows=train.rows + test.rows)


def _join_sparse(train: SparseTable, test: SparseTable, test_name: str) -> SparseTable:
    """A LIBSVM file ends at its last used column, so the two may differ in width."""
    names = max(train.names, test.names, key=len)
    shorter = min(test.names, train.names, key=len)
    if names[: len(shorter)] != shorter or train.nominal != test.nominal:
        raise UserError(f"dataset.test_path: {test_name} declares other columns than dataset.path.")
    for table in (train, test):
        table.matrix.resize((table.matrix.shape[0], len(names)))
    return SparseTable(sparse.vstack([train.matrix, test.matrix], "csr"), names, train.nominal)


def _from_sparse(table: SparseTable, reading: Reading, ignored: Collection[str]) -> Examples:
    settings, matrix, names = reading.settings, table.matrix, table.names
    is_libsvm = table.is_libsvm

    def find(name: str, key: str) -> int:
        name = f"column_{name}" if is_libsvm and name.isdecimal() else name
        return names.index(cells.find_name(names, name, reading.key(key), f" in {reading.name}"))

    if settings.categorical:
        raise UserError(
            f"dataset.categorical cannot apply to {reading.name}, whose rows are sparse. Give each "
            "category a column of its own."
        )
    if settings.missing:
        matrix.data = cells.to_numbers(pd.Series(matrix.data), missing=settings.missing)[0].copy()
    if np.isinf(matrix.data).any():
        entry = int(np.isinf(matrix.data).argmax())
        raise UserError(
            f"Column {names[matrix.indices[entry]]!r} has an infinite value in row "
            f"{np.searchsorted(matrix.indptr, entry, side='right')} of the data of {reading.name}."
        )
    if is_libsvm:
        target = 0
        reading.warn_if_set("target")
    elif settings.target:
        target = find(settings.target, "target")
    else:
        target = len(names) - 1
        _note_default_target(names[target], reading)
    values = matrix[:, [target]].toarray()[:, 0]
    labels = pd.Series(values, name=names[target])
    if target in table.nominal:
        labels = labels.map(dict(enumerate(table.nominal[target])))

    dropped = [find(name, "drop") for name in settings.drop]
    if dropped:
        shown = cells.listing(names[at] for at in dropped)
        reading.notes.append(f"Left out {shown}, as dataset.drop asks.")
    groups = None
    if settings.group:
        dropped.append(group := find(settings.group, "group"))
        _check_group(group, target, reading)
        groups = pd.Series(matrix[:, [group]].toarray()[:, 0], name=names[group])
    if is_libsvm and not (matrix.indices == 1).any():
        dropped.append(1)  # the file counts from 1
    if gaps := int(np.isnan(matrix.data).sum() - np.isnan(values).sum()):
        reading.notes.append(f"{counted(gaps, 'missing cell')} taken as 0.")
    left_out = {target, *dropped, *map(names.index, ignored)}
    features, feature_names = encode_sparse(table, left_out)
    pixels = math.prod(settings.image)
    if is_libsvm and 0.75 * pixels <= features.shape[1] < pixels:  # it ends at its last inked pixel
        features.resize((features.shape[0], pixels))
        if 1 in dropped:
            reading.warnings.append(
                f"No row has the index 0 or {pixels}, so {reading.name} may count its pixels from "
                "0 or from 1. It is read as counting from 1; if it does not, write it so."
            )
    place = None if target in table.nominal else lambda row: f"example {row + 1}"
    chosen = {names[find(name, "numeric")] for name in settings.numeric}
    return Examples(
        features,
        labels,
        is_target_guessed=not (is_libsvm or settings.target),
        names=feature_names,
        place=place,
        groups=groups,
        chosen=chosen,
        layout={"left_out": sorted(left_out), "declared": table.declarations},
    )


def encode_sparse(table: SparseTable, left_out: set[int]) -> tuple[sparse.csr_array, list[str]]:
    """A nominal column becomes an indicator for each declared value but its first, the zero."""
    matrix = table.matrix
    widths = np.ones(len(table.names), dtype=np.int32)
    is_nominal = np.zeros(len(table.names), dtype=bool)
    for at, values in table.nominal.items():
        widths[at], is_nominal[at] = len(values) - 1, True
    widths[list(left_out)] = 0
    matrix.data[np.isnan(matrix.data) | (widths[matrix.indices] == 0)] = 0
    matrix.eliminate_zeros()

    columns = (np.cumsum(widths, dtype=np.int32) - widths)[matrix.indices]
    coded = is_nominal[matrix.indices]
    columns[coded] += matrix.data[coded].astype(np.int32) - 1
    matrix.data[coded] = 1
    parts = (matrix.data, columns, matrix.indptr.astype(np.int32 if matrix.nnz < 2**31 else int))
    features = sparse.csr_array(parts, shape=(matrix.shape[0], int(widths.sum())))
    return features, [table.names[at] for at in np.repeat(np.arange(len(widths)), widths)]
