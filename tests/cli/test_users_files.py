"""No command overwrites or deletes a file that moebench did not write, or loses a result."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError
from moebench.results import ownership, store
from moebench.sweep import scheduling
from tests.cli.test_sweep import HEART, QUICK

SWEEP = f"-m epsilon=1,inf {QUICK}"
MINE = b"What I wrote myself.\n"


def snapshot(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def plant(name, content=MINE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def assert_refused(command, name):
    before = snapshot()
    outcome = command()
    assert (outcome.status, name in outcome.stderr) == (2, True)
    assert snapshot() == before  # so nothing was trained, either
    return outcome.stderr


@pytest.mark.heavy
def test_every_file_that_a_sweep_writes_is_checked_first(moebench):
    line = "-m model=paper,aggregate epsilon=2,inf runs=1 model.epsilons=[1,2] save_models=true"
    moebench(line, out="first", draw=True)
    written = [
        path for path in Path("first").rglob("[!.]*") if path.parent.name in ("first", "figures")
    ]
    assert {"comparison.md", "weights.csv", "loss.pdf", "models"} < {path.name for path in written}
    names = [f"second/{path.relative_to('first')}" for path in written]
    for name in set(names) - {"second/figures"}:
        plant(name)
    refusal = assert_refused(lambda: moebench(line, out="second"), "second/runs.csv")
    assert [name for name in names if name not in refusal] == []


@pytest.mark.parametrize("words", ["", "dry_run=true"])
def test_the_users_data_is_not_replaced_by_the_table(moebench, words):
    shutil.copy(HEART, "table.csv")
    line = f"dataset=file dataset.path=table.csv {QUICK} {words}"
    assert_refused(lambda: moebench(line, out="."), "table.csv")


def test_nor_is_a_table_of_ours_that_serves_as_data(moebench):
    moebench("-m epsilon=1,2 runs=4 train.epochs=1")
    line = f"dataset=file dataset.path=out/runs.csv dataset.target=epsilon {QUICK}"
    assert_refused(lambda: moebench(line), "out/runs.csv")


@pytest.mark.parametrize("name", ["table.tex", "figures/loss.pdf", "plan.json", "report.html"])
def test_a_report_spares_the_users_paper(moebench, name):
    moebench(SWEEP, out="a")
    plant(f"paper/{name}")
    assert_refused(lambda: moebench("report a", out="paper"), f"paper/{name}")


def test_other_files_may_share_the_folder(moebench):
    for name in ("paper.tex", "figures/mine.pdf", "weights.csv", "comparison.md"):
        plant(name)
    before = snapshot()
    assert [moebench(line, out=".").status for line in (SWEEP, QUICK, "report .")] == [0, 0, 0]
    assert before.items() <= snapshot().items()


@pytest.mark.parametrize("line", [QUICK, "report out"])
def test_an_edited_file_is_the_users(moebench, line):
    moebench(QUICK)
    plant("out/table.tex", Path("out/table.tex").read_bytes().replace(b"Heart", b"Cleveland"))
    assert_refused(lambda: moebench(line), "out/table.tex")
    Path("out/table.tex").rename("edited.tex")
    assert moebench(line).status == 0


SAVING = "runs=1 train.epochs=1 save_models=true save_predictions=true"


@pytest.mark.parametrize("pattern", ["predictions/*", "models/*/*.json", "models/*/*.safetensors"])
def test_an_edited_model_or_prediction_is_the_users(moebench, monkeypatch, pattern):
    moebench(SAVING)
    moebench(SAVING, out="other")
    (file,) = Path("out").glob(pattern)
    plant(file, file.read_bytes() + b"\n")
    for words in ("", "rerun=true", "dry_run=true", "rerun=true hydra/launcher=joblib"):
        assert_refused(lambda words=words: moebench(f"{SAVING} {words}"), str(file))
    assert_refused(lambda: moebench("runs=1 train.epochs=1 store=empty"), str(file))
    assert_refused(lambda: moebench("report out other"), str(file))
    if "models" in pattern:
        model = LDPMixtureClassifier.load(Path("other", *file.parts[1:3]))
        with pytest.raises(UserError, match=file.name):
            model.save(file.parent)
    assert "was edited, so not copied" in moebench("report out", out="copy").stderr
    assert [moebench(line).status for line in ("report out", "runs=1 train.epochs=2")] == [0, 0]
    assert file.read_bytes().endswith(b"\n") and not list(Path("copy").glob(pattern))
    file.rename("mine")
    assert moebench(SAVING).status == 0 and file.exists()


def test_predictions_that_are_edited_during_training_are_spared(moebench, monkeypatch):
    moebench(SAVING)
    (file,) = Path("out/predictions").iterdir()
    monkeypatch.setattr(store.Store, "keep", lambda *arguments: plant(file))
    assert (moebench(SAVING, "rerun=true").status, file.read_bytes()) == (2, MINE)


def test_saved_files_stay_ours_without_their_record(moebench):
    moebench(SAVING)
    shutil.rmtree("out/records")
    assert moebench(SAVING, "rerun=true").status == 0


def test_links_and_folders_in_the_way(moebench):
    Path("a/runs.csv").mkdir(parents=True)
    Path("b").mkdir()
    Path("b/runs.csv").symlink_to("nowhere")
    for out in "ab":
        assert_refused(lambda out=out: moebench(QUICK, out=out), f"{out}/runs.csv")


def test_a_file_that_arrives_during_training_is_spared(moebench, monkeypatch):
    monkeypatch.setattr(
        scheduling, "write_run", lambda *run: (store.write_run(*run), plant("out/table.csv"))
    )
    outcome = moebench(QUICK)
    assert (outcome.status, Path("out/table.csv").read_bytes()) == (2, MINE)
    Path("out/table.csv").unlink()
    assert "0 runs to train" in moebench(QUICK).stderr


def test_a_kill_between_the_ledger_and_the_files_leaves_them_ours(moebench, monkeypatch):
    moebench(QUICK)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(ownership, "write_together", lambda files: exit())
        moebench(SWEEP)
    assert moebench(SWEEP).status == 0


def test_aggregate_replaces_its_own_weights_and_no_others(moebench):
    plant("p.csv", b"a,b,y\n0.1,0.4,0\n0.8,0.3,1\n0.6,0.9,1\n0.5,0.2,0\n")
    plant("mine/weights.csv", b"model,weight\na,0.5\nb,0.5\n")

    def aggregate(out, *words):
        return moebench(f"aggregate p.csv --target y --out {out}", *words, out=None)

    assert_refused(lambda: aggregate("mine"), "mine/weights.csv")
    assert [aggregate("out").status, aggregate("out", "--nu", "1").status] == [0, 0]
    weights = Path("out/weights.csv").read_bytes()
    assert (moebench(QUICK).status, Path("out/weights.csv").read_bytes()) == (0, weights)
    assert_refused(lambda: moebench(f"model=aggregate {QUICK}"), "out/weights.csv")
    moebench(f"model=aggregate {QUICK}", out="sweep")
    assert_refused(lambda: aggregate("sweep"), "sweep/weights.csv")


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_the_estimator_saves_over_its_own_model_and_no_other(tmp_path, name):
    model = LDPMixtureClassifier(epochs=1).fit(np.eye(4), [0, 1, 0, 1])
    for _ in range(2):
        model.save(tmp_path / "ours")
    plant(tmp_path / "theirs" / name)
    with pytest.raises(UserError, match=name):
        model.save(tmp_path / "theirs")
    assert snapshot(tmp_path / "theirs") == {tmp_path / "theirs" / name: MINE}


def test_a_full_disk_does_not_cost_the_model_that_was_there(tmp_path, monkeypatch):
    LDPMixtureClassifier(epochs=1).fit(np.eye(4), [0, 1, 0, 1]).save(tmp_path)
    before, real, room = snapshot(tmp_path), Path.write_bytes, [1]

    def write_bytes(path, content):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return room.pop() and real(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with pytest.raises(UserError, match="No space"):
        LDPMixtureClassifier(epochs=2).fit(np.eye(4), [0, 1, 0, 1]).save(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("words", ["", "save_models=true"])
@pytest.mark.heavy
def test_results_stay_until_their_successors_are_whole(moebench, monkeypatch, words):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    first = moebench(SWEEP, "save_models=true", draw=True).csv()
    kept = {**snapshot("out/records"), **snapshot("out/models"), **snapshot("out/figures")}
    shutil.rmtree("outputs")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scheduling.Runner, "run", interrupt)
        moebench(f"{SWEEP} {words}")
    assert kept.items() <= snapshot("out").items()
    assert moebench("report out", out="copy").csv().equals(first)

    again = moebench(f"{SWEEP} {words}")
    assert "replaces 4 saved models" in again.stderr
    assert not again.csv().seconds.isin(first.seconds).any()
    assert len([LDPMixtureClassifier.load(path) for path in Path("out/models").iterdir()]) == 4


def test_a_launcher_trains_again_what_the_folder_holds(moebench):
    first = moebench(SWEEP).csv()
    again = moebench(SWEEP, "rerun=true", "hydra/launcher=joblib", "workers=1").csv()
    assert again.test_loss.equals(first.test_loss) and not again.seconds.isin(first.seconds).any()


def test_runs_that_a_new_plan_leaves_out_can_still_be_reported(moebench):
    first = moebench(SWEEP, "save_models=true").csv()
    models = snapshot("out/models")
    shutil.rmtree("outputs")
    notes = moebench(QUICK).stderr
    (earlier,) = Path("out/earlier").iterdir()
    assert f"earlier plan in {earlier}. Its saved models stay in out/models." in notes
    assert moebench(f"report {earlier}", out="old").csv().equals(first)
    assert snapshot("out/models") == models


@pytest.mark.heavy
def test_a_merged_record_gets_its_own_model(moebench, monkeypatch):
    moebench(QUICK, "save_models=true", out="a")
    monkeypatch.setattr("moebench.sweep.run.provenance", lambda gpu: {"finished": "9999"})
    moebench(QUICK, "save_models=true", "engine=torch", out="b")
    assert "replaced 2 saved models" in moebench("report a b", out="a").stderr
    assert sorted(snapshot("a/models").values()) == sorted(snapshot("b/models").values())


@pytest.mark.parametrize("line", [QUICK, "report out"])
def test_a_second_command_on_one_folder_is_refused(moebench, line):
    moebench(QUICK)
    with ownership.claimed(Path("out"), "out", []):
        assert_refused(lambda: moebench(line), "Another moebench command is writing to out")
    assert moebench(line).status == 0
