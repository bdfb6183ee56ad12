"""Which of an output folder's saved models the user means."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from moebench.core.errors import UserError, did_you_mean
from moebench.report.cells import LEADING_KEYS, CellRuns, cells_of, swept_keys
from moebench.report.selection import chosen_cells
from moebench.report.text import setting_text
from moebench.results.folder import Entry, Results
from moebench.results.record import Record
from moebench.results.run_files import saved_name

_MOST_LISTED = 30


class SavedModel(NamedTuple):
    folder: Path
    record: Record | None  # as the tables show it: after any search, or choice by `select`


def find_model(out: Path, run_id: str | None, wanted: Mapping[str, str], how: str) -> SavedModel:
    """`wanted` has settings as one types them; `how` says how to choose."""
    results = Results.read(out)
    cells = cells_of(results)

    def folder(entry: Entry) -> Path:
        return (out / saved_name(entry.run_id, "model.json")).parent

    def saved(some: list[CellRuns]) -> list[Entry]:
        return [e for cell in some for e in cell.entries if (folder(e) / "model.json").is_file()]

    if not (models := saved(cells)):
        raise UserError(f"{out} has no saved model. {_how_to_save(results, cells, out)}")
    known = {key for entry in models for key in _settings(entry)}
    for key in wanted.keys() - known:
        raise UserError(f"No model in {out} has a setting {key}.{did_you_mean(key, known)}")
    found = [
        entry
        for entry in models
        if entry.run_id.startswith(run_id or "")
        and all(_is_same(_settings(entry).get(key), text) for key, text in wanted.items())
    ]
    chosen = chosen_cells(cells, results.select)
    preferred = saved(chosen)
    found = [entry for entry in found if entry in preferred] or found
    if len({entry.run_id for entry in found}) == 1:
        cell = next(cell for cell in [*chosen, *cells] if found[0] in cell.entries)
        return SavedModel(folder(found[0]), cell.records.get(found[0].seed))
    asked = " ".join([*[f"the id {run_id}"] * bool(run_id), *map("=".join, wanted.items())])
    count = f"{len(found):,} saved models" if found else "no saved model"
    raise UserError(
        f"{out} has {count}{f' with {asked}' * bool(asked)}. {how}\n"
        + _listing(found or models, [*LEADING_KEYS, *swept_keys(cells), "seed"])
    )


def _settings(entry: Entry) -> dict[str, Any]:
    return entry.settings | {"seed": entry.seed}


def _is_same(value: Any, text: str) -> bool:
    with suppress(ValueError, TypeError):  # 1e-3 is 0.001
        return float(value) == float(text)
    return setting_text(value).casefold() == text.replace("null", "none").casefold()


def _listing(entries: list[Entry], keys: list[str]) -> str:
    every = list(map(_settings, entries))
    telling = [key for key in keys if len({setting_text(each.get(key)) for each in every}) > 1]
    lines = [
        f"  {entry.run_id}  "
        + " ".join(f"{key}={setting_text(own[key])}" for key in telling or keys if key in own)
        for entry, own in zip(entries[:_MOST_LISTED], every, strict=False)
    ]
    more = len(entries) - len(lines)
    return "\n".join(lines + [f"  and {more:,} more; runs.csv has them all"] * bool(more))


def _how_to_save(results: Results, cells: list[CellRuns], out: Path) -> str:
    if all(cell.is_rival or isinstance(cell.settings.get("model.members"), list) for cell in cells):
        return "Only mixtures can be saved, such as model=tuned, and no rival or combination."
    if len(results.commands) != 1:
        return "Repeat the commands that trained its runs with save_models=true."
    replaced = ("save_models=", "out=", "hydra.run.dir=", "hydra.sweep.dir=")
    words = [word for word in shlex.split(results.commands[0]) if not word.startswith(replaced)]
    command = shlex.join([*words, "save_models=true", f"out={out}"])
    return f"This saves one for each run, and test_size=0 would fit one on all rows:\n  {command}"
