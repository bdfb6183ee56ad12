"""`moebench aggregate --apply`: the combination's answer for each row of another file."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy.special import expit

from moebench.aggregation.losses import Floats
from moebench.aggregation.problem import Scale
from moebench.cli.aggregate_input import Layout, Predictions, check_vectors, reading_keys
from moebench.cli.answers_file import csv_rows, header_of, tell_about
from moebench.core import messages
from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.new_labels import UNKNOWN, new_labels
from moebench.data.new_rows import NewFile, NewRows
from moebench.data.preprocessing import Preprocessor
from moebench.data.schema import Schema
from moebench.report.text import csv_text
from moebench.results.ownership import PREDICT_LEDGER, streamed

_OF_FILE_ALONE = ("drop", "numeric", "categorical")  # they name columns, whose kinds are now known


def apply(options: argparse.Namespace, read: Predictions, scale: Scale, weights: Floats) -> str:
    """Writes the answers. Returns a line on their loss, if the file has the target."""
    pairs = zip(read.layout.columns.items(), weights, strict=True)
    layout = replace(read.layout, columns=dict(item for item, weight in pairs if weight > 0))
    file, weights = _opened(options, layout, read.target), weights[weights > 0]
    is_score = bool(layout.classes) and not layout.probabilities and scale.loss == "squared"
    header = header_of(options.keep, [] if is_score else layout.classes, False)
    losses: list[Floats] = []
    count = unanswered = unknown = 0

    def pieces() -> Iterator[bytes]:
        nonlocal count, unanswered, unknown
        for rows in file:
            frame = _numbers(rows, layout, options.apply)
            is_whole = frame.notna().all(axis=1).to_numpy()
            values = _values(frame[is_whole], layout, rows, options.apply)
            columns = _answers(scale.combined(values, weights), layout, is_score)
            if rows.labels is not None:
                y = new_labels(rows.labels, layout.classes, file.settings, rows.decimal)[is_whole]
                each = columns[0] != y if layout.classes else np.square(columns[0] - y)
                losses.append(each[~np.isnan(y)])
                unknown += int((y == UNKNOWN).sum()) if layout.classes else 0
            rows.is_example[rows.is_example] = is_whole
            count, unanswered = count + len(rows.is_example), unanswered + int((~is_whole).sum())
            yield csv_rows(rows, columns, layout.classes)

    try:
        texts = pieces()
        first = next(texts)  # most faults show here, before even a folder is made
        with streamed(options.out, PREDICT_LEDGER) as out:
            out.write(csv_text(header + ["score"] * is_score, []).encode())
            out.writelines(chain([first], texts))
    finally:
        tell_about(file)
    if unanswered:
        messages.warn(f"No answer for {counted(unanswered, 'row')} with a prediction missing.")
    if unknown:
        messages.warn(f"The class of {counted(unknown, 'row')} is new; each counts as an error.")
    messages.tell(f"Wrote {counted(count, 'row')} to {options.out}.")
    if not len(found := np.concatenate([[], *losses])):
        return ""
    figure = f"error {found.mean():.5f}" if layout.classes else f"RMSE {found.mean() ** 0.5:.6g}"
    return f"On {counted(len(found), 'labelled row')} of {options.apply}: {figure}."


def _opened(options: argparse.Namespace, layout: Layout, target: str) -> NewFile:
    """As `moebench predict` reads a file, for a model of just these columns."""
    names = [name for own in layout.columns.values() for name in own]
    if options.header == "false" or all(re.fullmatch(r"column_\d+", name) for name in names):
        raise UserError("--apply matches columns by their names, so both files need a header.")
    labelled = [at for at, name in enumerate(names) if name in layout.labelled]
    expected = Preprocessor(
        "none",
        len(names),
        names,
        categorical=labelled,
        categories=[list(layout.classes) for _ in labelled],
        match_case=options.match_case == "true",
        schema=asdict(Schema(target, layout.classes, columns=names)),
    )
    keys = {k: v for k, v in reading_keys(options).items() if k not in _OF_FILE_ALONE}
    return NewFile(options.apply, expected, keys | {"header": True}, options.keep)


def _numbers(rows: NewRows, layout: Layout, file: str) -> pd.DataFrame:
    """As `Layout.values` takes them, and numbered as the file's rows."""
    assert isinstance(rows.features, pd.DataFrame)  # a sparse file has been refused
    frame = rows.features.set_axis(pd.Index(rows.places))
    for name in filter(layout.labelled.__contains__, frame):
        codes = frame[name].cat.codes
        if (is_other := codes == len(layout.classes)).any():
            raise UserError(
                f"Column {name!r} held predicted labels, but row {is_other.idxmax()} of {file} has "
                f"none of {cells.listing(layout.classes)}. If it holds probabilities, name it in "
                "--numeric."
            )
        frame[name] = codes.where(codes >= 0)
    return frame


def _values(frame: pd.DataFrame, layout: Layout, rows: NewRows, file: str) -> Floats:
    signed = {frame.columns[at] for at in rows.per_cent}
    if not layout.classes and (others := signed ^ (layout.per_cent & {*frame})):
        raise UserError(
            f"Only one of the two files has per cent signs in {cells.listing(sorted(others))}. "
            "Write both in one way."
        )
    values = replace(layout, per_cent=signed).values(frame)
    if layout.by_class:
        check_vectors(values, list(layout.columns), frame.index, file)
    elif layout.probabilities:
        for at, model in np.argwhere(np.abs(values - 0.5) > 0.5 + 1e-6)[:1]:
            raise UserError(
                f"Column {frame.columns[model]!r} held probabilities, but row {frame.index[at]} of "
                f"{file} has {values[at, model]:g}. Per cent need their sign."
            )
    return values


def _answers(combined: Floats, layout: Layout, is_score: bool) -> list[np.ndarray]:
    """The prediction, which for a class is its position; then the probabilities, or the score."""
    if not layout.classes:
        return [combined]
    if is_score:
        return [(combined > 0).astype(int), combined]
    if not layout.by_class:
        positive = combined if layout.probabilities else expit(combined)
        combined = np.column_stack([1 - positive, positive])
    return [combined.argmax(1), *combined.T]
