"""Checking the table's options against a plan, before anything trains."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from moebench.core.errors import UserError, did_you_mean
from moebench.report.cells import GAP, LEADING_KEYS, is_lone_mixture
from moebench.report.certificates import BOUNDS, ON_UNSEEN_ROWS
from moebench.report.metric import (
    DIAGNOSTICS,
    LOSSES,
    OF_REGRESSIONS,
    SIDES,
    Functions,
    column_of,
    known_direction,
)
from moebench.report.selection import is_selected
from moebench.results.merge import is_regression
from moebench.settings.table import TableSettings


def check_table_options(
    options: TableSettings,
    settings: list[dict[str, Any]],
    functions: Functions | None = None,
    select: Sequence[str] = (),
) -> None:
    """Raise a UserError unless cells with these settings can be shown as `options` asks."""
    present = {key for cell in settings for key, value in cell.items() if value is not None}
    choices = [*LEADING_KEYS, *sorted(present - {*LEADING_KEYS, "protocol"})]
    for name, key in (("rows", options.rows), ("columns", options.columns)):
        if key not in choices:
            raise UserError(
                f"table.{name}={key} is no setting of these runs.{did_you_mean(str(key), choices)}"
                f" Choose from {', '.join(choices)}."
            )
        is_chosen = is_selected(key, select, all(map(is_regression, settings)))
        if is_chosen and key != getattr(TableSettings(), name):
            raise UserError(
                f"table.{name}={key} is chosen by select, so its values cannot be the {name}."
            )
    if options.rows == options.columns:
        others = ", ".join(key for key in choices if key != options.rows)
        raise UserError(
            f"table.rows and table.columns are both {options.rows}. Set one of them to another "
            f"key: {others}."
        )
    _check_metric(options, settings, functions or {})


def _check_metric(
    options: TableSettings, settings: list[dict[str, Any]], functions: Functions
) -> None:
    given, column = f"table.metric={options.metric}", column_of(options.metric, functions)
    own = (OF_REGRESSIONS if is_regression(cell) else LOSSES for cell in settings)
    names = list(dict.fromkeys(chain(*own, functions)))
    others = [GAP, *BOUNDS, "seconds", *DIAGNOSTICS]
    if column not in [*(f"{side}_{name}" for side in SIDES for name in names), *others]:
        raise UserError(
            f"{given} is no metric of these runs.{did_you_mean(options.metric, names + others)} "
            f"Choose from {', '.join(names)}, each also with train_ or val_ before it, or "
            f"{', '.join(others)}. Any other must be among the sweep's `metrics`."
        )
    if lacking := _lacking(column, settings):
        raise UserError(f"{given} needs {lacking}, and these runs have none.")
    known = known_direction(column, functions)
    if not known and options.better == "auto":
        raise UserError(
            f"{given} has no known direction. Add table.better=lower or table.better=higher."
        )
    if known and options.better not in ("auto", known):
        raise UserError(
            f"table.better={options.better} contradicts {given}, which is better when {known}."
        )


def _lacking(column: str, settings: list[dict[str, Any]]) -> str:
    """What a run must have for this column, if none of them has it."""
    if column.startswith("val_") or column == "bound_validation":
        return "" if any(cell.get("val_size") for cell in settings) else "a val_size"
    if column in (*BOUNDS, "epsilon_certified") and column not in ON_UNSEEN_ROWS:
        settings = [cell for cell in settings if not is_regression(cell)]
        if not settings:
            return "a target of classes"
    mixtures = [cell for cell in settings if is_lone_mixture(cell)]
    if column == "bound_split" and not any(cell.get("model.prior_share") for cell in mixtures):
        return "a single mixture with a prior_share"
    if column in (*BOUNDS, *DIAGNOSTICS) and column not in ON_UNSEEN_ROWS:
        return "" if mixtures else "a single mixture"
    return ""
