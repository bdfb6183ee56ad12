"""What each release stored must open whole. Add a sample for each new format; never redo one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris

from moebench import LDPMixtureClassifier, LDPMixtureRegressor, load
from moebench.results.record import Record
from moebench.results.upgrade import judged_today

FIRST_FOLDER = Path(__file__).with_name("folder-0.1")
SECOND_FOLDER, CHECKED = (
    Path(__file__).with_name("folder-0.2"),
    Path(__file__).with_name("records-2"),
)
PRESETS = Path(__file__).with_name("folder-0.2-heart")
SAMPLES = sorted(Path(__file__).parent.glob("format-*"))
samples = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


@pytest.mark.parametrize(
    "sample", [*SAMPLES, SECOND_FOLDER, PRESETS, CHECKED], ids=lambda s: s.name
)
def test_an_output_folder_gives_every_number_that_it_gave(sample, moebench):
    shutil.copytree(sample, "old")
    then, now = pd.read_csv("old/runs.csv"), moebench("report old").csv()
    assert len(then) == len(list(sample.glob("records/*.json"))) > 0
    verdicts = ["bounds_strict", "rows_independent", "not_strict_because"]
    kept = then.columns.drop(
        verdicts if sample in (SAMPLES[0], SECOND_FOLDER) else [], errors="ignore"
    )
    pd.testing.assert_frame_equal(now[kept], then[kept])


@samples
def test_records_open(sample):
    for run in pd.read_csv(sample / "runs.csv", dtype={"run_id": str}).itertuples():
        record = Record.read(sample / "records" / f"{run.run_id}.json")
        assert record.metrics["test_loss"] == run.test_loss
        assert record.provenance["moebench"]


@samples
def test_saved_models_give_the_losses_that_they_gave(sample):
    rows = pd.read_csv(sample / "test.csv")
    runs = pd.read_csv(sample / "runs.csv", dtype={"run_id": str}).query("model != 'logistic'")
    assert set(runs.model) == {"tuned", "certified", "aggregate"}
    for run in runs.itertuples():
        model = LDPMixtureClassifier.load(sample / "models" / run.run_id)
        assert model.probit_loss(rows, rows.outcome) == pytest.approx(run.test_loss, abs=1e-9)
        assert (model.predict_proba(rows) == model.answer_proba(rows)).all()


def test_a_certified_model_of_format_1_does_not_guess_its_priors():
    sample = SAMPLES[0]
    runs = pd.read_csv(sample / "runs.csv", dtype={"run_id": str}).set_index("model")
    model = LDPMixtureClassifier.load(sample / "models" / runs.run_id["certified"])
    assert (model.priors_, model.kls_, model.bound_rows_) == (None, None, None)


@pytest.mark.parametrize("line", ["-m epsilon=1,2 runs=1", "report old"])
def test_a_folder_of_the_first_release_is_never_written_to(moebench, line):
    shutil.copytree(FIRST_FOLDER, "old")
    outcome = moebench(line, out="old")
    assert outcome.status == 2 and "moebench 0.1" in outcome.stderr
    assert "Choose another output folder" in outcome.stderr
    assert contents("old") == contents(FIRST_FOLDER)


def test_a_folder_of_the_first_release_is_reported_in_a_new_one(moebench):
    shutil.copytree(FIRST_FOLDER, "old")
    assert moebench("report old", out=None).status == 0
    (new,) = Path("outputs").iterdir()
    then = pytest.approx(list(pd.read_csv(FIRST_FOLDER / "runs.csv").test_loss), abs=1e-15)
    assert list(load(new).runs.test_loss) == list(load("old").runs.test_loss) == then
    assert contents("old") == contents(FIRST_FOLDER)


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def test_one_repeated_row_overturns_the_first_releases_verdict(moebench):
    assert pd.read_csv(SAMPLES[0] / "runs.csv").bounds_strict.any()
    outcome = moebench(f"report {SAMPLES[0]}")
    assert not outcome.csv().bounds_strict.any()
    assert "without regard to their repeats" not in outcome.stderr  # its test rows were its own


def test_what_the_second_release_got_wrong_is_marked_in_every_copy(moebench):
    assert pd.read_csv(SECOND_FOLDER / "runs.csv").bounds_strict.all()
    for folder, out in ((SECOND_FOLDER, "copied"), ("copied", "again")):
        outcome = moebench(f"report {folder}", out=out)
        runs = outcome.csv()
        assert list(runs.dataset[runs.bounds_strict]) == ["clean"] and len(runs) == 4
        assert list(runs.not_strict_because.str.count("Run it again").dropna()) == [1] * 3
        lines = outcome.stderr.splitlines()
        for words, tables in {
            "without regard to their repeats": ["copy"],
            "before you quote a bound": ["clean"],
            "the metric neg_log_loss a predict_proba": ["clean", "copy", "dated", "numbered"],
            "the metric accuracy": [],
        }.items():
            assert sorted(line.split(": ")[1] for line in lines if words in line) == tables
    assert "An earlier moebench" not in moebench(f"report {CHECKED}", out="new").stderr


@pytest.mark.parametrize(
    ("column", "is_strict"), [("patient_id", False), ("userID", False), ("acid", True)]
)
def test_a_recurring_identifier_overturns_an_old_verdict(column, is_strict):
    old = Record("", "", "", {"bounds_strict": True}, {"not_strict_because": ""}, format=1)
    warnings = [f"Column {column!r} has 150 categories ('a', 'b', …), each a feature."]
    judged = judged_today(old, {"dataset.target": None}, warnings)
    assert judged.metrics["bounds_strict"] == is_strict


def test_the_second_releases_saved_files_outlast_a_new_run_and_an_edit(moebench):
    shutil.copytree(SECOND_FOLDER, "old")
    (folder,) = Path("old/models").iterdir()
    model = LDPMixtureClassifier.load(folder)
    assert "An earlier moebench" in model.certificate()["not_strict_because"]
    assert not model.certificate()["bounds_strict"]
    files = [*Path("old").glob("predictions/*"), folder / "model.json"]
    edited = [file.read_bytes().replace(b"0.1", b"0.2") for file in files]
    for file, content in zip(files, edited, strict=True):
        file.write_bytes(content)
    line = "dataset=file dataset.path=old/clean.csv model=certified model.hidden=2 train.epochs=2"
    assert moebench(line, "runs=1", "save_models=true", out="old").status == 0
    with pytest.raises(ValueError, match="someone has edited"):
        model.save(folder)
    assert [file.read_bytes() for file in files] == edited


def test_the_estimator_saves_over_an_old_model(tmp_path):
    shutil.copytree(Path(__file__).with_name("model-2-ramps"), tmp_path, dirs_exist_ok=True)
    LDPMixtureClassifier(epochs=1).fit(np.eye(4), [0, 1, 0, 1]).save(tmp_path)
    assert LDPMixtureClassifier.load(tmp_path).n_features_in_ == 4


def test_what_the_first_release_wrongly_called_strict_is_not(moebench):
    then = pd.read_csv(FIRST_FOLDER / "runs.csv")
    shutil.copytree(FIRST_FOLDER, "old")
    outcome = moebench("report old")
    now, is_corrected = outcome.csv(), then.dataset == "idle"
    assert then.bounds_strict.all() and list(now.bounds_strict) == list(~is_corrected)
    assert now.not_strict_because[is_corrected].str.contains("Run it again").all()
    assert now.bound_split.equals(then.bound_split) and "† Not strict on idle" in outcome.stdout
    assert contents("old") == contents(FIRST_FOLDER)


def test_a_run_of_the_first_release_keeps_its_cell(moebench):
    presets = FIRST_FOLDER.with_name("release-0.1")
    line = "model=certified_v1 model.name=certified epsilon=inf train.epochs=2 runs=2"
    moebench(f"--config-dir {presets} {line}", out="new")
    cells = moebench(f"report new {FIRST_FOLDER}").csv("summary.csv")
    assert list(cells.query("dataset == 'heart'").runs) == [2]


def test_runs_of_the_second_release_share_their_cells_with_new_ones(moebench):
    line = f"--config-dir {PRESETS.with_name('release-0.2')} -m epsilon=2,inf"
    line += " model=paper,tuned_v2,linear_v2,logistic"
    new = moebench(f"{line} model.hidden=2 model.experts=2 train.epochs=2 runs=2", out="new").csv()
    then = pd.read_csv(PRESETS / "runs.csv")
    merged = moebench(f"report {PRESETS} new")
    cells = merged.csv("summary.csv")
    assert list(cells)[:4] == ["dataset", "model", "epsilon", "runs"]
    old = ("tuned_v1", "aggregate")
    assert len(cells) == 9 and list(cells.runs) == [2 - (m in old) for m in cells.model]
    assert set(merged.csv().run_id) == {*new.run_id, *then.run_id[then.model.isin(old)]}


def test_an_old_folder_takes_in_its_own_runs_under_new_ids(moebench):
    shutil.copytree(SECOND_FOLDER, "old")
    line = "dataset=file dataset.path=old/clean.csv model=certified model.hidden=2 train.epochs=2"
    new = moebench(line, "runs=1", "metrics=[neg_log_loss,accuracy]", out="new").csv()
    Path("old/runs.csv").unlink()
    runs = moebench("report old new", out="old").csv()
    assert len(runs) == 4 and list(runs.run_id[runs.dataset == "clean"]) == list(new.run_id)


def test_a_recipe_of_the_first_release_stays_apart_from_todays_of_that_name(moebench):
    moebench("model=certified epsilon=inf train.epochs=2 runs=1", out="new")
    cells = moebench(f"report new {FIRST_FOLDER}").csv("summary.csv").query("dataset == 'heart'")
    assert sorted(cells["model.version"]) == [1, 2] and list(cells.runs) == [1, 1]


def test_a_saved_model_of_three_classes_of_images_gives_the_chances_that_it_gave():
    sample, (x, y) = Path(__file__).with_name("model-2-images"), load_digits(return_X_y=True)
    model, then = LDPMixtureClassifier.load(sample), pd.read_csv(sample / "chances.csv")
    assert list(model.classes_) == list(then) and model.priors_.shape == (2, 3, 65)
    assert model.predict_proba(x[y < 3][:5]) == pytest.approx(then.to_numpy(), abs=1e-5)


def test_a_saved_model_with_ramps_gives_the_answers_that_it_gave():
    sample, x = Path(__file__).with_name("model-2-ramps"), load_iris().data[45:135:9]
    model, then = LDPMixtureClassifier.load(sample), pd.read_csv(sample / "probabilities.csv")
    answers = then.filter(like="answer_")  # the others were read from the gate's network
    assert model.answer_proba(x) == pytest.approx(answers.to_numpy(), abs=1e-9)


def test_a_saved_model_of_format_3_knows_its_columns_and_stays_strict():
    sample = Path(__file__).with_name("model-3")
    model = LDPMixtureClassifier.load(sample)
    rows = pd.read_csv(sample / "rows.csv", keep_default_na=False)
    assert model.answer_proba(rows)[:, 1] == pytest.approx(rows.answer.to_numpy(), abs=1e-9)
    assert model.predict_proba(rows)[:, 1] == pytest.approx(rows.belief.to_numpy(), abs=1e-9)
    assert model.certificate()["bounds_strict"]
    with pytest.raises(ValueError, match="per cent"):
        model.predict(rows.assign(**{"2020": 0.17}))


@pytest.mark.parametrize("preset", ["moe", "tuned"])
def test_a_saved_regression_gives_the_numbers_that_it_gave(preset):
    sample = Path(__file__).with_name(f"model-3-regression-{preset}")
    model, rows = LDPMixtureRegressor.load(sample), pd.read_csv(sample / "rows.csv")
    assert model.predict(rows) == pytest.approx(rows["mean"].to_numpy(), abs=1e-9)
    if preset == "moe":
        ends = rows[["low", "high"]].to_numpy()
        assert model.predict_interval(rows) == pytest.approx(ends, abs=1e-8)


@pytest.mark.parametrize("name", ["model-3-ranked", "model-3-top-k"])
def test_a_saved_model_with_robust_features_gives_the_numbers_that_it_gave(name):
    sample = Path(__file__).with_name(name)
    model, rows = LDPMixtureClassifier.load(sample), pd.read_csv(sample / "rows.csv")
    assert model.answer_proba(rows)[:, 1] == pytest.approx(rows.answer.to_numpy(), abs=1e-9)
    assert model.predict_proba(rows)[:, 1] == pytest.approx(rows.label.to_numpy(), abs=1e-9)
