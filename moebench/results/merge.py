"""Joining output folders, so that each run counts once and unlike runs stay apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from moebench.core.digests import digest
from moebench.results.folder import Entry, Results
from moebench.results.record import Record
from moebench.results.upgrade import without_former_keys

PATH_KEYS = ("dataset.path", "dataset.test_path")


def canonical(value: Any) -> tuple:
    """A hashable form of a setting that sorts beside any other, and in which 2 equals 2.0."""
    if value is None:
        return (0,)
    if isinstance(value, int | float):
        return (1, value)
    if isinstance(value, list | tuple):
        return (3, tuple(map(canonical, value)))
    if isinstance(value, dict):
        items = sorted((key, canonical(item)) for key, item in value.items() if item is not None)
        return (4, tuple(items))
    return (2, str(value))


def is_regression(settings: dict[str, Any]) -> bool:
    return settings.get("dataset.problem") == "regression"


def cell_key(entry: Entry) -> tuple:
    """Equal for runs that may be averaged: the same data, wherever it lay, and like settings."""
    ignored = ("protocol", *(PATH_KEYS if entry.data_id else ()))
    settings = {k: v for k, v in without_former_keys(entry.settings).items() if k not in ignored}
    return canonical(settings), entry.data_id


def merge(parts: Sequence[Results]) -> Results:
    """The runs of all the folders, with the first folder's table options and `select`.

    A run is known by its cell and seed, since its id differs between releases. Of several copies,
    the one that finished last is kept.
    """
    copies = sorted((r for part in parts for r in part.records.values()), key=_recency)
    records = {record.run_id: record for record in copies}
    entries = _distinct(_with_known_data([e for part in parts for e in part.entries]), records)
    merged = Results(
        entries=entries,
        records={entry.run_id: records[entry.run_id] for entry in entries if not entry.failure},
        commands=list(dict.fromkeys(command for part in parts for command in part.commands)),
        table=parts[0].table,
        select=parts[0].select,
    )
    earlier = [(name, text) for p in parts for name, texts in p.warnings.items() for text in texts]
    for name, text in dict.fromkeys(earlier):
        merged.warnings.setdefault(name, []).append(text)
    warn_of_mixed_numerics(merged)
    return merged


def _recency(record: Record) -> tuple[str, str, str]:
    return str(record.provenance.get("finished", "")), record.numerics, record.engine


def _version(record: Record) -> str:
    sources = record.details.get("sources")
    return record.numerics[:8] + (f"+{digest(sources)[:4]}" if sources else "")


def _with_known_data(entries: list[Entry]) -> list[Entry]:
    """Where one folder lacked data that another had, its failed runs join that data's cells.

    Without the data, a regression is planned with the settings for classes. Those fit no cell of
    it, so such a run gives way to one of the same model, ε and seed.
    """

    def source(entry: Entry, but: str = "") -> tuple:
        items = without_former_keys(entry.settings).items()
        return canonical({k: v for k, v in items if k.startswith("dataset") and k != but})

    def run(entry: Entry) -> tuple:
        model = entry.settings["model"], entry.settings.get("epsilon")
        return source(entry, but="dataset.problem"), model, entry.seed

    regressions = {run(e) for e in entries if e.data_id and is_regression(e.settings)}
    entries = [
        e for e in entries if e.data_id or is_regression(e.settings) or run(e) not in regressions
    ]
    known = defaultdict(set)
    for entry in entries:
        if entry.data_id:
            known[source(entry)].add(entry.data_id)
    return [
        replace(entry, data_id=min(known[source(entry)]))
        if not entry.data_id and len(known[source(entry)]) == 1
        else entry
        for entry in entries
    ]


def _distinct(entries: list[Entry], records: dict[str, Record]) -> list[Entry]:
    """One entry a run, the last to finish if any did."""
    entries = [replace(e, failure="") if e.run_id in records else e for e in entries]
    latest = sorted(records, key=lambda run_id: (_recency(records[run_id]), run_id))
    place = {run_id: -index for index, run_id in enumerate(latest, 1)}
    seen: set[tuple] = set()
    kept = []
    for entry in sorted(entries, key=lambda e: (place.get(e.run_id, 0), not e.run_id)):
        names: set[tuple] = {(cell_key(entry), entry.seed)}
        if entry.run_id:  # the same run under another name, or with a key that had no effect
            names.add((entry.run_id, entry.settings["dataset"]))
        if seen.isdisjoint(names):
            kept.append(entry)
        seen |= names
    return sorted(kept, key=lambda entry: (cell_key(entry), entry.seed))


def warn_of_mixed_numerics(results: Results) -> None:
    """Adds a warning for each cell that averages runs of different code, ours or a user's."""
    cells = defaultdict(list)
    for entry in results.entries:
        if not entry.failure and entry.run_id in results.records:
            cells[cell_key(entry)].append(entry)
    for entries in cells.values():
        versions = sorted({_version(results.records[entry.run_id]) for entry in entries})
        if len(versions) > 1:
            settings = entries[0].settings
            cell = " ".join(f"{k}={settings[k]}" for k in ("model", "epsilon") if k in settings)
            text = (
                f"The runs of {cell} come from {len(versions)} versions of the numerical code "
                f"or of your components ({', '.join(versions)}) and are averaged together. "
                "Run the cell again on one version for a clean figure."
            )
            if text not in (known := results.warnings.setdefault(settings["dataset"], [])):
                known.append(text)
