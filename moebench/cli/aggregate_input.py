"""Reading a table of predictions for `moebench aggregate`, and the options that steer it."""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd

from moebench.aggregation.losses import Floats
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
class Predictions:
    models: list[str]
    values: Floats
    y: Floats
    probabilities: bool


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


def read_predictions(options: argparse.Namespace) -> Predictions:
    keys = {key: getattr(options, key) for key in (*_TEXTS, *_COUNTS)}
    keys |= {key: _items(getattr(options, key)) for key in _LISTS if getattr(options, key)}
    keys |= {key: getattr(options, key) == "true" for key in _SWITCHES if getattr(options, key)}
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
        return Predictions(models, numbers.to_numpy(), frame[target].to_numpy(), False)

    numbers = numbers / [100 if name in table.per_cent else 1 for name in numbers]
    is_positive = _positions(frame[target], classes, match_case) == 1
    probabilities = _are_probabilities(numbers, classes, options)
    kind = "probabilities" if probabilities else "scores"
    messages.tell(f"Reading the predictions as {kind} of {target} = {classes[1]}.")
    if options.positive is None and len(set(is_positive)) == 2:
        _check_direction(numbers.to_numpy(), is_positive, classes)
    _refuse_other_coding(numbers.drop(columns=list(numeric), errors="ignore"), is_positive, classes)
    columns = {name: said if probabilities else 2 * said - 1 for name, said in answers.items()}
    values = np.column_stack([columns.get(name, numbers.get(name)) for name in models])
    return Predictions(models, values, np.where(is_positive, 1.0, -1.0), probabilities)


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
    texts = cells.to_categories(target, (), match_case).categories
    labels = list({label_key(text, match_case): text for text in texts}.values())
    if len(labels) != 2:
        raise UserError(
            f"--target: column {target.name!r} must hold two classes (or numbers, for squared loss "
            f"on scores), but holds {len(labels):,}: {cells.listing(labels)}."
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
        remedy = " For a regression, pass --predictions scores." if may_be_measured else ""
        raise UserError(
            f"--target: column {target.name!r} seems to hold two classes, but row "
            f"{others.idxmax()} has {cells.tidy(target[others].iloc[0])!r}. Mend it, or empty the "
            f"cell to leave the row out.{remedy}"
        )


def _positions(column: pd.Series, classes: list[str], match_case: bool) -> Floats:
    """0 for the negative label, 1 for the positive one, and NaN for anything else."""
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
