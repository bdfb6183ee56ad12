"""`moebench report DIR...`: merge and redraw results. Trains nothing, and loads no torch."""

from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path

from moebench.core import messages
from moebench.core.errors import UserError, counted
from moebench.core.parser import Parser
from moebench.report.cells import cells_of
from moebench.report.metric import functions_of
from moebench.report.publish import new_folder, publish
from moebench.report.selection import check_select
from moebench.report.table_checks import check_table_options
from moebench.report.write import report_files
from moebench.results.folder import Results
from moebench.results.merge import merge
from moebench.results.ownership import claimed, is_unedited, lacks_ledger, refuse_foreign
from moebench.results.run_files import SAVED, files_digest, read_saved, saved_names
from moebench.results.store import write_run
from moebench.settings.table import TableSettings, parse_select

_OPTIONS = [field.name for field in fields(TableSettings)]


def main(argv: list[str]) -> int:
    parser = Parser(prog="moebench report", description="Merge output folders and draw them.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, help="default: DIR if there is one, else a new folder")
    parser.add_argument("--rows", metavar="KEY", help="or table.rows=KEY")
    parser.add_argument("--columns", metavar="KEY", help="or table.columns=KEY")
    parser.add_argument("--digits", type=int, metavar="N", help="or table.digits=N")
    parser.add_argument("--metric", metavar="NAME", help="or table.metric=NAME")
    parser.add_argument("--better", metavar="WAY", help="lower or higher; or table.better=WAY")
    parser.add_argument("--style", metavar="STYLE", help="paper or compact; or table.style=STYLE")
    parser.add_argument("--select", metavar="[KEY,...]", help="or select=[KEY,...]; [] undoes it")
    parser.add_argument("--mplstyle", type=Path, metavar="FILE", help="a Matplotlib style file")
    options = parser.parse_intermixed_args([_as_option(word) for word in argv])
    style = None
    if options.mplstyle:
        from moebench.report.figures.style import read_style  # loads matplotlib

        style = read_style(options.mplstyle.expanduser())

    folders = [folder.expanduser() for folder in options.folders]
    with messages.doing("Reading the records"):
        parts = [Results.read(folder) for folder in folders]
    results = merge(parts)
    _apply(options, results)

    in_place = len(folders) == 1 and not lacks_ledger(folders[0])
    out = options.out.expanduser() if options.out else folders[0] if in_place else new_folder()
    with claimed(out, "--out", ["plan.json", "records/", *report_files(results, draw=True)]):
        held = Results.read(out) if (out / "plan.json").exists() else Results([])
        if held.entries and not any(map(out.samefile, folders)):
            raise UserError(
                f"--out {out} holds other results. Name it as a DIR too, or choose another."
            )
        if held.records.keys() - {run_id for part in parts for run_id in part.records}:
            raise UserError(f"Another moebench command has just changed {out}. Try again.")
        messages.warn_by_data_set(results.warnings)
        with messages.doing("Copying the records"):
            _gather(results, held, folders, out)
        publish(results, out, draw=True, style=style)
    return 0


def _apply(options: Namespace, results: Results) -> None:
    """Puts the given options in place of the plan's, and checks them."""
    given = {name: value for name in _OPTIONS if (value := getattr(options, name)) is not None}
    if given.get("metric", results.table.metric) != results.table.metric:
        given.setdefault("better", "auto")  # the plan's direction was that of another metric
    results.table = TableSettings.parse(asdict(results.table) | given)
    if options.select is not None:
        words = options.select.strip().removeprefix("[").removesuffix("]").split(",")
        keys = [word.strip(" '\"") for word in words if word.strip() not in ("", "null")]
        results.select = parse_select(keys)
    cells, settings = cells_of(results), [entry.settings for entry in results.entries]
    check_select(results.select, cells)
    check_table_options(results.table, settings, functions_of(cells), results.select)


def _gather(results: Results, held: Results, folders: list[Path], out: Path) -> None:
    """Copies each record that `out` lacks, with what any folder has saved beside it."""
    origins: dict[str, dict[str, Path]] = {run_id: {} for run_id in results.records}
    for run_id, record in results.records.items():
        for kind in SAVED:
            sound = [folder for folder in folders if is_unedited(folder, run_id, kind)]
            copies = {folder: read_saved(folder, run_id, kind) for folder in (out, *sound)}
            wanted = record.details.get(kind, {}).get("files")
            best = max(copies, key=lambda f: (files_digest(copies[f]) == wanted, len(copies[f])))
            if copies[best] != copies[out]:
                origins[run_id][kind] = best
            for folder in (f for f in folders if f not in sound and not f.samefile(out)):
                messages.tell(f"Note: run {run_id}'s {kind} in {folder} was edited, so not copied.")
    refuse_foreign(out, [name for each in origins for name in saved_names(each, origins[each])])

    replaced = 0
    for run_id, record in results.records.items():
        replaced += "model" in origins[run_id] and bool(read_saved(out, run_id, "model"))
        saved = [read_saved(folder, run_id, kind) for kind, folder in origins[run_id].items()]
        if saved or held.records.get(run_id) != record:
            write_run(out, record, {k: v for files in saved for k, v in files.items()})
    if replaced:
        messages.tell(f"Note: later runs replaced {counted(replaced, 'saved model')} in {out}.")


def _as_option(word: str) -> str:
    """A sweep's spelling, such as table.digits=3, means the same here."""
    key = word.partition("=")[0]
    if key.startswith("table.") and "=" in word and key.removeprefix("table.") not in _OPTIONS:
        raise UserError(f"There is no key {key}; table has {', '.join(_OPTIONS)}.")
    is_setting = "=" in word and (key in ("out", "select") or key.startswith("table."))
    return "--" + word.removeprefix("table.") if is_setting else word
