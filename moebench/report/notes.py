"""Notes on what the runs' records say of their own figures."""

import math
from collections.abc import Iterable

from moebench.core.errors import counted
from moebench.report.cells import CellRuns
from moebench.report.contenders import contender_titles
from moebench.report.gates import GATE, has_presets_gate, is_gate_replaced
from moebench.report.names import LABEL_LEAK, LABEL_LEAK_NOTE, title
from moebench.report.text import listed

_MOST_CELLS = 6  # that a note names


def cell_notes(cells: list[CellRuns]) -> list[str]:
    """What goes with any number of these cells."""
    leak = LABEL_LEAK_NOTE * any(cell.dataset == LABEL_LEAK for cell in cells)
    return list(filter(None, [leak, repeats_note(cells), softmax_note(cells), _untested(cells)]))


def _untested(cells: list[CellRuns]) -> str:
    untested = [cell for cell in cells if not cell.has_test_rows]
    advice = " For a loss on unseen rows and its certificate, add val_size=0.2."
    return bool(untested) * (
        "With test_size=0 there are no test rows, and the train loss flatters a model."
        + advice * any(not cell.held_out for cell in untested)
    )


def epsilon_note(cells: list[CellRuns]) -> str:
    """For a table whose labels leave out the one ε that its cells share."""
    private = [cell for cell in cells if cell.epsilon is not None]
    if len({cell.epsilon for cell in private}) != 1:
        return ""
    models = listed(list(dict.fromkeys(cell.model for cell in private)))
    return f"{title('epsilon', private[0].settings['epsilon'])} for {models}."


def undefined_notes(cells: list[CellRuns], columns: Iterable[str]) -> list[str]:
    """For each of these columns that some run lacks."""
    notes = []
    for column in columns:
        counts = {cell: count for cell in cells if (count := cell.undefined(column))}
        if not counts:
            continue
        runs = sum(counts.values()) + sum(len(cell.values(column)) for cell in cells)
        note = (
            f"{column} is undefined in {sum(counts.values()):,} of {counted(runs, 'run')}; means "
            "and tests leave those out"
        )
        if len(counts) > _MOST_CELLS:
            note += ". summary.csv counts them for each cell"
        elif len(cells) > 1:
            names = contender_titles(cells)
            note += ": " + "; ".join(
                f"{count} of {names[cell]} on {cell.data_title}" for cell, count in counts.items()
            )
        notes.append(f"{note}.")
    return notes


def repeats_note(cells: Iterable[CellRuns]) -> str:
    """Empty unless some run was split as if no row repeated."""
    counts: dict[str, int] = {}
    for cell in cells:
        for record in cell.records.values():
            if count := record.details.get("repeats_ignored"):
                name = title("dataset", cell.dataset)
                counts[name] = max(count, counts.get(name, 0))
    where = listed([f"{count:,} in {name}" for name, count in counts.items()])
    return where and (
        f"dataset.repeats=ignore: the splits ignore repeated rows ({where}), so a model may be "
        "tested on copies of its training rows."
    )


def draws_its_answer(cells: Iterable[CellRuns]) -> bool:
    """Whether any is a regression whose answer has another RMSE than its mean has."""
    return any(
        not math.isclose(record.metrics["test_loss"], record.metrics["test_error"], rel_tol=1e-6)
        for cell in cells
        if cell.is_regression
        for record in cell.records.values()
        if "test_loss" in record.metrics
    )


def loss_note(cells: list[CellRuns]) -> str:
    """What the loss is: of classes, only where some models draw no answer."""
    if any(cell.is_regression for cell in cells):
        return "The loss is the RMSE, in the target's units." + draws_its_answer(cells) * (
            " For a randomised mixture it is that of the drawn answer, never below its mean's."
        )
    drawing = {cell.model for cell in cells if not (cell.is_rival or cell.averages)}
    names = [
        cell.model + " with model.mixing=average" * (cell.model in drawing)
        for cell in cells
        if cell.is_rival or cell.averages
    ]
    return bool(names) * (
        f"For {listed(list(dict.fromkeys(names)))} the loss is the 0-1 error"
        + "; the others draw their answer, and theirs is its expected error" * bool(drawing)
        + "."
    )


def softmax_note(cells: Iterable[CellRuns]) -> str:
    """Empty unless a gate that was swept, or is not its preset's, stood at ε = ∞."""
    names = {
        entry.settings[GATE]
        for cell in cells
        for alias in cell.aliases or [cell]
        for entry in alias.entries
        if is_gate_replaced(entry.settings)
        and (GATE in cell.model_keys or not has_presets_gate(entry.settings))
    }
    return f"At ε = ∞ (No LDP) the softmax runs in place of {listed(sorted(names))}." * bool(names)
