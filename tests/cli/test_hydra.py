"""Each of Hydra's flags and settings does what Hydra's docs say, or is refused with the reason."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import yaml

from tests.cli.test_sweep import HEART
from tests.docs.test_examples import ROOT
from tests.sweep.test_sweep import sweep_of

QUICK = "runs=2 train.epochs=1"
RECORDER = "+hydra.callbacks.mine._target_=tests.cli.test_hydra.Recorder"
BASIC_SWEEPER = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"
JOBLIB = "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher"
OPTUNA = "hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper"
EVENTS = []


class Recorder:
    def __init__(self, fails=False):
        self.fails = fails

    def __getattr__(self, hook):
        return lambda **arguments: EVENTS.append((hook, arguments))

    def on_job_start(self, config, **others):
        stored = len(list(Path(config.hydra.runtime.output_dir).glob("records/*")))
        EVENTS.append(("on_job_start", {"config": config, "stored": stored}))
        assert not self.fails, "as asked"


def talks(estimator, X, y):
    logging.getLogger("mylab").info("measuring")
    logging.getLogger("mylab").debug("in detail")
    return float(os.environ.get("MYLAB_VALUE", 0))


@pytest.fixture
def events():
    EVENTS.clear()
    return EVENTS


def test_cfg(moebench):
    def shown(line):
        return yaml.safe_load(moebench(line, out=None).stdout)

    job = shown("dataset=mnist_1v7 +epsilon=3 dataset.name=>50K --cfg job")
    assert (job["epsilon"], job["dataset"]["name"], "hydra" in job) == (3, ">50K", False)
    assert job["train"]["epochs"] == "${dataset.paper_epochs}"
    assert shown("dataset=mnist_1v7 -c job --resolve -p train")["epochs"] == 300
    assert shown("dataset=mnist_1v7 -c job --resolve")["train"]["epochs"] == 300
    assert shown("model=aggregate --cfg job --package model.hidden") == 96
    assert list(shown("--cfg hydra")) == ["hydra"]
    assert shown("--cfg all --resolve")["hydra"]["job"]["name"] == "moebench"
    jobs = yaml.safe_load_all(moebench("-m epsilon=1,2 --cfg job").stdout)
    assert [job["epsilon"] for job in jobs] == [1, 2]
    assert [cell["epsilon"] for cell in shown("-m epsilon=1,2 --settings")["cells"]] == [1, 2]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--info config model=svm model.estimator.C=7 dataset.name=>50K", "C: 7"),
        ("-i defaults model=tuned", "model/tuned"),
        ("--hydra-help", "--shell-completion"),
        ("-sc install=bash", "complete -o nospace"),
        ("-sc query=bash", "dataset=mnist_0v8"),
    ],
)
def test_the_flags_that_hydra_answers(moebench, monkeypatch, flags, expected):
    monkeypatch.setenv("COMP_LINE", "moebench model=tuned dataset=mn")
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr(logging.getLogger(), "level", logging.WARNING)
    outcome = moebench(flags, out=None)
    assert (outcome.status, expected in outcome.stdout) == (0, True)
    assert not list(Path().iterdir())


def test_adding_and_deleting():
    def cell(line):
        (found,) = sweep_of(line).cells
        return found

    assert cell("model=tuned +model.hidden=8 ++train.lr=1") == cell(
        "model=tuned model.hidden=8 train.lr=1"
    )
    assert cell("model=tuned ~train.warmup").learner.train.warmup == 0
    arguments = cell("model=forest ~model.estimator.max_depth").learner.model.estimator.value
    assert "max_depth" not in arguments and "n_estimators" in arguments
    assert sweep_of("+experiment=table1 dataset=heart").cells[0].learner.epsilon == float("inf")
    assert cell("experiment=table1 dataset=heart ~epsilon").learner.epsilon == 2
    assert cell("+rate=0.5 train.lr=${rate}").learner.train.lr == 0.5


def test_glob_takes_each_choice_that_can_run_as_it_is():
    sweep = sweep_of("-m model=glob([e*,f*,s*])")
    assert [cell.learner.model.name for cell in sweep.cells] == ["forest", "svm"]
    assert "model=estimator needs" in sweep.notes[0]


@pytest.mark.parametrize(
    "line",
    [
        "epsilon=1,2 train.lr=${epsilon} model.hidden=3,5",
        "dataset.paper_epochs=3,4 seed=0,1",
        "model=aggregate model.members=paper,tuned train.lr=1,2 model.weighing_share=0.1,0.2",
        "model=logistic model.estimator.estimator.max_iter=1,2 model.estimator.cv=2,4",
        "model=mlp model.estimator.hidden_layer_sizes.0=1,2",
        "model.expert=mlp model.expert.hidden=2,3 model.experts=${model.expert.hidden}",
    ],
)
def test_cells_that_share_a_composition_are_what_hydra_composes_for_each(line):
    sweep = sweep_of(f"-m {line}")
    assert len(sweep.jobs) > 1
    for job in (sweep.jobs[1], sweep.jobs[-1]):
        (alone,) = sweep_of("", *map(str, job.overrides.values())).jobs
        assert job.values == alone.values


def test_a_thousand_cells_take_one_composition(monkeypatch):
    from moebench.sweep.hydra import composition

    monkeypatch.setattr(composition, "compose", spy := mock.Mock(wraps=composition.compose))
    assert len(sweep_of("-m epsilon=range(0,10,0.1) train.lr=range(1,11)").cells) == 1000
    assert spy.call_count == 1


def test_interpolation_in_paths(moebench, monkeypatch):
    monkeypatch.setenv("MY_TABLES", str(HEART.parent))
    path = "dataset.path=${oc.env:MY_TABLES}/heart.csv"
    assert moebench(f"dataset=file {path} {QUICK}", out="runs/${model.name}").status == 0
    assert Path("runs/paper/runs.csv").exists()
    for line, out in {
        "hydra.run.dir=a/${epsilon}": "a/2",
        "-m epsilon=1,2 hydra.sweep.dir=${hydra:job.override_dirname}": "epsilon=1,2",
        "-m dataset=heart,ads out=${now:%f}-${hydra.job.name}": "-moebench",
        r"out=\${x}": "${x}",
    }.items():
        assert str(sweep_of(line).execution.out).endswith(out)


def test_a_primary_config_of_the_users(moebench):
    Path("lab").mkdir()
    Path("lab/built_on.yaml").write_text("defaults: [config, _self_]\nepsilon: 7")
    Path("lab/bare.yaml").write_text(
        "defaults: [{dataset: heart}, _self_]\nepsilon: 8\nhydra: {run: {dir: mine}}"
    )
    (cell,) = sweep_of("--config-dir lab --config-name built_on model=tuned").cells
    assert (cell.learner.epsilon, cell.learner.model.name) == (7, "tuned")
    sweep = sweep_of("-cp lab -cn bare model=paper train.lr=3")
    assert (sweep.cells[0].learner.train.lr, sweep.execution.out) == (3, Path("mine"))


def test_an_experiment_cannot_put_hydras_settings_among_its_parameters(moebench):
    Path("lab").mkdir()
    params = "{epsilon: '1,2', hydra.job.name: mine}"
    Path("lab/mine.yaml").write_text(
        f"defaults: [config, _self_]\nhydra: {{sweeper: {{params: {params}}}}}"
    )
    outcome = moebench("-cd lab -cn mine")
    assert outcome.status == 2 and "hydra.job.name holds for a whole sweep" in outcome.stderr


def test_a_plugin_is_known_by_its_class_whatever_its_file_is_called(moebench):
    for name, text in {
        "launcher/mine": "defaults: [joblib]\nn_jobs: 3",
        "sweeper/plain": f"_target_: {BASIC_SWEEPER}\nparams: {{epsilon: '1,2'}}",
    }.items():
        (path := Path(f"lab/hydra/{name}.yaml")).parent.mkdir(parents=True)
        path.write_text(text)
    sweep = sweep_of("-cd lab hydra/launcher=mine hydra/sweeper=plain")
    assert (sweep.hydra.launcher, sweep.hydra.sweeper, len(sweep.cells)) == ("joblib", "basic", 2)
    assert sweep_of(f"hydra.sweeper._target_={BASIC_SWEEPER}").hydra.sweeper == "basic"


@pytest.mark.parametrize(
    "line",
    [
        "model=aggregate model.epsilons=[1,inf] dataset.name=1e3",
        "-m model=tuned,svm epsilon=1,inf model.estimator.C=2 dataset.name=a${b},'c,d'",
    ],
)
@pytest.mark.heavy
def test_a_folder_repeats_its_command(moebench, line):
    first = moebench(f"{line} {QUICK}")
    overrides = yaml.safe_load(Path("out/.hydra/overrides.yaml").read_text())
    assert "train.epochs=1" in overrides and Path("out/.hydra/hydra.yaml").exists()
    again = moebench("--config-path out/.hydra", out="again")
    assert "0 runs to train" in again.stderr
    pd.testing.assert_frame_equal(first.csv(), again.csv())
    assert set(moebench("-cp out/.hydra runs=1", out="fewer").csv().seed) == {0}


def test_interpolations_and_imports_see_the_jobs_environment(moebench):
    Path("sized.py").write_text(
        "import logging, os, moebench\n"
        "logging.getLogger('sized').warning('size %s', os.environ['MYLAB_SIZE'])\n"
        "class Gate(moebench.BoxGate): pass\n"
    )
    line = f"{QUICK} +hydra.job.env_set.MYLAB_SIZE=7 model.name=${{oc.env:MYLAB_SIZE,unset}}x"
    assert set(moebench(line, "model.gate=sized.Gate").csv().model) == {"7x"}
    assert "size 7" in Path("out/moebench.log").read_text()
    assert "model.name: 7x" in moebench(line, "--settings").stdout


def test_the_log_and_the_environment(moebench, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    line = f"{QUICK} metrics=[tests.cli.test_hydra.talks] rerun=true"
    outcome = moebench(line, "+hydra.job.env_set.MYLAB_VALUE=3")
    log = Path("out/moebench.log").read_text()
    assert "2 runs to train" in log and "[mylab][INFO] - measuring" in log and "detail" not in log
    assert set(outcome.csv().test_talks) == {3} and "MYLAB_VALUE" not in os.environ
    moebench(line, "hydra.verbose=mylab", "hydra.job.name=mine")
    assert "in detail" in Path("out/mine.log").read_text()
    quiet = moebench(QUICK, "hydra/job_logging=disabled", "hydra.output_subdir=null", out="quiet")
    assert not [*quiet.out.glob("*.log"), *quiet.out.glob(".hydra")]


@pytest.mark.parametrize("name", ["moebench.log", ".hydra/config.yaml"])
def test_another_programs_log_and_config_are_left_alone(moebench, name):
    Path("out/.hydra").mkdir(parents=True)
    Path("out", name).write_text("theirs")
    outcome = moebench(QUICK)
    assert (outcome.status, name in outcome.stderr) == (2, True)
    assert Path("out", name).read_text() == "theirs"


def test_callbacks_of_a_sweep_see_each_cell_in_turn_even_a_stored_one(moebench, events):
    moebench(QUICK, "epsilon=inf", out="earlier")
    outcome = moebench(f"-m epsilon=inf,1,2 train.lr=0.1,1e39 {QUICK} {RECORDER} +project=mine")
    hooks = [hook for hook, _ in events]
    assert hooks == ["on_multirun_start", *["on_job_start", "on_job_end"] * 6, "on_multirun_end"]
    starts, ends = ([given for _, given in events[first:-1:2]] for first in (1, 2))
    assert [start["stored"] for start in starts][:4] == [2, 2, 2, 4]
    assert [start["config"].hydra.job.num for start in starts] == list(range(6))
    assert (starts[2]["config"].epsilon, starts[2]["config"].project) == (1, "mine")
    returned = [end["job_return"] for end in ends]
    assert returned[1].status.name == "FAILED" and "epsilon=1" in returned[2].overrides
    summaries = pd.DataFrame([each.return_value for each in returned[::2]])
    table = outcome.csv("summary.csv").query("`train.lr` == 0.1")
    assert list(summaries.test_loss_mean) == pytest.approx(list(table.test_loss_mean))
    assert list(summaries.epsilon) == list(table.epsilon)


def test_callbacks_of_one_job_and_a_failing_one(moebench, events):
    outcome = moebench(f"{QUICK} {RECORDER} +hydra.callbacks.mine.fails=true")
    assert [hook for hook, _ in events] == [
        *("on_run_start", "on_job_start", "on_job_end", "on_run_end")
    ]
    assert events[-1][1]["job_return"].return_value["runs"] == 2
    assert outcome.status == 0 and "Recorder.on_job_start failed" in outcome.stderr


def test_the_docs_callback(moebench, monkeypatch):
    shutil.copytree(ROOT / "docs/lab", "lab")
    monkeypatch.setitem(sys.modules, "mlflow", mlflow := mock.MagicMock(__file__=None))
    outcome = moebench(f"-cd lab {QUICK} +hydra.callbacks.mlflow._target_=tracking.ToMLflow")
    (logged,) = mlflow.log_metrics.call_args.args
    assert logged["test_loss_mean"] == pytest.approx(outcome.csv().test_loss.mean())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hydra.job.chdir=true", "share one process"),
        ("-m hydra.mode=RUN", "contradicts"),
        ("--run hydra.mode=MULTIRUN", "contradicts"),
        ("hydra.sweep.subdir=x", "none for each job"),
        ("hydra.sweeper.max_batch_size=2", "planned whole"),
        ("hydra/job_logging=stdout", "keeps its own log"),
        ("hydra.job_logging.root.level=DEBUG", "keeps its own log"),
        ("hydra/hydra_logging=hydra_debug", "keeps its own log"),
        ("hydra.help.header=x", "does not load Hydra"),
        ("hydra.job.num=3", "Hydra fills it in"),
        ("+hydra.colour=3", "no key hydra.colour"),
        ("+hydra.job.colour=3", "no key hydra.job.colour"),
        ("+hydra.launcher.n_jobs=3", "no key hydra.launcher.n_jobs"),
        ("+hydra.job.colour=false", "no key hydra.job.colour"),
        ("+hydra.job.config.override_dirname.sep=x", "no key hydra.job.config.override_dirname"),
        ("+hydra.defaults=[x]", "no key hydra.defaults"),
        ("hydra.job={num:3}", "Hydra fills it in"),
        ("hydra.hydra_help.template=x", "only --hydra-help"),
        ("hydra.verbose=3", "names of loggers"),
        ("hydra.run.dir=a hydra.sweep.dir=b", "both names for out"),
        ("grids=[{hydra/launcher:joblib}]", "hydra/launcher holds for a whole sweep"),
        ("hydra.sweeper._target_=no.Such", "installed sweeper plugin; got 'no.Such'"),
        ("hydra.launcher._target_=no.Such", "installed launcher plugin"),
        ("hydra.sweeper._target_=mine.BasicSweeper", "installed sweeper plugin"),
        (f"hydra.sweeper._target_={BASIC_SWEEPER}2", "installed sweeper plugin"),
        (f"hydra.launcher._target_={BASIC_SWEEPER}", "installed launcher plugin"),
        ("hydra.launcher=null", "installed launcher plugin"),
        ("~hydra/job_logging", "keeps its own log"),
        (f"hydra.launcher._target_={JOBLIB}", "hydra/launcher=NAME"),
        (f"hydra.sweeper._target_={OPTUNA}", "hydra/sweeper=NAME"),
        ("hydra/launcher=joblib hydra.launcher._target_=no.Such dry_run=true", "installed"),
        ("hydra/launcher=joblib hydra.launcher.backend=threading", "loky's processes"),
        ("hydra/launcher=joblib +hydra.launcher.colour=3", "no key hydra.launcher.colour"),
        ("hydra/launcher=submitit_local hydra.launcher.mem_gb=1", "only Slurm"),
        ("model=null", "Hydra cannot apply model=null"),
        ("grids=3", "a list of mappings"),
        ("hydra.job.env_copy=[NOT_SET_ANYWHERE]", "not in the environment"),
        ("hydra/launcher=ray", "must be one of basic"),
        ("-m hydra.verbose=true,false", "holds for a whole sweep"),
        ("+hydra.callbacks.a._target_=nolab.A dry_run=true", "cannot import nolab.A"),
        ("+hydra.callbacks.a._target_=pathlib.Path", "has none of on_run_start"),
        ("--experimental-rerun config.pickle", "would load a pickle"),
        ("--resolve", "go with --cfg"),
        ("--cfg job -p hydra", "has no package"),
        ("--cfg job -p train.colour", "no package train.colour"),
        ("--run experiment=table1", "leave out --run"),
        ("--config-name absent", "absent"),
        ("+project=mine", "A key of your own needs"),
        ("~model.estimator.C", "it is not set"),
        ("train.lr=???", "train.lr"),
        ("-m train.lr=interval(0.1,1)", "needs a search"),
        ("store=${absent}", "write \\${"),
        ("-m epsilon=1,2 store=${epsilon}", "store holds for a whole sweep"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(moebench, line, message):
    outcome = moebench(line)
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr
    assert len(outcome.stderr.splitlines()) == 1 and not list(Path().iterdir())


@pytest.mark.heavy
def test_what_is_stored_or_only_listed_loads_no_torch(moebench):
    moebench(QUICK)
    script = f"""
import sys, moebench.cli
moebench.cli.run("{QUICK}".split())
moebench.cli.run("-m model=tuned,certified,aggregate model.expert=mlp dry_run=true".split())
moebench.cli.run("-m model=moe model.gate=softmax,top_k,switch dry_run=true".split())
assert not {{"torch", "numba", "sklearn", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.heavy
def test_a_launchers_sweep_ends_with_its_table_and_leaves_no_other_folder(tmp_path):
    line = f"-m epsilon=1,2 {QUICK} hydra/launcher=joblib workers=1 out=out"
    words = [sys.executable, "-m", "moebench", *line.split()]
    text = subprocess.check_output(words, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
    lines = text.splitlines()
    assert len(lines) < 30 and lines[-1].startswith("Results are in") and "fontTools" not in text
    assert {path.name for path in tmp_path.iterdir()} == {"out", "outputs"}
