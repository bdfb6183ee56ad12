"""The steps that every source shares, from its rows and target to a checked `Dataset`."""

import math

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError, counted
from moebench.core.images import check_pixels
from moebench.data import audit, cells, grouping, target_audit
from moebench.data.dataset import Dataset, Features, Split, take_rows
from moebench.data.examples import Examples
from moebench.data.hashes import repeated
from moebench.data.labels import to_classes
from moebench.data.preprocessing import Preprocessor
from moebench.data.repeats import Repeats, resolve_repeats
from moebench.data.roles import Column, Role, find_roles, id_columns, label_columns, role_of
from moebench.data.schema import schema_of
from moebench.data.screening import caveats_about, refuse_ambiguous, screen
from moebench.data.targets import Target
from moebench.settings.data import DataSettings

_KEY = "dataset.repeats"


def assemble(examples: Examples, settings: DataSettings) -> Dataset:
    """Adds to the notes and warnings of `examples`.

    Which classes and columns exist, and of what kind, is read from all rows, as a header would be.
    The bounds take that as given. `dataset.classes`, `drop`, `numeric` and `categorical` fix it
    beforehand.
    """
    notes, warnings, policy = examples.notes, examples.warnings, settings.repeats
    numbers, classes = _labels(examples, settings)
    kept = np.flatnonzero(numbers >= 0 if classes else ~np.isnan(numbers))
    features, labels, names = _keep(examples.features, kept), numbers[kept], examples.names
    n_train, image = examples.n_train and int(np.sum(kept < examples.n_train)), examples.image

    is_all_pixels = bool(image) and math.prod(image) == features.shape[1]
    roles = {} if is_all_pixels else find_roles(features, labels, names, n_train)
    if classes and examples.target.nunique() > len(classes) and not image:  # some were joined
        roles |= label_columns(features, pd.factorize(examples.target.iloc[kept])[0], names)
    features, roles, left_out, doubted = screen(features, roles, examples.chosen, settings)
    notes += left_out
    warnings += doubted
    categorical = 0 if sparse.issparse(features) else features.select_dtypes("category").shape[1]
    check_pixels("dataset.image", image, features.shape[1], categorical)

    repeats = resolve_repeats(features, labels, roles, policy, _KEY, n_train)
    if removed := len(labels) - len(repeats.kept):
        notes.append(f"Left out {counted(removed, 'repeated row')}.")
    features, labels, kept = _keep(features, repeats.kept), labels[repeats.kept], kept[repeats.kept]
    columns = [*roles.values(), *_ids(examples, settings, features, labels, kept, repeats)]
    caveats = [*filter(None, [repeats.caveat, examples.split_caveat])]
    caveats += caveats_about(columns, policy, _KEY)
    # The content does not show these, and the store must not give one run the verdict of another.
    tag = " ".join([*[policy] * bool(repeats.count or removed), *caveats])

    every, position = np.arange(len(numbers)), np.full(len(numbers), -1)
    position[kept] = np.arange(len(kept))
    cut = examples.n_train
    given = examples.folds if cut is None else [(every[:cut], every[cut:])]
    splits = [_renumber(split, position) for split in given]
    groups = None
    if examples.groups is not None:
        groups = grouping.named_groups(examples.groups.iloc[kept], splits)
        count = counted(int(groups.max()) + 1, "group")
        notes.append(f"Column {examples.groups.name!r} is no feature; its {count} stay whole.")
        if groups.max() + 1 < len(groups):
            caveats.append("Rows that share a dataset.group are not independent draws.")
    groups = grouping.with_repeats(groups, repeats)
    purged = [grouping.purged(split, repeats) for split in splits]
    warnings += _about_repeats(repeats, policy, splits, purged)
    fixed_split = purged[0] if examples.n_train else None

    if fixed_split and np.ptp(labels[fixed_split[0]]) == 0:
        fault = "all have one target, so there is nothing to learn."
        if classes:
            fault = "are all of one class; two classes are needed. "
            fault += f"Do the two files spell {cells.listing(classes)} alike?"
        raise UserError(f"The training rows in {settings.path or settings.label} {fault}")
    if classes:
        warnings += audit.leak_warnings(features, labels, names)
        warnings += audit.rare_class_warnings(labels, classes)
    if classes and fixed_split:
        warnings += audit.untrained_class_warnings(labels[fixed_split[0]], classes)
    target = "" if settings.loader else str(examples.target.name)
    if examples.is_users:
        notes += _describe(features, labels, classes, target)
    template = _template(features, examples, settings)
    template.schema = schema_of(examples, settings, target, classes)
    data = Dataset(
        features,
        labels,
        classes,
        template,
        fixed_split,
        () if fixed_split else tuple(purged),
        kept,
        tuple(caveats),
        tag,
        target=target,
        range=settings.range,
        groups=groups,
        are_groups_named=examples.groups is not None,
        repeats_ignored=repeats.count * (policy == "ignore"),
        origins=examples.origins,
        image=image,
        is_image_given=bool(image) and examples.is_users,
        notes=notes,
        warnings=warnings,
    )
    if data.is_regression:
        if examples.is_target_guessed:
            data.warnings.extend(target_audit.about_guessed_target(data))
        data.warnings.extend(target_audit.about_values(data))
        data.warnings.extend(target_audit.about_leaks(data, names))
    return data


def _labels(examples: Examples, settings: DataSettings) -> tuple[np.ndarray, tuple[str, ...]]:
    """As `_classes`; for a regression, each row's target or NaN, and no classes."""
    target = Target.of(examples, settings)
    is_regression, guess = target.choose_problem()
    examples.notes += [guess] if guess else []
    if is_regression:
        values = target.values()
        if (is_gap := np.isnan(values)).any():
            examples.notes.append(_about_gaps(examples, is_gap, "a number") + ".")
        return values, ()
    try:
        return _classes(examples, settings)
    except UserError as error:  # the notes are not shown then, and the guess may be the cause
        raise UserError(f"{error} {guess}".strip()) from error


def _about_gaps(examples: Examples, is_gap: np.ndarray, lacking: str) -> str:
    where = f", starting with {examples.place(int(is_gap.argmax()))}" if examples.place else ""
    rows = counted(int(is_gap.sum()), "row")
    return f"Left out {rows} without {lacking} in column {examples.target.name!r}{where}"


def _classes(examples: Examples, settings: DataSettings) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class, or -1 if the row is left out; and the classes' names."""
    numbers, classes = to_classes(examples.target, settings, examples.place, examples.n_train)
    unlabelled = int(examples.target.isna().sum())
    if unlabelled:
        gaps = _about_gaps(examples, examples.target.isna().to_numpy(), "a label")
        examples.warnings.append(f"{gaps}. If they are examples, fill the labels in.")
    if others := int(np.sum(numbers < 0)) - unlabelled:
        examples.notes.append(f"Left out {counted(others, 'row')} of other classes.")
    return numbers, classes


def _ids(
    examples: Examples,
    settings: DataSettings,
    features: Features,
    labels: np.ndarray,
    kept: np.ndarray,
    repeats: Repeats,
) -> list[Column]:
    """Features that only their labels show to be ids, and dropped ids that recur.

    Dropping an id leaves its rows related.
    """
    if examples.image:
        return []
    first, chosen = np.flatnonzero(~repeated(repeats.inputs)), examples.chosen
    found = id_columns(take_rows(features, first), labels[first], examples.names)
    predictive = [c for c in found.values() if c.role is Role.PREDICTIVE and c.name not in chosen]
    if settings.group or settings.repeats == "coincide":
        return predictive
    if settings.repeats != "ignore":
        refuse_ambiguous(
            features, {at: c for at, c in found.items() if c.name not in chosen}, settings
        )
    columns = list(found.values())
    if (dropped := examples.dropped) is not None:
        dropped = dropped.iloc[kept[first]]
        n_train = examples.n_train and int(np.sum(kept[first] < examples.n_train))
        columns += [
            Column(name, role)
            for name in dropped
            if (role := role_of(name, dropped[name], n_train))
        ]
        columns += id_columns(dropped, labels[first], None).values()
    return [*predictive, *(c for c in columns if c.role in (Role.RECURRING_ID, Role.CLUSTERED))]


def _about_repeats(
    repeats: Repeats, policy: str, given: list[Split], purged: list[Split]
) -> list[str]:
    """A warning that says what was done about them, unless the user has said what they are."""
    if not (repeats.count and repeats.caveat):
        return []
    count = f"{repeats.count:,} of {len(repeats.inputs):,} rows have the features of an earlier row"
    if policy == "ignore":
        return [f"{count}. dataset.repeats=ignore splits them apart, so test losses may flatter."]
    done = "Equal rows stay on one side of every split that moebench draws"
    if policy == "coincide":
        done = "With dataset.repeats=coincide all are kept, and split at random"
    if lost := max((len(a[0]) - len(b[0]) for a, b in zip(given, purged, strict=True)), default=0):
        done += f", and {'up to ' * bool(given[1:])}{counted(lost, 'training row')} that the given"
        done += " test rows repeat are left out"
    return [f"{count}. {done}. No bound is strict: {repeats.caveat[0].lower()}{repeats.caveat[1:]}"]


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
    is_fixed = settings.scale == "auto" and examples.divisor is not None
    scale = "none" if is_fixed else settings.scale
    template = Preprocessor.for_table(features, scale, examples.image)
    if is_fixed and examples.divisor:
        template.divisor = examples.divisor
    template.decimal, template.match_case = examples.decimal, settings.match_case
    template.missing, template.is_parsed = list(settings.missing or cells.MISSING), True
    template.per_cent, template.dates = (
        [at for at, name in enumerate(template.names or ()) if name in some]
        for some in (examples.per_cent, examples.dates)
    )
    return template


def _describe(
    features: Features, labels: np.ndarray, classes: tuple[str, ...], target: str
) -> list[str]:
    n_rows, n_columns = features.shape
    if sparse.issparse(features):
        columns = f"{n_columns:,} sparse columns, {features.nnz:,} non-zeros"
    else:
        categorical = features.select_dtypes("category").shape[1]
        gaps = counted(int(features.isna().sum().sum()), "missing cell")
        columns = (
            f"{n_columns - categorical:,} numeric and {categorical:,} categorical columns, {gaps}"
        )
    shape = f"{n_rows:,} rows, {columns}."
    if not classes:
        low, median, high = np.quantile(labels, [0, 0.5, 1])
        name = cells.listing([target]) if target else "the target"
        return [shape, f"A regression of {name}: from {low:g} to {high:g}, median {median:g}."]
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
    return [shape, about_classes]
