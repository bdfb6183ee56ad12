"""Checking the table's options against a plan, before anything trains."""

from typing import Any

from moebench.core.errors import UserError, did_you_mean
from moebench.results.folder import TableOptions

MAX_DIGITS = 15


def check_table_options(options: TableOptions, settings: list[dict[str, Any]]) -> None:
    """Raise a UserError unless cells with these settings can be laid out as `options` asks."""
    leading = ["dataset", "model", "epsilon"]
    present = {key for cell in settings for key, value in cell.items() if value is not None}
    choices = [*leading, *sorted(present - {*leading, "protocol"})]
    for name, key in (("rows", options.rows), ("columns", options.columns)):
        if key not in choices:
            raise UserError(
                f"table.{name}={key} is no setting of these runs.{did_you_mean(str(key), choices)}"
                f" Choose from {', '.join(choices)}."
            )
    if options.rows == options.columns:
        others = ", ".join(key for key in choices if key != options.rows)
        raise UserError(
            f"table.rows and table.columns are both {options.rows}. Set one of them to another "
            f"key: {others}."
        )
    if type(options.digits) is not int or not 1 <= options.digits <= MAX_DIGITS:
        raise UserError(
            f"table.digits={options.digits} must be a whole number from 1 to {MAX_DIGITS}."
        )
