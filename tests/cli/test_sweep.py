import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from moebench.cli.usage import choices
from moebench.data.sources import builtin
from moebench.results import store
from moebench.settings.parts import BUILT_IN
from moebench.settings.presets import CONF

QUICK = "runs=2 train.epochs=3"
HEART = Path(builtin.__file__).with_name("heart.csv")


@pytest.mark.parametrize(
    ("dataset", "train", "test"), [("heart", 0.118, 0.183), ("breast_cancer", 0.0106, 0.0357)]
)
@pytest.mark.heavy
def test_the_main_job_is_near_an_independent_implementation(moebench, dataset, train, test):
    """Its splits differ, so the means may differ by three standard errors of a difference."""
    outcome = moebench(f"dataset={dataset} epsilon=2")
    (cell,) = outcome.csv("summary.csv").itertuples()
    assert (outcome.status, cell.runs) == (0, 10)
    assert abs(cell.train_loss_mean - train) < 3 * cell.train_loss_std * 0.2**0.5
    assert abs(cell.test_loss_mean - test) < 3 * cell.test_loss_std * 0.2**0.5
    assert "numba on cpu" in outcome.stderr
    assert f"{cell.test_loss_mean:.5f}" in outcome.stdout
    runs = outcome.csv()
    assert (runs.test_loss < runs.bound_envelope).all()
    assert (runs.bound_envelope <= runs.bound_seeger).all()
    assert (runs.epsilon_observed < runs.epsilon_certified).all()
    assert not runs.bounds_strict.any()


def test_a_sweep_gives_one_table_and_a_report(moebench):
    outcome = moebench(f"dataset=heart,breast_cancer -m epsilon=2,none,0.5,2.0 {QUICK}", draw=True)
    assert outcome.status == 0
    assert list(outcome.csv("summary.csv").epsilon) == [float("inf"), 0.5, 2] * 2
    assert outcome.csv().query("epsilon == inf").bound_envelope.isna().all()
    assert {"table.tex", "report.html", "settings.yaml"} <= {p.name for p in outcome.out.iterdir()}


@pytest.mark.heavy
def test_every_model_runs_and_those_without_epsilon_run_once(moebench):
    outcome = moebench(f"-m model=glob(*) epsilon=1,inf model.experts=3 {QUICK}")
    runs = outcome.csv()
    assert outcome.status == 0 and set(choices("model")) - set(runs.model) == {"estimator", "conv"}
    assert "model.experts does not apply to model=logistic" in outcome.stderr
    with_epsilon = runs.model.isin(["paper", "tuned", "certified"])
    assert (runs.groupby("model").seed.transform("size") == 2 + 2 * with_epsilon).all()
    assert (runs.epsilon.notna() == with_epsilon).all()
    assert (runs.bound_split.notna() == runs.model.str.startswith("certified")).all()
    assert runs.query("model == 'certified'").bounds_strict.all()
    assert (runs.bound_holdout > runs.test_loss).all()
    rivals = runs.query("model in ['logistic', 'boosting', 'mlp', 'forest', 'svm']")
    assert (rivals.test_loss == rivals.test_error).all()
    assert rivals.test_loss.max() < 0.3
    aggregate = runs.query("model == 'aggregate'")
    assert aggregate.bound_envelope.isna().all()
    assert aggregate.test_squared_loss.notna().all()
    assert list(outcome.csv("weights.csv").groupby("seed").weight.sum()) == pytest.approx([1, 1])


def test_an_aggregate_takes_its_members_preset_and_the_command_line_wins(moebench):
    runs = moebench(f"model=aggregate model.members=paper model.epsilons=[1,inf] {QUICK}").csv()
    assert set(zip(runs["model.experts"], runs["train.epochs"], strict=True)) == {(100, 3)}
    assert moebench(f"model=aggregate model.members=certified {QUICK}").status == 0


def test_workers_and_order_change_no_number_and_engines_only_rounding(moebench):
    first = moebench("runs=3 train.epochs=1 workers=1").numbers
    second = moebench(
        "-m seed=2,0,1 runs=1 epsilon=2.0 workers=3 train.epochs=1 rerun=true"
    ).numbers
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    in_torch = moebench("runs=3 train.epochs=1 engine=torch").csv()
    assert set(in_torch.engine) == {"torch"}
    assert list(in_torch.run_id) == list(first.run_id)
    assert list(in_torch.test_loss) == pytest.approx(list(first.test_loss), abs=1e-5)


def test_the_store_answers_until_something_that_matters_changes(moebench, monkeypatch):
    moebench(QUICK)
    assert "1 run to train, 2 in the store" in moebench("runs=3 train.epochs=3").stderr
    listing = moebench("runs=4 train.epochs=3 dry_run=true", out="untouched")
    assert [line[:6] for line in listing.stdout.splitlines()[:4]] == ["stored"] * 3 + ["to tra"]
    assert not listing.out.exists()
    for change in ("rerun=true", "save_models=true", "bounds.delta=0.01", "test_size=0.3"):
        assert "2 runs to train" in moebench(QUICK, change).stderr
    assert "0 runs to train" in moebench(QUICK, "save_models=true", out="other").stderr
    assert len(list(Path("other/models").glob("*/model.json"))) == 2
    monkeypatch.setattr(store, "numerics_digest", lambda: "a gate was edited")
    stderr = moebench(QUICK).stderr
    assert "2 stored runs passed over, as moebench's numerical code has changed" in stderr
    assert "2 runs to train" in stderr


def test_a_reused_folder_reports_the_current_plan_only(moebench):
    moebench(f"-m epsilon=1,3 {QUICK}")
    assert set(moebench(QUICK).csv().epsilon) == {2}


def test_each_command_gets_a_new_folder(moebench):
    for _ in range(2):
        moebench(QUICK, out=None)
    assert len(list(Path("outputs").glob("*/runs.csv"))) == 2


@pytest.mark.parametrize("flags", ["", "-m"])
def test_paths_and_labels_need_no_quoting(moebench, flags):
    frame = pd.read_csv(HEART, comment="#")
    frame["1e3"] = frame.pop(frame.columns[-1]).map({0: "<=50K", 1: ">50K"})
    name = "a,b = ~é [1] ${x}.csv"
    frame.to_csv(name, index=False)
    words = f"dataset.path={name}", "dataset.target=1e3", "dataset.positive=>50K"
    runs = moebench(f"{flags} dataset=file {QUICK}", *words, out="o,= $y").csv()
    assert list(runs.test_loss) == list(moebench(QUICK).csv().test_loss)


def test_twin_files_are_trained_once_and_shown_twice(moebench):
    for name in ("a.csv", "b.csv"):
        shutil.copy(HEART, name)
    outcome = moebench(f"-m dataset=file dataset.path=a.csv,b.csv {QUICK}")
    assert "2 runs to train" in outcome.stderr
    assert list(outcome.csv("summary.csv").dataset) == ["a", "b"]


def test_a_data_set_or_an_experiment_is_one_file_in_the_users_folder(moebench):
    for group in ("dataset", "experiment"):
        Path("mine", group).mkdir(parents=True)
    Path("mine/dataset/clinic.yaml").write_text(f"source: file\nname: clinic\npath: {HEART}")
    Path("mine/experiment/two.yaml").write_text(
        "# @package _global_\nhydra: {sweeper: {params: {dataset: clinic}}}\n"
        "grids: [{epsilon: '1,3'}, {model.experts: 7}]"
    )
    cells = moebench(f"--config-dir mine experiment=two {QUICK}").csv("summary.csv")
    found = cells[["dataset", "epsilon", "model.experts"]].itertuples(index=False, name=None)
    assert set(found) == {("clinic", 1, 100), ("clinic", 3, 100), ("clinic", 2, 7)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epsilon=-1", "epsilon must be a number ≥ 0, or inf for no LDP; got -1"),
        ("-m epsilon=2,nan", "got nan"),
        ("epsilon=two", "got 'two'"),
        ("epsilon=1,2", "Add -m"),
        ("epsilon=[", "Cannot read epsilon=["),
        ("-m dataset=heart,hart", "Did you mean 'heart'"),
        ("epsilom=2", "Did you mean 'epsilon'"),
        ("epochs=2", "Did you mean 'train.epochs'"),
        ("+model.colour=2", "There is no key model.colour"),
        ("runs=0", "runs must be a whole number, at least 1; got 0"),
        ("hydra.run.dir=x", "another name for out"),
        ("engine=nmba hydra/launcher=submitit_slurm", "got 'nmba'"),
        ("seed=-1", "seed must be"),
        ("-m test_size=0.25,0.999", "leaves none of the 303 rows for training"),
        ("test_size=1", "test_size must be"),
        ("model.gate=softest", "'frobenius', 'box', 'response'"),
        ("model.intercept=2", "must be true or false"),
        ("train.lr=0", "train.lr must be a number above 0"),
        ("model=certified model.prior_share=0.99", "for the bound"),
        ("model=aggregate model.members=mlp", "model.members must be"),
        ("engine=jax", "'auto', 'numba', 'triton', 'torch'"),
        ("engine=triton device=cpu", "engine=triton cannot train this"),
        ("-m workers=1,2", "workers holds for a whole sweep"),
        ("table.columns=colour", "table.columns"),
        ("dataset=file dataset.path=absent.csv", "absent.csv"),
        ("store=taken", "store=taken cannot be written to: it is a file"),
        ("reprot", "Did you mean 'report'"),
        ("--epsilon=2", "Settings are written epsilon=2"),
        pytest.param(
            "device=cuda",
            "no CUDA device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is one"),
        ),
    ],
)
def test_bad_input_is_named_before_any_training(moebench, line, message):
    Path("taken").touch()
    outcome = moebench(line)
    assert outcome.status == 2
    assert message in outcome.stderr
    assert len(outcome.stderr.splitlines()) <= 2
    assert not outcome.out.exists()


def test_an_unwritable_out_is_named_before_any_training(moebench):
    Path("taken").touch()
    outcome = moebench("", out="taken/results")
    assert (outcome.status, "out=taken/results cannot be" in outcome.stderr) == (2, True)
    assert not list(Path("outputs").rglob("*.json"))


def test_a_diverged_run_is_a_named_failure_and_the_others_go_on(moebench):
    outcome = moebench(f"-m train.lr=0.1,1e39 epsilon=inf {QUICK}")
    assert outcome.status == 1
    assert set(outcome.csv()["train.lr"]) == {0.1}
    assert outcome.csv("failures.csv").to_string().count("NaN in training") == 2
    assert "failed" in (outcome.out / "table.csv").read_text()
    assert len(list(Path("outputs/store/records").iterdir())) == 2


@pytest.mark.heavy
def test_table_one_delivers_the_rows_that_it_can_have(moebench):
    outcome = moebench("experiment=table1 runs=1 train.epochs=1")
    assert outcome.status == 1
    assert outcome.csv().dataset.value_counts().to_dict() == {"heart": 6, "breast_cancer": 6}
    assert len(outcome.csv("failures.csv")) == 24
    assert "ad-dataset.zip" in outcome.stderr
    assert "train-images-idx3-ubyte" in outcome.stderr


def test_only_the_papers_own_settings_are_compared_with_it(moebench):
    outcome = moebench("-m model.experts=100,3 runs=1")
    entries = json.loads((outcome.out / "plan.json").read_text())["entries"]
    assert [entry["settings"].get("protocol") for entry in entries] == ["paper", None]


def test_report_merges_folders_without_the_store(moebench):
    moebench(f"-m epsilon=1,2 {QUICK}", out="a")
    moebench("epsilon=2 runs=3 train.epochs=3", out="b")
    shutil.rmtree("outputs")
    merged = moebench("report a b table.digits=2", out="c")
    assert list(merged.csv("summary.csv").runs) == [2, 3]
    assert f"{merged.csv('summary.csv').test_loss_mean[0]:.2f} " in merged.stdout
    assert moebench("report c", out=None).stdout == merged.stdout
    assert "holds other results" in moebench("report a", out="b").stderr
    assert "has no plan.json" in moebench("report nowhere", out=None).stderr


def test_fetch_says_what_it_could_not_get(moebench):
    outcome = moebench("fetch heart ads", out=None)
    assert (outcome.status, "heart: 303 rows" in outcome.stderr) == (1, True)
    assert "ad-dataset.zip" in outcome.stderr


def test_help_lists_the_choices_without_loading_torch():
    script = "import sys; from moebench.cli import run; run(['--help']); print(*sys.modules)"
    *text, modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert not {"torch", "numba", "hydra", "numpy"} & set(modules.split())
    names = [*BUILT_IN["model.gate"], *(path.stem for path in CONF.glob("[dme]*/*.yaml"))]
    assert [name for name in names if name not in " ".join(text)] == []


def test_settings_without_effect_get_a_note(moebench):
    outcome = moebench(f"-m dataset.scale=auto,standard {QUICK}")
    assert "dataset.scale=standard repeats another cell" in outcome.stderr
    line = f"dataset=file dataset.path={HEART} dataset.test_path={HEART} test_size=0.5 dry_run=true"
    assert "test_size does not apply" in moebench(line, "dataset.repeats=coincide").stderr


@pytest.mark.parametrize(("is_fixed", "seeds"), [(True, range(1, 11)), (False, range(3, 6))])
def test_folds_number_the_runs_only_where_they_apply(moebench, is_fixed, seeds):
    line = f"dataset=file dataset.path={HEART} model=majority folds=3 seed=1"
    outcome = moebench(line, *[f"dataset.test_path={HEART}"] * is_fixed, "dataset.repeats=ignore")
    assert list(outcome.csv().seed) == list(seeds)
    (cell,) = yaml.safe_load((outcome.out / "settings.yaml").read_text())["cells"]
    assert cell["seed"] == 1 and "test_size" not in cell and ("folds" in cell) != is_fixed


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (f"dataset.path={HEART}", "Add dataset=file"),
        ("-m dataset=heart,moons dataset.id=31", "Add dataset=openml"),
        ("model=moe epsilon=2", "model.gate=softmax is not private"),
        ("-m model=moe,linear epsilon=inf,2", "model.gate=softmax is not private"),
        ("model=moe epsilon=by_task(2,inf)", "model.gate=softmax is not private"),
        ("--epsilon 1", "Settings are written epsilon=VALUE"),
        ("model.gate=mygate.py", "as in mygate.NAME"),
    ],
)
def test_a_slip_that_would_give_other_results_stops_with_its_remedy(moebench, line, remedy):
    outcome = moebench(line, "dry_run=true")
    assert outcome.status == 2 and remedy in " ".join(outcome.stderr.split())


@pytest.mark.parametrize(
    "line",
    [
        f"-m dataset=heart,file dataset.path={HEART}",
        "-m model=moe,tuned epsilon=2",
        "model=moe epsilon=inf",
        "model=moe epsilon=by_task(inf,null)",
        "model=moe ~epsilon",
        "model=logistic epsilon=2",
    ],
)
def test_a_key_that_some_cell_heeds_or_that_changes_nothing_is_no_slip(moebench, line):
    assert moebench(line, "dry_run=true").status == 0
