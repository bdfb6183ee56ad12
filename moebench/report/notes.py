"""Notes on what the runs' records say of their own figures."""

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
    return list(filter(None, [leak, repeats_note(cells), softmax_note(cells)]))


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


def zero_one_note(cells: list[CellRuns]) -> str:
    """Why models that draw no answer may stand beside those that do; empty if there is none."""
    names = list(dict.fromkeys(cell.model for cell in cells if cell.is_rival))
    names += ["a mixture that averages its experts"] * any(cell.averages for cell in cells)
    return bool(names) * (
        f"For {listed(names)} the loss is the 0-1 error; for a randomised mixture, the expected "
        "0-1 error."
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
