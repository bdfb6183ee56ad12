"""Reading a table of predictions for `moebench aggregate`, and the options that steer it."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from moebench.aggregation.losses import Floats
from moebench.aggregation.vectors import sum_to_one
from moebench.cli.aggregate_classes import NAMING, Columns, check_complete, class_columns
from moebench.core import messages
from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.labels import find_label, label_key
from moebench.data.readers.reading import read_table
from moebench.data.strays import find_stray

_LISTS = {
    "drop": "columns that are not models",
    "numeric": "columns to read as numbers",
    "categorical": "columns to read as labels",
    "missing": "cells that mean missing",
}
_TEXTS = ("format", "encoding", "delimiter", "decimal", "sheet")
_COUNTS = ("skip_rows", "max_cells", "max_bytes")
_SWITCHES = ("header", "match_case")


@dataclass
class Layout:
    """How a table's columns make the models' predictions."""

    columns: dict[str, list[str]]  # by model: one, or one for each class
    classes: list[str]  # none in a regression; of two, the positive is the second
    labelled: set[str]  # the columns that hold predicted labels
    per_cent: set[str]
    probabilities: bool
    by_class: bool = False  # whether `values` has an axis for the classes

    def values(self, frame: pd.DataFrame) -> Floats:
        """`frame` has numbers; for a predicted label, its position among the classes."""
        return np.stack([self._of_model(frame, names) for names in self.columns.values()], axis=1)

    def _of_model(self, frame: pd.DataFrame, names: list[str]) -> Floats:
        values = frame[names].to_numpy(np.float64)
        if names[0] in self.labelled and self.by_class:
            return (values == np.arange(len(self.classes))).astype(np.float64)
        if names[0] in self.labelled:
            return values[:, 0] if self.probabilities else 2 * values[:, 0] - 1
        values = values / [100 if self.classes and n in self.per_cent else 1 for n in names]
        return values if self.by_class else values[:, 0]


@dataclass
class Predictions:
    layout: Layout
    values: Floats
    y: Floats  # a class is its position
    target: str


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading FILE", "as the dataset.* keys of a run").add_argument
    for key, meaning in _LISTS.items():
        add(f"--{key}", nargs="+", action="extend", metavar="TEXT", help=meaning)
    for key in _TEXTS:
        add(f"--{key}")
    for key in _SWITCHES:
        add(f"--{key.replace('_', '-')}", choices=("true", "false"), type=str.lower)
    for key in _COUNTS:
        add(f"--{key.replace('_', '-')}", type=int, metavar="N")


def reading_keys(options: argparse.Namespace) -> dict[str, Any]:
    keys = {key: getattr(options, key) for key in (*_TEXTS, *_COUNTS)}
    keys |= {key: _items(getattr(options, key)) for key in _LISTS if getattr(options, key)}
    keys |= {key: getattr(options, key) == "true" for key in _SWITCHES if getattr(options, key)}
    return keys


def read_predictions(options: argparse.Namespace) -> Predictions:
    keys = reading_keys(options)
    table = read_table(options.file, prefix="--", target=options.target, **keys)
    for note in table.notes:
        messages.tell(note)
    target = cells.find_name(table.frame, options.target, "--target")
    frame = table.frame[table.frame[target].notna()]
    if unlabelled := len(table.frame) - len(frame):
        messages.tell(f"Left out {counted(unlabelled, 'row')} without a target.")
    models = [name for name in frame if name != target]
    if not models or frame.empty:
        raise UserError(f"{options.file} needs a target, and a column of predictions beside it.")

    for name in models:
        if frame[name].isna().any():
            raise UserError(
                f"Column {name!r} has no prediction in row {frame[name].isna().idxmax()}. Fill it, "
                "or leave the column out with --drop."
            )

    match_case = options.match_case == "true"
    if found_by_class := _by_class(frame[target], frame[models], table.per_cent, options):
        return found_by_class
    columns = {name: [name] for name in models}
    classes = _classes(frame[target], frame[models], options, match_case)
    numeric = {cells.find_name(frame, name, "--numeric") for name in keys.get("numeric", ())}
    found = {n: _as_labels(frame[n], classes, match_case) for n in models if n not in numeric}
    answers = {name: said for name, said in found.items() if said is not None}
    numbers = frame[[name for name in models if name not in answers]]
    if not classes:
        if table.per_cent and (bare := [name for name in frame if name not in table.per_cent]):
            raise UserError(
                f"{cells.listing(sorted(table.per_cent))} of {options.file} are in per cent, but "
                f"{cells.listing(bare)} have no sign. Write all columns in one way."
            )
        layout = Layout(columns, [], set(), table.per_cent, False)
        return Predictions(layout, layout.values(frame), frame[target].to_numpy(), target)

    numbers = numbers / [100 if name in table.per_cent else 1 for name in numbers]
    is_positive = _positions(frame[target], classes, match_case) == 1
    probabilities = _are_probabilities(numbers, classes, options)
    kind = "probabilities" if probabilities else "scores"
    messages.tell(f"Reading the predictions as {kind} of {target} = {classes[1]}.")
    if options.positive is None and len(set(is_positive)) == 2:
        _check_direction(numbers.to_numpy(), is_positive, classes)
    _refuse_other_coding(numbers.drop(columns=list(numeric), errors="ignore"), is_positive, classes)
    layout = Layout(columns, classes, set(answers), table.per_cent, probabilities)
    values = layout.values(frame.assign(**answers))
    return Predictions(layout, values, is_positive.astype(np.float64), target)


def _by_class(
    target: pd.Series, frame: pd.DataFrame, per_cent: set[str], options: argparse.Namespace
) -> Predictions | None:
    """None for a regression, and for two classes with one column to a model."""
    is_numeric, match_case = cells.holds_numbers(target.dtype), options.match_case == "true"
    if is_numeric and (
        options.predictions == "scores" or target.nunique() > len(frame.columns) + 1
    ):
        return None
    labels, numbers = _labels(target, match_case), frame.select_dtypes("number")
    numbers = numbers / [100 if name in per_cent else 1 for name in numbers]
    found = class_columns(list(numbers), labels, match_case)
    found = {model: own for model, own in found.items() if len(own) > 1}
    if is_numeric or len(labels) <= 2:  # then model_0 and model_1 may well be two models
        are_whole = (sum_to_one(numbers[[*own.values()]].to_numpy()) for own in found.values())
        if not any(each.mean() > 0.9 for each in are_whole):
            if len(labels) > 2 and sum(own.keys() >= {*labels} for own in found.values()) > 1:
                raise UserError(
                    f"The columns of {cells.listing(found)} are named after the values of "
                    f"{target.name!r}, but do not sum to 1. Give probabilities, and per cent with "
                    "their sign; or, for a regression, pass --predictions scores."
                )
            return None
    elif not found:
        _refuse_third_label(target, frame.select_dtypes(exclude="number"), False)
    classes = list(dict.fromkeys([*labels, *(label for own in found.values() for label in own)]))
    classes.sort(key=cells.category_order)
    check_complete(found, classes, target)
    _refuse_options_of_one_column(options, classes)

    layout = _layout_by_class(list(frame), found, classes, per_cent)
    answers = {name: _positions(frame[name], classes, match_case) for name in layout.labelled}
    for name in filter(layout.labelled.__contains__, frame):
        if np.isnan(answers[name]).any():
            raise UserError(
                f"--target has the classes {cells.listing(classes)}, but column {name!r} holds "
                f"{cells.tidy(frame[name][np.isnan(answers[name])].iloc[0])!r}. {NAMING}, or one "
                "of predicted labels. If it is no model's, leave it out with --drop."
            )
    values = layout.values(frame.assign(**answers))
    check_vectors(values, list(layout.columns), frame.index, options.file)
    messages.tell(f"Reading the predictions as probabilities of {cells.listing(classes)}.")
    return Predictions(layout, values, _positions(target, classes, match_case), str(target.name))


def _layout_by_class(
    names: list[str], found: Columns, classes: list[str], per_cent: set[str]
) -> Layout:
    """The models in the order of their first columns. Any other column holds predicted labels."""
    model_of = {name: model for model, own in found.items() for name in own.values()}
    labelled = [name for name in names if name not in model_of]
    if twice := [name for name in labelled if name in found]:
        raise UserError(f"Two models are named {twice[0]!r}. Rename that column, or --drop it.")
    models = dict.fromkeys(model_of.get(name, name) for name in names)
    columns = {m: [found[m][label] for label in classes] if m in found else [m] for m in models}
    return Layout(columns, classes, set(labelled), per_cent, True, by_class=True)


def _refuse_options_of_one_column(options: argparse.Namespace, classes: list[str]) -> None:
    given = {
        "--positive": options.positive,
        "--predictions scores": options.predictions == "scores",
        "--loss logistic": options.loss == "logistic" and len(classes) > 2,
    }
    for option in filter(given.get, given):
        raise UserError(
            f"{option} is for two classes and one column to a model; here each of "
            f"{cells.listing(classes)} has its probability."
        )


def check_vectors(values: Floats, models: list[str], rows: Any, file: str) -> None:
    is_sound = sum_to_one(values) & (np.abs(values - 0.5) <= 0.5 + 1e-6).all(-1)
    for at, model in np.argwhere(~is_sound)[:1]:
        raise UserError(
            f"In row {rows[at]} of {file}, {models[model]!r} has {values[at, model].tolist()}. Its "
            "probabilities must lie in [0, 1] and sum to 1, and per cent need their sign."
        )


def _labels(target: pd.Series, match_case: bool) -> list[str]:
    texts = cells.to_categories(target, (), match_case).categories
    return list({label_key(text, match_case): text for text in texts}.values())


def _items(words: list[str]) -> list[str]:
    """A list may also be spelled as in a run's keys: [a,b]."""
    is_bracketed = len(words) == 1 and words[0].startswith("[") and words[0].endswith("]")
    return words[0][1:-1].split(",") if is_bracketed else words


def _classes(
    target: pd.Series, predictions: pd.DataFrame, options: argparse.Namespace, match_case: bool
) -> list[str]:
    """The negative label and the positive one; empty for a regression."""
    asked = options.loss == "logistic" or options.predictions == "probabilities" or options.positive
    may_be_measured = cells.holds_numbers(target.dtype) and not asked
    if may_be_measured and options.predictions == "scores":
        return []
    _refuse_third_label(target, predictions, may_be_measured)
    if may_be_measured and not (target.nunique() == 2 and (target % 1 == 0).all()):
        return []
    if len(labels := _labels(target, match_case)) != 2:
        raise UserError(
            f"--target: column {target.name!r} must hold two classes (or numbers, for squared loss "
            f"on scores), but holds {len(labels):,}: {cells.listing(labels)}."
            + f" For more classes: {NAMING}."
            * (len(labels) > 2)
        )
    positive = 1 if options.positive is None else find_label(options.positive, labels, match_case)
    if positive is None:
        raise UserError(
            f"--positive must be one of {cells.listing(labels)}; got {options.positive!r}."
        )
    return [labels[1 - positive], labels[positive]]


def _refuse_third_label(
    target: pd.Series, predictions: pd.DataFrame, may_be_measured: bool
) -> None:
    """A slip or a code for "unknown" must not turn two classes into a regression."""
    is_numeric = cells.holds_numbers(target.dtype)
    labels = target if is_numeric else target.map(label_key).astype(object)
    counts = labels.value_counts()
    others = ~labels.isin(counts.index[:2])
    is_slip = find_stray(labels) is not None and others.sum() <= len(labels) / 10
    are_probabilities = predictions.select_dtypes("number").stack().between(0, 1).all()
    is_code = is_numeric and are_probabilities and (labels % 1 == 0).all()
    if others.any() and (is_slip or is_code):
        remedy = f" For more classes: {NAMING}." * bool(is_code)
        remedy += " For a regression, pass --predictions scores." * may_be_measured
        raise UserError(
            f"--target: column {target.name!r} seems to hold two classes, but row "
            f"{others.idxmax()} has {cells.tidy(target[others].iloc[0])!r}. Mend it, or empty the "
            f"cell to leave the row out.{remedy}"
        )


def _positions(column: pd.Series, classes: list[str], match_case: bool) -> Floats:
    """Of each cell among the classes, and NaN for anything else."""
    codes, distinct = pd.factorize(column)
    return np.array([find_label(label, classes, match_case) for label in distinct], float)[codes]


def _as_labels(column: pd.Series, classes: list[str], match_case: bool) -> Floats | None:
    """A column of predicted labels as 0 and 1; None for one of other numbers."""
    is_numeric = cells.holds_numbers(column.dtype)
    if is_numeric and column.nunique() > 2:
        return None
    said = _positions(column, classes, match_case)
    if np.isnan(said).any() and not is_numeric:
        remedy = f"{_spell_as(classes)}. " if classes else ""
        raise UserError(
            f"Column {column.name!r} holds text, such as {column[np.isnan(said)].iloc[0]!r}. "
            f"{remedy}If it is not a model's predictions, leave it out with --drop."
        )
    if np.isnan(said).any():
        return None
    if is_numeric and column.between(0, 1).all() and (said != column).any():
        raise UserError(
            f"Column {column.name!r} may hold predicted labels, or probabilities of class "
            f"{classes[1]!r}, which mean the opposite. Name it in --categorical if they are "
            "labels, or in --numeric if they are probabilities."
        )
    return said


def _are_probabilities(
    numbers: pd.DataFrame, classes: list[str], options: argparse.Namespace
) -> bool:
    outside = (numbers - 0.5).abs() > 0.5 + 1e-6
    if options.predictions == "scores" or not outside.any(axis=None):
        return options.predictions != "scores"
    are_logits = options.loss == "logistic" and (numbers.min() < -1e-6).all()
    if options.predictions == "auto" and are_logits:
        return False
    name = outside.any().idxmax()
    column = numbers[name]
    if column.nunique() <= 2:
        remedy = _spell_as(classes)
    elif column.min() < 0:
        remedy = "For logits pass --loss logistic, and for other scores --predictions scores"
    else:
        remedy = "Write per cent with their sign, or divide them by 100"
        if column.max() < 2 * pd.to_numeric(classes, errors="coerce").max():
            remedy = "If it estimates the target's own numbers, pass --predictions scores"
    raise UserError(
        f"The target has two classes, but column {name!r} holds {column[outside[name]].iloc[0]:g}, "
        f"which is no probability. {remedy}. If it is no model, leave it out with --drop."
    )


def _refuse_other_coding(
    numbers: pd.DataFrame, is_positive: np.ndarray, classes: list[str]
) -> None:
    """Zeros and ones that mostly miss are labels in a code of their own, not probabilities."""
    for name, column in numbers.items():
        lift = column[is_positive].mean() - column[~is_positive].mean()
        if lift < -0.25 and column.isin([0, 1]).all():
            raise UserError(
                f"Column {name!r} holds 0 and 1, and its 1 seems to mean {classes[0]!r}. "
                f"{_spell_as(classes)}, or name it in --numeric if 1 does mean {classes[1]!r}."
            )


def _spell_as(classes: list[str]) -> str:
    return f"Spell predicted labels as the target does, {cells.listing(classes)}"


def _check_direction(values: Floats, is_positive: np.ndarray, classes: list[str]) -> None:
    """Probabilities of the other class would give weights that look fine and mean nothing."""
    lifts = values[is_positive].mean(axis=0) - values[~is_positive].mean(axis=0)
    if (lifts < 0).sum() > (lifts > 0).sum():
        raise UserError(
            f"Most models predict higher where the target is {classes[0]!r} than {classes[1]!r}. "
            "Say with --positive which class the predictions are of."
        )
