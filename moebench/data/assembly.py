"""The steps that every source shares, from its rows and target to a checked `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError, counted
from moebench.core.images import Image, check_pixels
from moebench.data import audit, cells
from moebench.data.dataset import Dataset, Features, Split, take_rows
from moebench.data.labels import to_classes
from moebench.data.preprocessing import Preprocessor
from moebench.data.repeats import Repeats, repeat_warnings, repeated, settle_repeats
from moebench.data.settings import DataSettings


@dataclass
class Examples:
    """What a source yields."""

    features: Features
    target: pd.Series
    names: list[str] | None = None  # of sparse columns
    fixed_split: Split | None = None
    folds: tuple[Split, ...] = ()
    split_doubt: str = ""  # why its own split does not give independent draws
    divisor: float | None = None  # a scale known beforehand, used unless another is asked for
    decimal: str = "."
    place: Callable[[int], str] | None = None  # of a row in a user's file, where labels may slip
    groups: pd.Series | None = None
    image: Image = ()  # where the source states it
    is_users: bool = False  # and not built in
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def assemble(examples: Examples, settings: DataSettings) -> Dataset:
    first_test_row = examples.fixed_split and len(examples.fixed_split[0])
    numbers, classes = to_classes(examples.target, settings, examples.place, first_test_row)
    notes, warnings = list(examples.notes), list(examples.warnings)
    unlabelled = int(examples.target.isna().sum())
    if unlabelled:
        first = int(examples.target.isna().argmax())
        where = f", starting with {examples.place(first)}" if examples.place else ""
        warnings.append(
            f"Left out {counted(unlabelled, 'row')} without a label in column "
            f"{examples.target.name!r}{where}. If they are examples, fill the labels in."
        )
    if others := int(np.sum(numbers < 0)) - unlabelled:
        notes.append(f"Left out {counted(others, 'row')} of other classes.")
    kept = np.flatnonzero(numbers >= 0)
    features, labels = _keep(examples.features, kept), numbers[kept]

    image = settings.image or examples.image
    categorical = 0 if sparse.issparse(features) else features.select_dtypes("category").shape[1]
    check_pixels("dataset.image", image, features.shape[1], categorical)

    word = settings.repeats
    n_train = examples.fixed_split and int(np.isin(kept, examples.fixed_split[0]).sum())
    repeats = settle_repeats(
        features, labels, word, "dataset.repeats", settings.deduplicate, examples.names, n_train
    )
    if removed := len(labels) - len(repeats.kept):
        notes.append(f"Left out {counted(removed, 'repeated row')}.")
    features, labels, kept = _keep(features, repeats.kept), labels[repeats.kept], kept[repeats.kept]
    doubts = [repeats.doubt] if repeats.doubt else []
    if examples.split_doubt:
        doubts.append(examples.split_doubt)

    position = np.full(len(numbers), -1)
    position[kept] = np.arange(len(kept))
    fixed_split = examples.fixed_split and _renumber(examples.fixed_split, position)
    folds = tuple(_renumber(fold, position) for fold in examples.folds)

    if fixed_split and np.ptp(labels[fixed_split[0]]) == 0:
        raise UserError(
            f"The training rows in {settings.path or settings.label} are all of one class; two "
            f"classes are needed. Do the two files spell {cells.listing(classes)} alike?"
        )

    groups = None
    if examples.groups is not None:
        groups = _numbered(examples.groups.iloc[kept], [fixed_split] if fixed_split else folds)
        count = counted(int(groups.max()) + 1, "group")
        notes.append(f"Column {examples.groups.name!r} is no feature; its {count} stay whole.")
        if groups.max() + 1 < len(groups):
            doubts.append("Rows that share a dataset.group are not independent draws.")

    warnings += repeat_warnings(repeats, word, folds[0] if folds else fixed_split)
    warnings += audit.leak_warnings(features, labels, examples.names)
    warnings += audit.rare_class_warnings(labels, classes)
    if fixed_split:
        warnings += audit.untrained_class_warnings(labels[fixed_split[0]], classes)
    if examples.is_users:
        notes += _describe(features, labels, classes)
    return Dataset(
        features,
        labels,
        classes,
        _template(features, examples, settings),
        fixed_split,
        folds,
        kept,
        tuple(doubts),
        _independence_tag(repeats, word, examples, thinned=bool(removed)),
        groups=groups,
        image=image,
        is_image_given=bool(image) and examples.is_users,
        notes=notes,
        warnings=warnings,
    )


def _numbered(groups: pd.Series, fixed_splits: Sequence[Split]) -> np.ndarray:
    """In order of appearance, so that their names change no split."""
    codes, subject = pd.factorize(groups)[0], f"dataset.group: column {groups.name!r}"
    if gaps := int((codes < 0).sum()):
        raise UserError(
            f"{subject} is empty in {counted(gaps, 'row')}, the first of which is example "
            f"{groups.index[codes.argmin()] + 1}. Give every row its group."
        )
    for train, test in fixed_splits:
        if (shared := np.isin(codes[test], codes[train])).any():
            raise UserError(
                f"{subject} has {cells.listing(groups.iloc[test[shared]].unique(), 3)} among both "
                "the training rows and the fixed test rows. Move each group to one side."
            )
    return codes


def _independence_tag(repeats: Repeats, word: str, examples: Examples, thinned: bool) -> bool | str:
    """What the fingerprint holds about the rows' independence, which the content may not show."""
    if word != "unknown" and repeated(repeats.hashes).any():
        return f"{word}, stratified" if examples.split_doubt else word
    # The doubt about a whole built-in set follows from its content, and its run ids are published.
    is_built_in = not (examples.is_users or thinned)
    return is_built_in or not (repeats.doubt or examples.split_doubt)


def _keep(features: Features, rows: np.ndarray) -> Features:
    if len(rows) == features.shape[0]:
        return features
    features = take_rows(features, rows)
    if sparse.issparse(features):
        return features
    features = features.reset_index(drop=True)
    for name in features.select_dtypes("category"):
        features[name] = features[name].cat.remove_unused_categories()
    return features


def _renumber(split: Split, position: np.ndarray) -> Split:
    train, test = (position[side][position[side] >= 0] for side in split)
    if not (len(train) and len(test)):
        raise UserError(
            f"The fixed split has no {'test' if len(train) else 'training'} rows left once "
            "rows without a label, of other classes, or repeated, are left out."
        )
    return train, test


def _template(features: Features, examples: Examples, settings: DataSettings) -> Preprocessor:
    if settings.scale == "auto" and examples.divisor is not None:
        template = Preprocessor.for_table(features, "none")
        template.divisor = examples.divisor
        return template
    template = Preprocessor.for_table(features, settings.scale, settings.image or examples.image)
    template.decimal, template.match_case = examples.decimal, settings.match_case
    template.missing = list(settings.missing or cells.MISSING)
    return template


def _describe(features: Features, labels: np.ndarray, classes: tuple[str, ...]) -> list[str]:
    n_rows, n_columns = features.shape
    if sparse.issparse(features):
        columns = f"{n_columns:,} sparse columns, {features.nnz:,} non-zeros"
    else:
        categorical = features.select_dtypes("category").shape[1]
        gaps = counted(int(features.isna().sum().sum()), "missing cell")
        columns = (
            f"{n_columns - categorical:,} numeric and {categorical:,} categorical columns, {gaps}"
        )
    sizes = np.bincount(labels, minlength=len(classes)).tolist()
    if len(classes) == 2:
        about_classes = (
            f"Negative class {classes[0]!r}: {counted(sizes[0], 'row')}. "
            f"Positive class {classes[1]!r}: {counted(sizes[1], 'row')}."
        )
    else:
        shown = ", ".join(
            f"{cells.listing([c])} {n:,}" for c, n in zip(classes[:30], sizes, strict=False)
        )
        about_classes = (
            f"{len(classes):,} classes, with their rows: {shown}{', …' * (len(classes) > 30)}."
        )
    return [f"{n_rows:,} rows, {columns}.", about_classes]
