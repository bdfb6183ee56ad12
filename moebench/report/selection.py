"""`select`: for each seed, the run with the least `val_loss` among the swept values."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from moebench.bounds import binomial_bound
from moebench.bounds._rmse import rmse_bound
from moebench.core.errors import UserError, did_you_mean
from moebench.core.strictness import NOT_PAID_FOR
from moebench.report.cells import (
    CellRuns,
    grouped,
    labelled,
    record_with_caveat,
    telling_keys,
    varied,
)
from moebench.report.certificates import BOUNDS, ON_UNSEEN_ROWS
from moebench.report.gates import as_run
from moebench.report.keys import NOT_OF_EVERY_GATE, belongs_to
from moebench.report.names import title
from moebench.report.text import listed, setting_text
from moebench.results.merge import canonical
from moebench.results.record import Record

_MOST_VALUES = 3  # that a tally of choices lists


def check_select(keys: Sequence[str], cells: list[CellRuns]) -> None:
    """Raises a UserError unless the planned cells can be chosen among by these keys."""
    if not keys:
        return
    for key in keys:
        if not _is_selectable(key):
            raise UserError(
                f"select cannot choose {key}. It takes epsilon, model.* and train.* keys, and "
                "chooses for each model, on the same data, seed and split."
                + did_you_mean(key, ["epsilon", *_swept_parameters(cells)])
            )
    if lacking := [cell for cell in cells if not cell.settings.get("val_size")]:
        raise UserError(
            f"select chooses by val_loss, never by the test rows, but {lacking[0].model} on "
            f"{lacking[0].dataset} has no validation rows. Train with val_size, such as "
            "val_size=0.2, or give select=[]."
        )
    swept = {(k, some[0].is_regression) for some in _candidates(cells, keys) for k in varied(some)}
    for key in keys:
        if not any(belongs_to(each, key, is_regression) for each, is_regression in swept):
            others = [each for each in _swept_parameters(cells) if each not in keys]
            raise UserError(
                f"select has {key}, which nothing sweeps while the other settings stay the same."
                f"{did_you_mean(key, others)} Give it several values under -m, or leave it out."
            )


def selection_hint(cells: list[CellRuns]) -> str:
    """What to say of a sweep over hyper-parameters that chooses nothing; empty for any other."""
    if not (keys := _swept_parameters(cells)):
        return ""
    has_rows = all(cell.settings.get("val_size") for cell in cells)
    words = f"{'val_size=0.2 ' * (not has_rows)}'select=[{','.join(keys)}]'"
    return f"to choose among these settings without the test rows, add {words}."


def is_selected(key: str, keys: Iterable[str], is_regression: bool) -> bool:
    """What belongs to a key goes with it."""
    return any(belongs_to(key, each, is_regression) for each in keys)


def chosen_cells(cells: list[CellRuns], keys: Sequence[str]) -> list[CellRuns]:
    """A cell for each set of candidates, whose runs are those chosen, and which lacks `keys`."""
    if not keys:
        return cells
    return labelled([_chosen(candidates, keys) for candidates in _candidates(cells, keys)])


def tally(cells: Iterable[CellRuns], key: str) -> str:
    """The values of `key` that were chosen, the commonest first, and how often: "2 (7), 5 (3)"."""
    counts = Counter(
        setting_text(as_run(entry.settings).get(key))
        for cell in cells
        for entry in cell.entries
        if key in cell.chosen_keys and entry.seed in cell.records
    )
    if len(counts) == 1:
        return next(iter(counts))
    common = sorted(counts, key=lambda value: (-counts[value], value))
    shown = [f"{value} ({counts[value]})" for value in common[:_MOST_VALUES]]
    return ", ".join(shown + ["..."] * (len(common) > _MOST_VALUES))


def selection_notes(cells: list[CellRuns], with_tally: bool) -> list[str]:
    """How the cells' runs were chosen; `with_tally`, also what was, over all the data sets."""
    choosing = [cell for cell in cells if len(cell.candidates) > 1]
    if not choosing:
        return []
    keys = listed(sorted(chosen_keys(choosing)))
    notes = [
        f"For each seed, the least val_loss chose {keys}; in brackets, for how many. "
        "bound_validation is at δ/k for the k candidates."
    ]
    for alike in grouped(choosing, lambda cell: cell.model) if with_tally else ():
        choices = "; ".join(f"{key} = {tally(alike, key)}" for key in chosen_keys(alike))
        notes.append(f"Chosen for {title('model', alike[0].model)}: {choices}.")
    if any(each.failures() for cell in choosing for each in cell.candidates):
        notes.append("Some candidates did not finish; the choice is among the others.")
    return notes


def chosen_keys(cells: Iterable[CellRuns]) -> list[str]:
    return list(dict.fromkeys(key for cell in cells for key in cell.chosen_keys))


def _is_selectable(key: str) -> bool:
    return key == "epsilon" or key.startswith(("model.", "train."))


def _swept_parameters(cells: list[CellRuns]) -> list[str]:
    labelling = {key for cell in cells for key in cell.model_keys if _is_selectable(key)}
    of_one_model = grouped(cells, lambda cell: (cell.dataset, cell.model, cell.epsilon is None))
    return sorted(labelling & {key for alike in of_one_model for key in varied(alike)})


def _unselected(cell: CellRuns, keys: Sequence[str]) -> dict[str, Any]:
    return {
        key: value
        for key, value in cell.settings.items()
        if not is_selected(key, keys, cell.is_regression)
    }


def _candidates(cells: list[CellRuns], keys: Sequence[str]) -> list[list[CellRuns]]:
    def rest(cell: CellRuns) -> Any:
        unswept = [key for key in NOT_OF_EVERY_GATE if key not in cell.model_keys]
        return canonical(_unselected(cell, [*keys, *unswept]))

    return grouped(cells, rest)


def _chosen(candidates: list[CellRuns], keys: Sequence[str]) -> CellRuns:
    present = sorted({key for cell in candidates for key in cell.settings})
    own_keys = [key for key in present if is_selected(key, keys, candidates[0].is_regression)]
    # Of equal losses `min` takes the first, so this order alone breaks ties.
    candidates = sorted(candidates, key=lambda cell: canonical(cell.labels(own_keys)))
    planned = {(cell, entry.seed): entry for cell in candidates for entry in cell.entries}
    entries, records = [], {}
    for seed in sorted({seed for _, seed in planned}):
        losses = {c: c.records[seed].metrics["val_loss"] for c in candidates if seed in c.records}
        if losses:
            best = min(losses, key=losses.__getitem__)
            delta = best.settings["bounds.delta"]
            records[seed] = _paid_for(best.records[seed], delta, len(candidates))
        else:
            best = next(cell for cell in candidates if (cell, seed) in planned)
        entries.append(planned[best, seed])
    differing = telling_keys(candidates)
    # A component whose arguments alone were chosen is no choice itself.
    components = {key.rpartition(".")[0] for key in own_keys}
    shown = [key for key in own_keys if key in differing or key in {*keys} - components]
    settings = _unselected(candidates[0], keys)
    return CellRuns(settings, False, entries, records, candidates=candidates, chosen_keys=shown)


def _paid_for(record: Record, delta: float, candidates: int) -> Record:
    """The record's bounds after a choice. The test rows had no part in it, so theirs stands.

    `candidates` counts the failed ones too, as the union bound is over all that were planned.
    runs.csv and the models' own files keep the bounds at δ, which hold only for a run that was
    named beforehand.
    """
    if candidates == 1:
        return record
    if moments := record.details.get("validation"):
        bound = rmse_bound(**moments, delta=delta / candidates)
    else:
        errors, rows = int(record.metrics["val_errors"]), int(record.metrics["n_val"])
        bound = binomial_bound(errors, rows=rows, delta=delta / candidates)
    record = replace(record, metrics=record.metrics | {"bound_validation": bound})
    has_others = any(name in record.metrics for name in BOUNDS if name not in ON_UNSEEN_ROWS)
    return record_with_caveat(record, NOT_PAID_FOR) if has_others else record
