"""`moebench predict OUT FILE --out ANSWERS`: a saved model's answer for each row of a file."""

import argparse
import shlex
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from moebench.cli.answers_file import check_out, csv_rows, header_of, tell_about
from moebench.core import checks, messages
from moebench.core.components import look_in
from moebench.core.errors import UserError, counted
from moebench.core.parser import Parser
from moebench.core.process import usable_cores
from moebench.data import cells
from moebench.data.new_labels import new_labels, unread_targets
from moebench.data.new_rows import NewFile, NewRows
from moebench.learners import saved
from moebench.learners.answering import Totals, answer
from moebench.learners.mixture_predictor import MixturePredictor
from moebench.report.saved_models import find_model
from moebench.report.text import csv_text
from moebench.results.ownership import PREDICT_LEDGER, streamed
from moebench.settings.data import READER_KEYS
from moebench.sweep.progress import Progress

_COUNTS = ("skip_rows", "max_cells", "max_bytes")
_READING = tuple(dict.fromkeys(("target", "format", *READER_KEYS, *_COUNTS, "missing")))
_CELLS_AT_ONCE = 2_000_000  # of answers, and of what it takes to compute them
_MOST_WORKERS = 4  # one thread reads, and could not keep more of them busy
Item = TypeVar("Item")
Result = TypeVar("Result")


def main(argv: list[str]) -> int:
    options = _parse(argv)
    check_out(options.out, Path(options.file).expanduser())
    predictor, labels_saved = _load(_model_folder(options), options)
    reading = {key: getattr(options, key) for key in _READING}
    file = NewFile(options.file, predictor.preprocessor, reading, options.keep)
    classes = file.schema.classes or list(map(cells.tidy, labels_saved))
    predictor.preprocessor = replace(
        predictor.preprocessor, is_parsed=True, missing=[*cells.MISSING]
    )
    header = header_of(options.keep, classes, predictor.has_density)

    def answered(rows: NewRows) -> tuple[bytes, Totals, list[str], int, float]:
        labels, words = np.full(rows.features.shape[0], np.nan), []
        if rows.labels is not None:
            labels = new_labels(rows.labels, classes, file.settings, rows.decimal)
            words = [] if classes else unread_targets(rows.labels, labels, file.settings)
        columns, totals = answer(predictor, rows.features, labels)
        return csv_rows(rows, columns, classes), totals, words, len(rows.is_example), rows.share

    totals, count, workers = Totals(), 0, options.workers or min(usable_cores(), _MOST_WORKERS)
    n_unread, example = 0, list[str]()
    with ExitStack() as stack:
        stack.callback(tell_about, file)
        progress = stack.enter_context(Progress({"": 1.0}, messages.console()).shown())
        pieces = _in_threads(answered, _parts(file, _CELLS_AT_ONCE // (len(header) + 30)), workers)
        first = next(pieces)  # most faults show here, before even a folder is made
        out = stack.enter_context(streamed(options.out, PREDICT_LEDGER))
        out.write(csv_text(header, []).encode())
        for text, its_totals, unread, rows, share in chain([first], pieces):
            out.write(text)
            totals.add(its_totals)
            n_unread, example = n_unread + len(unread), example or unread[:1]
            count, progress.shares[""] = count + rows, share
            progress.refresh(counted(count, "row"))
    if n_unread:
        messages.warn(
            f"No loss for {counted(n_unread, 'row')} whose target is no number, such as "
            f"{cells.listing(example)}."
        )
    _print_scores(totals, predictor, classes)
    messages.tell(f"Wrote {counted(count, 'row')} to {options.out}.")
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="moebench predict",
        description="Write a saved model's answer for each row of FILE, in order. Columns are "
        "matched by name. If FILE has the target, print the loss too. To fit a model on all rows "
        "and save it, train with test_size=0.",
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="OUT", help="an output folder, or a model's folder")
    add("file", metavar="FILE", help="in any format that training reads")
    add("settings", nargs="*", metavar="KEY=VALUE", help="choose among several saved models")
    add("--out", required=True, type=Path, metavar="ANSWERS", help="the CSV file to write")
    add("--run", metavar="ID", help="choose a model by its run's id, or the start of it")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy it; repeat for more")
    add("--target", metavar="COLUMN", help="the labels; default: the column of training")
    add("--trust", action="append", default=[], metavar="PATH", help="let it run mylab.MyGate, say")
    add("--config-dir", type=Path, metavar="DIR", help="also look in DIR for trusted modules")
    add("--workers", type=int, metavar="N", help=f"default: the cores, up to {_MOST_WORKERS}")
    add = parser.add_argument_group(
        "reading FILE", "default: the dataset.* keys of training"
    ).add_argument
    for key in _READING[1:-1]:
        flag = f"--{key.replace('_', '-')}"
        add(
            flag,
            type=int if key in _COUNTS else str,
            choices=("true", "false") if key == "header" else None,
        )
    add("--missing", action="append", metavar="TEXT", help="a cell that means missing")
    options = parser.parse_intermixed_args(argv)
    options.folder, options.out = options.folder.expanduser(), options.out.expanduser()
    options.header = options.header and options.header == "true"
    if options.workers is not None:
        checks.whole(1)("--workers", options.workers)
    for word in options.settings:
        if "=" not in word:
            raise UserError(f"{word!r} is no KEY=VALUE. Give one FILE, and --keep for each column.")
    return options


def _model_folder(options: argparse.Namespace) -> Path:
    folder: Path = options.folder
    if (folder / "plan.json").is_file():
        wanted = dict(word.split("=", 1) for word in options.settings)
        how = "Choose one with --run ID, or KEY=VALUE."
        return find_model(folder, options.run, wanted, how).folder
    if not (folder / "model.json").is_file():
        raise UserError(
            f"{folder} is neither an output folder nor a model's folder: it has no plan.json and "
            "no model.json."
        )
    if options.run or options.settings:
        raise UserError(f"{folder} is one model, so there is none to choose by --run or KEY=VALUE.")
    return folder


def _load(folder: Path, options: argparse.Namespace) -> tuple[MixturePredictor, list[object]]:
    if options.config_dir:
        look_in(options.config_dir.expanduser().resolve())
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            found = saved.load(folder, options.trust)
    except saved.UntrustedError as error:
        flags = shlex.join(word for path in error.paths for word in ("--trust", path))
        raise UserError(f"{error.cause} If you trust it, add {flags}.") from error
    for warning in caught:
        messages.warn(str(warning.message))
    return found


def _parts(file: NewFile, size: int) -> Iterator[NewRows]:
    """A piece may be a whole workbook, or short rows whose answers are long."""
    share = 0.0
    for rows in file:
        yield from rows.parts(size, share)
        share = rows.share


def _in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """In order. Unlike an executor's `map`, it takes an item only when there is room for it."""
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _print_scores(totals: Totals, predictor: MixturePredictor, classes: list[str]) -> None:
    if not totals.rows:
        return
    if totals.unknown == totals.rows:
        messages.warn(f"No loss: no label is among the classes {cells.listing(classes)}.")
        return
    if totals.unknown:
        rows = counted(totals.unknown, "row")
        messages.warn(f"The model never saw the class of {rows}; each counts as an error.")
    scores = totals.scores(predictor.task.is_regression)
    figures = "loss {loss:.5f}, error {error:.5f}"
    if predictor.task.is_regression:
        figures = "loss (RMSE) {loss:.6g}, RMSE of the prediction {error:.6g}"
        figures += ", 90% coverage {coverage:.3f}" * ("coverage" in scores)
    print(f"On {counted(totals.rows, 'labelled row')}: {figures.format(**scores)}.")
