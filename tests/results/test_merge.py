from dataclasses import replace

import pytest

from moebench.core.errors import UserError
from moebench.report.cells import cells_of
from moebench.report.certificates import is_strict, reasons_not_strict
from moebench.results.folder import Results, record_path
from moebench.results.merge import merge
from moebench.settings.learner import LearnerSettings
from moebench.settings.presets import preset
from moebench.settings.table import TableSettings
from tests.report.synthetic import add_cell, save, settings


@pytest.fixture
def folder(tmp_path):
    def make(cell, losses, **options):
        name = str(len(list(tmp_path.iterdir())))
        results = Results([], commands=[f"moebench out={name}"], warnings={"heart": ["Small."]})
        return save(add_cell(results, cell, losses, **options), tmp_path / name)

    return make


def merge_folders(folders):
    return merge([Results.read(folder) for folder in folders])


def merged_losses(*folders):
    """Each cell's test losses and number of failures, which the folders' order must not change."""
    forward, backward = (
        [(cell.values("test_loss"), len(cell.failures())) for cell in cells_of(merge_folders(each))]
        for each in (folders, folders[::-1])
    )
    assert forward == backward
    return forward


def test_a_repeated_run_counts_once(folder):
    first, second = folder(settings(), [0.1, 0.2]), folder(settings(), [0.2, 0.3], first_seed=1)
    merged = merge_folders([first, second, first])
    assert [entry.seed for entry in merged.entries] == [0, 1, 2]
    assert merged.commands == ["moebench out=0", "moebench out=1"]
    assert merged.warnings == {"heart": ["Small."]}


def test_a_finished_copy_beats_a_failed_or_damaged_one(folder):
    first, second = folder(settings(), ["NaN", 0.2, "NaN"]), folder(settings(), [0.1, 0.2, "NaN"])
    record_path(second, Results.read(second).entries[1].run_id).write_text("{")
    assert merged_losses(first, second) == [([0.1, 0.2], 1)]


def test_runs_that_lacked_their_data_join_those_that_had_it(folder):
    lacking, having = folder(settings(), ["No data."] * 3, data_id=""), folder(settings(), [0.1])
    assert merged_losses(lacking, having) == [([0.1], 2)]
    assert merged_losses(lacking, lacking) == [([], 3)]


def test_other_data_or_settings_are_never_averaged(folder):
    folders = [
        folder(settings(), [0.1], data_id="a"),
        folder(settings(), [0.2], data_id="b"),
        folder(settings(model__experts=500), [0.3], data_id="b"),
        folder(settings("renamed"), [0.1], data_id="a"),
    ]
    assert merged_losses(*folders) == [([0.1], 0), ([0.2], 0), ([0.3], 0), ([0.1], 0)]


def test_where_a_file_lay_makes_no_difference(folder):
    here = folder(settings("file", dataset__path="a.csv", dataset__test_path="b.csv"), [0.1])
    moved = settings("file", dataset__path="x/a.csv", dataset__test_path="x/b.csv")
    assert merged_losses(here, folder(moved, [0.1, 0.2])) == [([0.1, 0.2], 0)]


def test_a_cell_of_mixed_numerics_is_named_once(folder, tmp_path):
    old = folder(settings(), [0.1], numerics="old")
    new = folder(settings(), [0.2], numerics="new", first_seed=1)
    merged = merge_folders([old, new])
    _, warning = merged.warnings["heart"]
    assert "model=paper epsilon=2.0 come from 2 versions" in warning
    assert merge_folders([save(merged, tmp_path / "merged")]) == merged

    other_cell = folder(settings(epsilon=4.0), [0.2], numerics="new")
    assert merge_folders([old, other_cell]).warnings == {"heart": ["Small."]}


def test_of_two_finished_copies_the_later_is_kept(folder):
    earlier, later = folder(settings(), [0.1]), folder(settings(), [0.2])
    results = Results.read(later)
    [record] = results.records.values()
    record.provenance["finished"] = "2027-01-01T00:00:00+00:00"
    assert merged_losses(earlier, save(results, later)) == [([0.2], 0)]


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({"dataset.deduplicate": False}, {"dataset.repeats": "unknown"}),
        ({"dataset.deduplicate": True}, {"dataset.repeats": "copies"}),
        ({"dataset.task": 31}, {"dataset.task": 31, "dataset.deactivated": False}),
        ({}, {"train.penalty": None}),
    ],
)
def test_a_key_that_came_or_went_parts_no_cell(folder, then, now):
    old, new = folder(settings() | then, [0.1, 0.2]), folder(settings() | now, [0.3], first_seed=1)
    results = Results.read(new)
    [record] = results.records.values()
    record.provenance["finished"] = "2027-01-01T00:00:00+00:00"
    assert record.run_id not in Results.read(old).records
    assert merged_losses(old, save(results, new)) == [([0.1, 0.3], 0)]
    other = folder(settings(epsilon=4.0) | now, [0.1])
    assert [cell.data_keys for cell in cells_of(merge_folders([old, other]))] == [[], []]


@pytest.mark.parametrize("name", ["logistic", "boosting", "mlp"])
def test_a_rival_of_the_first_release_has_the_settings_of_todays_preset(folder, name):
    old = folder(settings(model=name, epsilon=None, model__version=1), [0.1])
    today = settings(model=name, epsilon=None) | LearnerSettings.parse(preset(name)).columns()
    assert merged_losses(old, folder(today, [0.2], first_seed=1)) == [([0.1, 0.2], 0)]


def test_the_table_options_are_the_first_folders(folder):
    first, second = folder(settings(), [0.1]), folder(settings(), [0.1])
    results = Results.read(first)
    results.table = TableSettings(digits=2)
    assert merge_folders([save(results, first), second]).table.digits == 2


def test_a_folder_that_is_not_ours(tmp_path):
    with pytest.raises(UserError, match="not a moebench output folder"):
        merge_folders([tmp_path])


@pytest.mark.parametrize("twin_first", [True, False])
def test_rows_that_were_never_declared_copies_leave_their_cell_not_strict(tmp_path, twin_first):
    """A file that was cleaned beforehand has the same rows, and so the same run and record."""
    strict = {"bound_split": 0.3, "bounds_strict": True, "rows_independent": True}
    old = add_cell(Results([]), settings(dataset__deduplicate=True), [0.1], **strict)
    [entry], [record] = old.entries, old.records.values()
    old.records[entry.run_id] = replace(record, details={}, format=1)
    twin = replace(entry, settings=settings("cleaned", dataset__deduplicate=False))
    old.entries.insert(0 if twin_first else 1, twin)
    new = add_cell(Results([]), settings(dataset__repeats="copies"), [0.2], first_seed=1, **strict)
    folders = [save(old, tmp_path / "old"), save(new, tmp_path / "new")]

    [mixed] = [cell for cell in cells_of(merge_folders(folders)) if cell.dataset == "heart"]
    assert mixed.values("bounds_strict") == mixed.values("rows_independent") == [False, True]
    assert not is_strict(mixed, "bound_split") and not is_strict(mixed, "bound_holdout")
    assert "Run it again" in reasons_not_strict([mixed], [(mixed, "bound_split")])[0]
    assert is_strict(cells_of(merge_folders(folders[1:]))[0], "bound_split")
