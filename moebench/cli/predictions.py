"""Reading a table of predictions for `moebench aggregate`, and the options that steer it."""

import argparse
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from moebench.aggregation.losses import Floats
from moebench.core import messages
from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.labels import label_key
from moebench.data.readers.reading import find_column, read_table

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
    table = read_table(options.file, prefix="--", **keys)
    for note in table.notes:
        messages.tell(note)
    target = find_column(table.frame, options.target, "--target")
    frame = table.frame[table.frame[target].notna()]
    if unlabelled := len(table.frame) - len(frame):
        messages.tell(f"Left out {counted(unlabelled, 'row')} without a target.")
    models = [name for name in frame if name != target]
    if not models or frame.empty:
        raise UserError(f"{options.file} needs a target, and a column of predictions beside it.")

    classes = _classes(frame[target], options)
    values = np.column_stack([_column(frame[name], classes) for name in models])
    if not classes:
        return Predictions(models, values, frame[target].to_numpy(), probabilities=False)
    is_positive = _column(frame[target].astype("category"), classes) == 1
    probabilities = _are_probabilities(values, models, options)
    kind = "probabilities" if probabilities else "scores"
    messages.tell(f"Reading the predictions as {kind} of {target} = {classes[1]}.")
    if options.positive is None and len(set(is_positive)) == 2:
        _check_direction(values, is_positive, classes)
    return Predictions(models, values, np.where(is_positive, 1.0, -1.0), probabilities)


def _items(words: list[str]) -> list[str]:
    """A list may also be spelled as in a run's keys: [a,b]."""
    is_bracketed = len(words) == 1 and words[0].startswith("[") and words[0].endswith("]")
    return words[0][1:-1].split(",") if is_bracketed else words


def _classes(target: pd.Series, options: argparse.Namespace) -> list[str]:
    """The negative label and the positive one; empty for a regression."""
    asked = options.loss == "logistic" or options.predictions == "probabilities" or options.positive
    if cells.holds_numbers(target.dtype) and not asked:
        are_codes = target.nunique() == 2 and (target % 1 == 0).all()
        if options.predictions == "scores" or not are_codes:
            return []
    named = {label_key(text): text for text in cells.to_categories(target, ()).categories}
    if len(named) != 2:
        raise UserError(
            f"--target: column {target.name!r} must hold two classes (or numbers, for squared loss "
            f"on scores), but holds {len(named):,}: {cells.listing(named.values())}."
        )
    positive = list(named)[1] if options.positive is None else label_key(options.positive)
    if positive not in named:
        labels = cells.listing(named.values())
        raise UserError(f"--positive must be one of {labels}; got {options.positive!r}.")
    return [named[key] for key in sorted(named, key=positive.__eq__)]


def _column(column: pd.Series, classes: list[str]) -> Floats:
    """A model's predictions as numbers. Predicted labels count as 0 and 1."""
    if column.isna().any():
        raise UserError(
            f"Column {column.name!r} has no prediction in row {column.isna().idxmax()}. Fill it, "
            "or leave the column out with --drop."
        )
    if cells.holds_numbers(column.dtype):
        return column.to_numpy(dtype=np.float64)
    codes = {label_key(label): float(at) for at, label in enumerate(classes)}
    numbers = column.map(lambda label: codes.get(label_key(label), math.nan)).astype(float)
    if numbers.isna().any():
        raise UserError(
            f"Column {column.name!r} holds text, such as {column[numbers.isna()].iloc[0]!r}. If it "
            "is not a model's predictions, leave it out with --drop."
        )
    return numbers.to_numpy()


def _are_probabilities(values: Floats, models: list[str], options: argparse.Namespace) -> bool:
    outside = np.abs(values - 0.5) > 0.5 + 1e-6
    if options.predictions == "scores" or not outside.any():
        return options.predictions != "scores"
    are_logits = options.loss == "logistic" and (values.min(axis=0) < -1e-6).all()
    if options.predictions == "auto" and are_logits:
        return False
    row, model = np.argwhere(outside)[0]
    raise UserError(
        f"The target has two classes, but column {models[model]!r} holds {values[row, model]:g}, "
        "which is no probability. Leave it out with --drop, or pass --predictions scores."
    )


def _check_direction(values: Floats, is_positive: np.ndarray, classes: list[str]) -> None:
    """Probabilities of the other class would give weights that look fine and mean nothing."""
    lifts = values[is_positive].mean(axis=0) - values[~is_positive].mean(axis=0)
    if (lifts < 0).sum() <= (lifts > 0).sum():
        return
    message = (
        f"Most models predict higher where the target is {classes[0]!r} than {classes[1]!r}. "
        "Say with --positive which class the predictions are of."
    )
    if classes[1] != "1":
        raise UserError(message)
    messages.tell(message)
