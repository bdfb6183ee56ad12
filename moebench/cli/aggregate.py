"""`moebench aggregate`: weights for a table of predictions, a column for each model."""

import argparse
import sys
from decimal import ROUND_CEILING, Context
from pathlib import Path

import numpy as np

from moebench.aggregation.losses import LOSSES, Floats
from moebench.aggregation.problem import Bound, Problem, interval, pose
from moebench.aggregation.q import Aggregate, aggregate
from moebench.aggregation.rivals import RIVALS, weigh
from moebench.cli.aggregate_apply import apply
from moebench.cli.aggregate_input import add_reading_options, read_predictions
from moebench.cli.answers_file import check_out
from moebench.core import checks, messages
from moebench.core.errors import UserError, counted
from moebench.core.parser import Parser
from moebench.core.text import printable_in
from moebench.data import cells
from moebench.report.text import csv_text
from moebench.results.ownership import AGGREGATE_LEDGER, claimed, refuse_foreign, write_ours

_MOST_UNUSED_SHOWN = 20


def main(argv: list[str]) -> int:
    options = _parse(argv)
    read = read_predictions(options)
    layout, models = read.layout, list(read.layout.columns)
    prior = None if options.prior is None else _prior(options.prior, models)
    y = 2 * read.y - 1 if layout.classes and not layout.by_class else read.y
    classes = np.arange(len(layout.classes)) if layout.by_class else None
    problem = pose(
        read.values, y, options.loss, prior, options.bound, layout.probabilities, classes
    )
    if options.procedure == "q":
        result = aggregate(problem, options.nu, options.beta, options.steps)
        weights, verdict = result.weights, _verdict(result, options.confidence)
    else:
        weights = weigh(options.procedure, problem, options.beta)
        verdict = [f"No guarantee: Theorem A is about Q-aggregation, not {options.procedure!r}."]

    for line in [*_table(models, weights, problem), "", *verdict]:
        print(printable_in(sys.stdout.encoding or "utf-8", line))
    if options.apply is not None:
        if loss := apply(options, read, problem.scale, weights):
            print(printable_in(sys.stdout.encoding or "utf-8", loss))
    elif options.out is not None:
        folder, name = options.out.parent, options.out.name
        sheet = csv_text(["model", "weight"], zip(models, weights, strict=True))
        with claimed(folder, "--out", [name], AGGREGATE_LEDGER):
            write_ours(folder, {name: sheet}, AGGREGATE_LEDGER)
        messages.tell(f"Wrote {options.out}.")
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="moebench aggregate",
        description="Combine models by Q-aggregation. FILE has a column for each model and one for "
        "the target, on rows that none of the models was fitted on. With more than two classes a "
        "model has a column for each, named MODEL_CLASS.",
    )
    add = parser.add_argument
    add("file", metavar="FILE")
    add("--target", required=True, metavar="COLUMN")
    add("--out", help="the folder for weights.csv; with --apply, the CSV file of answers")
    add("--apply", metavar="NEW", help="answer each row of NEW, which has the models' columns")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy it; repeat for more")
    add("--loss", choices=LOSSES, default="squared", help="default: squared")
    add("--nu", type=float, help="from 0 (stacking) to 1 (the best model); default: 0.5")
    add("--prior", nargs="+", metavar="SHARE", help="for each model, in order or as NAME=SHARE")
    add("--beta", type=float, help="the prior's strength; default: the least that Theorem A allows")
    add("--bound", help="known beforehand: B, for all values in [-B,B], or [LOW,HIGH]")
    add("--confidence", type=float, default=0.95, help="of the guarantee; default: 0.95")
    add("--steps", type=int, help="stop after this many greedy steps, with at most as many models")
    add("--procedure", choices=("q", *RIVALS), default="q", help="q, the default, or a rival")
    add("--positive", metavar="LABEL", help="the class that the probabilities are of")
    add(
        "--predictions",
        choices=("auto", "probabilities", "scores"),
        default="auto",
        help="for two classes; auto reads values in [0,1] as probabilities and, under logistic "
        "loss, columns that all go below 0 as logits",
    )
    add_reading_options(parser)

    options = parser.parse_args(argv)
    _check(options)
    return options


def _check(options: argparse.Namespace) -> None:
    unused = {"q": (), "exponential": ("nu", "steps")}.get(
        options.procedure, ("nu", "steps", "beta")
    )
    for key in unused:
        if getattr(options, key) is not None:
            raise UserError(f"--{key} does not apply to --procedure {options.procedure}.")
    options.nu = 0.5 if options.nu is None else options.nu
    for key, check in {
        "nu": checks.unit_interval,
        "beta": checks.nonnegative,
        "steps": checks.whole(1),
        "confidence": checks.fraction,
    }.items():
        if getattr(options, key) is not None:
            check(f"--{key}", getattr(options, key))
    options.bound = None if options.bound is None else _bound(options.bound)
    if options.apply is not None:
        if options.out is None:
            raise UserError("--apply needs a file for its answers, as in --out answers.csv.")
        options.out = Path(options.out).expanduser()
        check_out(options.out, Path(options.apply).expanduser(), Path(options.file).expanduser())
    elif options.keep:
        raise UserError("--keep copies a column of the file that --apply names. Give that too.")
    elif options.out is not None:
        options.out = Path(options.out).expanduser() / "weights.csv"
        if options.out.resolve() == Path(options.file).expanduser().resolve():
            raise UserError(f"--out would overwrite {options.file}; name another folder.")
        refuse_foreign(options.out.parent, [options.out.name], AGGREGATE_LEDGER)


def _bound(text: str) -> Bound:
    try:
        ends = [float(end) for end in text.strip().removeprefix("[").removesuffix("]").split(",")]
    except ValueError as error:
        raise UserError(f"--bound takes a number, or [LOW,HIGH]; got {text!r}.") from error
    return interval("--bound", ends if len(ends) > 1 else ends[0])


def _prior(words: list[str], models: list[str]) -> list[float]:
    items = words[0].split(",") if len(words) == 1 < len(models) else words
    shares: dict[str, float] = {}
    for item, model in zip(items, models, strict=False):
        name, is_named, share = item.rpartition("=")
        name = cells.find_name(models, name, "--prior") if is_named else model
        try:
            shares[name] = checks.nonnegative("--prior", float(share))
        except ValueError as error:
            raise UserError(f"--prior takes numbers ≥ 0, or NAME=NUMBER; got {item!r}.") from error
    if not len(items) == len(shares) == len(models):
        raise UserError(
            f"--prior needs one share for each of {cells.listing(models)}; got {items}."
        )
    return [shares[model] for model in models]


def _table(models: list[str], weights: Floats, problem: Problem) -> list[str]:
    order = np.lexsort((problem.model_risks, -weights))
    shown = order[: np.count_nonzero(weights) + _MOST_UNUSED_SHOWN]
    rows = [(models[j], f"{weights[j]:.6g}", f"{problem.model_risks[j]:.6g}") for j in shown]
    rows = [("model", "weight", "risk"), *rows, ("(combined)", "", f"{problem.risk(weights):.6g}")]
    width = max(len(name) for name, _, _ in rows)
    lines = [f"{name:<{width}}  {weight:>12}  {risk:>12}" for name, weight, risk in rows]
    if len(shown) < len(models):
        lines.insert(-1, f"and {len(models) - len(shown):,} more of weight 0")
    loss = f"{problem.scale.loss} loss"
    if len(problem.scale.classes) > 2:
        loss += " of 2p − 1, over the classes too,"
    elif problem.scale.probabilities and problem.scale.loss == "squared":
        loss += " of 2p − 1 (4 times the Brier score)"
    elif problem.scale.probabilities:
        loss += f" of logits clipped to ±{problem.scale.bound:g}"
    rows_used = counted(problem.rows, "row")
    return [*lines, "", f"Risk: mean {loss} on the {rows_used} that chose the weights."]


def _verdict(result: Aggregate, confidence: float) -> list[str]:
    solved = f"Objective {result.objective:.6g}, gap {result.gap:.1e}, β = {result.beta:.6g}."
    expected, margin = result.expected_margin, result.margin(confidence)
    if expected is None or margin is None:
        return [solved, *(f"No guarantee: {caveat}." for caveat in result.caveats)]
    lines = [
        solved,
        "Guarantee (Theorem A), if the rows are independent and no model was fitted on them:",
        "the true risk exceeds that of the best model with a prior above 0 by at most",
        f"  {_upward(expected)} in expectation",
        f"  {_upward(margin)} with probability {confidence}",
    ]
    if margin > result.model_risks[result.prior > 0].min():
        lines.append("That is more than the best model's whole risk; it falls as 1/rows.")
    return lines


def _upward(value: float) -> str:
    return f"{float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(value)):g}"
