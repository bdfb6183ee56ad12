"""The header and rows of each CSV file."""

from itertools import chain, zip_longest
from typing import Any

from moebench.report.cells import (
    LEADING_KEYS,
    CellRuns,
    Label,
    further_metrics,
    has_validation,
    member_label,
    swept_keys,
    with_one_softmax,
)
from moebench.report.certificates import BOUNDS, NOT_STRICT, clipping_notes
from moebench.report.gates import SOFTMAX, as_run
from moebench.report.notes import cell_notes, loss_note, undefined_notes
from moebench.report.tables.table import PARTIAL, Block, ReportTable, notes_on
from moebench.report.text import setting_text
from moebench.results.folder import Entry
from moebench.results.record import Record

Sheet = tuple[list[str], list[list[Any]]]

METRICS = (
    "n_train",
    "n_test",
    "train_loss",
    "test_loss",
    "train_error",
    "test_error",
    "epsilon_observed",
    "effective_experts",
    "experts_per_row",
    "seconds",
    "epsilon_certified",
    "bound_catoni",
    "bound_seeger",
    "bound_rademacher",
    "bound_envelope",
    "bound_split",
    "bound_holdout",
    "bounds_strict",
    "rows_independent",
    "generic_floor",
    "dropout_chosen",
    "epochs_chosen",
    "gate_scale_chosen",
    "ramps_placed",
    "train_squared_loss",
    "test_squared_loss",
)
_QUARTERS = ("q1", "q2", "q3", "q4")
VALIDATION = (
    "n_val",
    "val_loss",
    "val_error",
    "val_squared_loss",
    "val_errors",
    "bound_validation",
)


def setting_fields(settings: dict[str, Any], keys: list[str]) -> list[str | None]:
    return [None if settings.get(key) is None else setting_text(settings[key]) for key in keys]


def cell_note(cell: CellRuns) -> str:
    notes = [*cell_notes([cell]), *undefined_notes([cell], further_metrics([cell]))]
    return " ".join([loss_note([cell])] * cell.is_regression + notes)


def _of_regressions(cells: list[CellRuns]) -> list[str]:
    sides = ["train", *["val"] * has_validation(cells), "test"]
    columns = [f"{side}_{name}" for name in ("clipped_loss", "nll", "coverage") for side in sides]
    return columns * any(cell.is_regression for cell in cells)


def runs_sheet(cells: list[CellRuns]) -> Sheet:
    present = {key for cell in cells for entry in cell.entries for key in entry.settings}
    further = [*VALIDATION * has_validation(cells), *_of_regressions(cells)]
    further += ["range_low", "range_high"] * any(cell.is_regression for cell in cells)
    further += further_metrics(cells)
    others = sorted(present - {*LEADING_KEYS, "protocol"})
    rows = [
        [
            entry.run_id,
            *setting_fields(entry.settings, [*LEADING_KEYS]),
            entry.seed,
            record.engine,
            *(record.metrics.get(metric) for metric in METRICS),
            record.details.get("not_strict_because"),
            *(record.metrics.get(metric) for metric in further),
            *setting_fields(_as_recorded(entry, record), others),
            entry.data_id,
        ]
        for cell in cells
        for entry in cell.entries
        if (record := cell.records.get(entry.seed))
    ]
    results = [*METRICS, "not_strict_because", *further]
    return ["run_id", *LEADING_KEYS, "seed", "engine", *results, *others, "data_id"], rows


def _as_recorded(entry: Entry, record: Record) -> dict[str, Any]:
    """The record of an earlier release names no gate, and its row stays as it was written."""
    return as_run(entry.settings) if record.details.get("gate") == SOFTMAX else entry.settings


def failures_sheet(cells: list[CellRuns]) -> Sheet:
    keys = [*LEADING_KEYS, *swept_keys(cells)]
    rows = [
        [entry.run_id, *setting_fields(cell.settings, keys), entry.seed, reason]
        for cell in cells
        for entry, reason in cell.failures()
    ]
    return ["run_id", *keys, "seed", "reason"], rows


def summary_sheet(cells: list[CellRuns]) -> Sheet:
    keys = [*LEADING_KEYS, *swept_keys(cells)]
    metrics = ["train_loss", "test_loss", "train_error", "test_error"]
    metrics += ["train_squared_loss", "test_squared_loss"]
    metrics += ["val_loss", "val_error"] * has_validation(cells)
    metrics += _of_regressions(cells) + further_metrics(cells)
    rows = [
        [
            *setting_fields(cell.settings, keys),
            len(cell.records),
            *(figure for metric in metrics for figure in (cell.mean(metric), cell.std(metric))),
            len(cell.failures()),
            cell_note(cell),
        ]
        for cell in with_one_softmax(cells)
    ]
    figures = [f"{metric}_{figure}" for metric in metrics for figure in ("mean", "std")]
    return [*keys, "runs", *figures, "failed", "note"], rows


def weights_sheet(cells: list[CellRuns]) -> Sheet:
    keys = ["dataset", "model", *swept_keys(cell for cell in cells if cell.member_weights())]
    rows = [
        [*setting_fields(cell.settings, keys), seed, *_member_fields(member), weights[run]]
        for cell in cells
        for run, seed in enumerate(cell.records)
        for member, weights in cell.member_weights().items()
    ]
    header = [*keys, "seed", "member", "member_epsilon", "weight"]
    if any(row[-3] for row in rows):
        return header, rows
    return header[:-3] + header[-2:], [row[:-3] + row[-2:] for row in rows]


def _member_fields(member: str) -> tuple[str | None, str | None]:
    key, value = member_label(member)
    return (value, None) if key == "model" else (None, setting_text(value))


def experts_sheet(cells: list[CellRuns]) -> Sheet:
    """The records of earlier releases do not say which expert is which, and have no rows."""
    rows = []
    for cell, run_id, record in _finished(cells):
        routing = record.details.get("routing", {})
        sides = _QUARTERS if cell.is_regression else record.details.get("classes", ())
        columns = {"expert": routing.get("experts", ()), "load": routing.get("load", ())}
        columns["loss"] = routing.get("loss_routed", ())
        columns |= zip((f"share_{s}" for s in sides), routing.get("shares", ()), strict=False)
        for place, _ in sorted(enumerate(columns["expert"]), key=lambda pair: pair[1]):
            rows.append({"run_id": run_id} | {name: of[place] for name, of in columns.items()})
    header = list(dict.fromkeys(chain(["run_id", "expert", "load", "loss"], *rows)))
    return header, [list(map(row.get, header)) for row in rows]


def curves_sheet(cells: list[CellRuns]) -> Sheet:
    columns = ["epoch", "train_loss", "test_loss"]
    rows = [
        [run_id, *point]
        for _, run_id, record in _finished(cells)
        for point in zip_longest(*(record.details.get("curve", {}).get(c, ()) for c in columns))
    ]
    return ["run_id", *columns], rows


def _finished(cells: list[CellRuns]) -> list[tuple[CellRuns, str, Record]]:
    """Once each, though cells may share a run."""
    runs = {r.run_id: (cell, r.run_id, r) for cell in cells for r in cell.records.values()}
    return list(runs.values())


def stacked(sheets: dict[str, Sheet]) -> Sheet:
    """The sheets of the tasks, by their names, as one. Two have a column `problem`."""
    if "" in sheets:
        return sheets[""]
    names = dict.fromkeys(name for header, _ in sheets.values() for name in header)
    joined = sorted(names, key=lambda name: name == "note")
    rows = [
        [*map(dict(zip(header, row, strict=True)).get, joined), task]
        for task, (header, some) in sheets.items()
        for row in some
    ]
    return [*joined, "problem"], rows


def table_sheet(table: ReportTable) -> Sheet:
    """A table's figures as plain text; what the other formats mark goes in a `note` column."""
    keys = list(dict.fromkeys(key for block in table.blocks for key, _ in block.labels))
    headings = [_heading(column.labels) for column in table.columns]
    rows: list[list[Any]] = [
        [
            *setting_fields(dict(block.labels), keys),
            *([] if table.is_compact else [line.name]),
            *(value.with_spread for value in line.values),
        ]
        for block in table.blocks
        for line in block.lines
    ]
    notes = [note for block in table.blocks for note in _line_notes(block, headings, table)]
    for line in table.foot:
        rows.append([line.name, *[None] * (len(keys) - 1), *(value.text for value in line.values)])
        notes.append("")
    if notes:
        notes[-1] = " ".join(filter(None, [notes[-1], *table.remarks]))
    header = [*keys, *([] if table.is_compact else ["risk"]), *headings]
    if not any(notes):
        return header, rows
    return [*header, "note"], [[*row, note] for row, note in zip(rows, notes, strict=True)]


def _heading(labels: list[Label]) -> str:
    if labels == [("epsilon", "inf")]:
        return "No LDP"
    return " ".join(
        setting_text(value) if key in ("dataset", "model") else f"{key}={setting_text(value)}"
        for key, value in labels
    )


def _line_notes(block: Block, headings: list[str], table: ReportTable) -> list[str]:
    notes = []
    for line in block.lines:
        places = list(zip(headings, block.cells, line.values, strict=True))
        parts = [
            f"{heading}: {len(cell.records)} of {len(cell.entries)} runs."
            for heading, cell, value in places
            if cell and PARTIAL in value.marks
        ]
        if loose := [heading for heading, _, value in places if NOT_STRICT in value.marks]:
            parts.append(f"Not strict: {', '.join(loose)}.")
        if line.name == "generic_floor":
            parts.append("For comparison; no certificate.")
        if line is block.lines[0]:
            parts += notes_on([Block(block.labels, block.cells, [])], table.metric)
        if line.name in BOUNDS:
            parts += clipping_notes(list(filter(None, block.cells)))
        notes.append(" ".join(parts))
    return notes
