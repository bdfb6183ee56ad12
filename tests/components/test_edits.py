"""An edit retrains the runs that it can change, and an unchanged component is found again."""

import importlib
import os
import py_compile
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from moebench import LDPMixtureClassifier, run
from moebench.core import named_files, user_code
from moebench.core.components import Component
from moebench.core.digests import source_digest
from tests.conftest import forget_modules
from tests.docs.test_examples import ROOT


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(text)


@pytest.fixture
def digest(tmp_path, monkeypatch):
    def of_files(files, value="lab.used", afresh=True):
        if afresh:
            forget_modules(tmp_path)
            sys.modules.pop("bare", None)
        write(files)
        importlib.invalidate_caches()
        return Component.parse("metrics", value).sources()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    yield of_files
    of_files({}, "math.sqrt")


def reading(expression):
    return f"import importlib, os\nfrom pathlib import Path\ndef used(k='w'): return {expression}"


HERE = "Path(__file__).parent"
USES_LAYERS = "def used():\n    return layers.SIZE\n"


WAYS = {
    "submodule": {
        "lab/__init__.py": "from . import layers, nets\nfrom .nets import used",
        "lab/nets.py": f"from . import layers\n{USES_LAYERS}",
        "lab/layers.py": "SIZE = 123",
    },
    "parent": {
        "lab/__init__.py": "from .a.b import used",
        "lab/a/b.py": "def used():\n  from ..c import SIZE",
        "lab/c.py": "SIZE = 123",
    },
    "namespace": {"lab.py": f"from bare import layers\n{USES_LAYERS}", "bare/layers.py": "S = 123"},
    "scorer": {
        "lab.py": "from sklearn.metrics import make_scorer\ndef cost(y, z): return 123\n"
        "used = make_scorer(cost)"
    },
    "partial": {"lab.py": "import functools\ndef f(k): 123\nused = functools.partial(f, k=2)"},
    "closure": {"lab.py": "def at(k): return lambda: k\nused = at(123)"},
    "call": {"lab.py": "ALL = {}\n_ = ALL.update(k=123)\ndef used(): return ALL"},
    "object": {"lab.py": "class Cost:\n  k = 123\n  def __call__(self): pass\nused = Cost()"},
    "late": {"lab.py": "def used():\n  import a", "a.py": "from b import *", "b.py": "K = 123"},
    "by name": {"lab.py": reading("importlib.import_module('a')"), "a.py": "K = 123"},
    "computed": {"lab.py": reading("importlib.import_module(k * 2)"), "ww.py": "K = 123"},
    "script": {"lab.py": reading("run_path('x/a.py')"), "x/a.py": "import b", "b.py": "K = 123"},
    "file": {"lab.py": reading("open('w.json')"), "w.json": "123"},
    "folder": {"lab.py": reading(f"{HERE} / 'tables' / k"), "tables/w": "123"},
    "f-string": {"lab.py": reading("open(f'{k}_1.json')"), "w_1.json": "123"},
    "suffix": {"lab.py": reading("Path(__file__).with_suffix('.json')"), "lab.json": "123"},
    "joined": {"lab.py": reading("os.path.dirname(__file__) + '/w.txt'"), "w.txt": "123"},
    "package data": {"lab/__init__.py": reading(f"{HERE} / (k * 2)"), "lab/ww": "123"},
    "home": {"lab.py": reading("Path('~/w').expanduser()"), "home/w": "123"},
}


@pytest.mark.parametrize("way", WAYS)
def test_no_usual_way_of_writing_hides_an_edit(digest, way):
    files = WAYS[way]
    edited = {name: text.replace("123", "456") for name, text in files.items()}
    assert digest(files) == digest(files) != digest(edited)


def test_a_file_beside_a_module_in_another_folder(digest, monkeypatch):
    write({"src/lab.py": reading(f"{HERE} / 'w.json', {HERE} / k")})
    monkeypatch.syspath_prepend(Path("src").resolve())
    value = {"_target_": "lab.used", "k": "v"}
    edits = {"src/w.json": "1", "src/v": "1"}, {"src/w.json": "2"}, {"src/v": "2"}
    assert len({str(digest(files, value)) for files in edits}) == 3


@pytest.mark.parametrize(
    "argument",
    [
        "d/w.json",
        "d",
        ".",
        "d/*.json",
        "~/../d/w.json",
        [[{"deep": "d/w.json"}]],
        {"_target_": "pathlib.Path", "_args_": ["d/w.json"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("target", ["lab.used", "sklearn.svm.SVC"])
def test_a_file_that_an_argument_names(digest, target, argument):
    value = {"_target_": target, "k": argument}
    first = digest({"lab.py": "def used(k): pass", "d/w.json": "1", "home/a": ""}, value)
    assert first == digest({"d/w.json": "1"}, value) != digest({"d/w.json": "2"}, value)


def test_an_editable_install_is_the_users_code(digest, monkeypatch):
    class Finder:  # as setuptools installs one
        def find_spec(name, path=None, target=None):
            file = Path("elsewhere/__init__.py").resolve()
            return importlib.util.spec_from_file_location(name, file) if name == "kit" else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder])
    files = {"lab.py": "def used():\n  import kit.part", "elsewhere/__init__.py": ""}
    assert digest(files | {"elsewhere/part.py": "K = 1"}) != digest({"elsewhere/part.py": "K = 2"})


def test_large_files_count_by_their_times(digest, monkeypatch):
    monkeypatch.setattr(named_files, "_MOST_BYTES", 0)
    value = {"_target_": "math.sqrt", "k": "w"}
    assert digest({"w": "1"}, value) == digest({}, value) != digest({"w": "12"}, value)


def test_what_a_component_cannot_read_does_not_count(digest):
    source = "def used():\n  import late\n  open('log.txt', 'a').write('/')"
    first = digest({"lab.py": source, "late.py": ""})
    assert not first["lab.used"].startswith(user_code.UNKNOWN)
    sys.modules["lab"].used()
    assert digest({"other.py": "", "notes.txt": ""}, afresh=False) == first
    assert "late" in sys.modules and Path("log.txt").exists()


@pytest.mark.parametrize("out", ["out", "."])
def test_our_outputs_and_environments_are_not_hashed(moebench, out):
    write({"mine.py": "def m(e, X, y, k): return 1", "env/pyvenv.cfg": ""})
    line = "model=majority runs=1 metrics=[{_target_:mine.m,k:.}] save_predictions=true"
    assert moebench(line, out=out).status == 0
    write({"env/lib/new.py": ""})
    assert "0 runs to train" in moebench(line, out=out).stderr
    write({"new.txt": ""})
    assert "1 run to train" in moebench(line, out=out).stderr


@pytest.mark.parametrize("name", ["lab.py", "helper.py", "w.txt"])
def test_code_that_was_loaded_before_an_edit_is_not_taken_for_the_new(digest, name):
    files = {"lab.py": "import helper\nK = open('w.txt').read()\ndef used(): pass"}
    files |= {"helper.py": "", "w.txt": ""}
    first, edited = digest(files), {name: files[name] + "\n"}
    assert first != digest(edited, afresh=False) != digest({})


def test_a_module_that_the_caller_loaded_may_have_been_edited_since(digest):
    write({"lab.py": "def used(): pass"})
    importlib.invalidate_caches()
    importlib.import_module("lab")
    assert digest({}, afresh=False)["lab.used"].startswith(user_code.UNKNOWN)


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.heavy)])
def test_no_stale_bytecode_or_module_gives_a_number(moebench, launcher):
    write({"mine.py": "def m(e, X, y):\n  from bare import helper\n  return helper.K"})
    line = f"model=majority,logistic runs=1 workers=2 metrics=[mine.m] hydra/launcher={launcher}"
    for value in (1, 2):
        write({"bare/helper.py": f"K = {value}"})
        os.utime("bare/helper.py", (1e9, 1e9))
        if value == 1:
            py_compile.compile("bare/helper.py")
        assert list(run(*line.split(), multirun=True).runs.test_m) == [value] * 2
    assert "0 runs to train" in moebench(f"-m {line}").stderr


def test_a_file_that_is_edited_during_a_run_matches_neither_version(moebench):
    source = (
        "import shutil\ndef m(e, X, y, k):\n  if len(y) > 60: shutil.copy('x' * 2, k)\n  return 1"
    )
    write({"mine.py": source, "xx": "2"})
    for content in "112":
        write({"w": content})
        outcome = moebench("model=majority runs=1 metrics=[{_target_:mine.m,k:w}]")
        assert "1 run to train" in outcome.stderr


def test_an_earlier_record_does_not_pass_for_a_failed_run_of_the_edited_code(moebench):
    line = "model=majority runs=1 metrics=[mine.m] save_predictions=true"
    for body, status, rows in (("1", 0, 1), ("1 / 0", 1, 0), ("2", 0, 1)):
        forget_modules(Path.cwd())
        write({"mine.py": f"def m(e, X, y): return {body}"})
        assert moebench(line).status == status
        assert len(moebench("report out").csv()) == rows
    (earlier,) = Path("out/earlier").iterdir()
    assert list(moebench(f"report {earlier}", out="old").csv().test_m) == [1]


@pytest.mark.parametrize(
    ("old", "new", "then", "now"), [("a,b", "b,a", 10, 21), ("north", "nord", 10, 0)]
)
def test_a_metric_sees_the_datas_present_names(moebench, old, new, then, now):
    source = "def m(e, X, y): return 10 * (X.c == 'north').any() + 11 * (X.a.mean() > 100)"
    rows = [
        f"{i * 17 % 60 / 7},{500 + i % 9 / 7},{('north', 'south')[i % 3 > 0]},{i % 2}"
        for i in range(60)
    ]
    write({"mine.py": source, "d.csv": "\n".join(["a,b,c,y", *rows[::2], *rows[1::2]])})
    line = "dataset=file dataset.path=d.csv model=majority runs=1 metrics="
    assert moebench(f"{line}[mine.m]").csv().test_m[0] == then
    moebench(f"{line}[accuracy]")
    write({"d.csv": Path("d.csv").read_text().replace(old, new)})
    assert moebench(f"{line}[mine.m]").csv().test_m[0] == now
    assert "0 runs to train" in moebench(f"{line}[accuracy]").stderr


@pytest.mark.heavy
def test_a_script_saves_and_loads_the_model_of_its_own_class(tmp_path):
    script = """import os, numpy as np, moebench
class Mine(moebench.BoxGate): pass
x = np.random.default_rng(0).normal(size=(60, 3))
if not os.path.exists("mine"):
    model = moebench.LDPMixtureClassifier(preset="certified", gate=Mine, epochs=1, dropout=0)
    model.fit(x, x[:, 0] > 0).save("mine")
assert moebench.LDPMixtureClassifier.load("mine", trusted=[Mine]).certificate()["bounds_strict"]
"""
    write({tmp_path / "a/train.py": script})
    assert subprocess.run([sys.executable, "train.py"], cwd=tmp_path / "a").returncode == 0
    (tmp_path / "a").rename(tmp_path / "b")
    assert subprocess.run([sys.executable, "train.py"], cwd=tmp_path / "b").returncode == 0


def test_a_saved_model_of_an_edited_class_is_no_longer_strict(digest, tmp_path, monkeypatch):
    source = "from tests.components import parts\nclass used(parts.Logits):\n  factor = 1"
    digest({"lab.py": source})
    x = np.random.default_rng(0).normal(size=(60, 3))
    model = LDPMixtureClassifier(preset="certified", expert="lab.used", epochs=1, dropout=0)
    model.fit(x, x[:, 0] > 0).save(tmp_path / "model")
    load = partial(LDPMixtureClassifier.load, tmp_path / "model", trusted=["lab.used"])
    assert load().certificate()["bounds_strict"]
    write({"moved/notes.txt": ""})
    Path("lab.py").rename("moved/lab.py")
    monkeypatch.syspath_prepend(tmp_path / "moved")
    digest({})
    assert load().certificate()["bounds_strict"]
    digest({"moved/lab.py": source.replace("= 1", "= 2")})
    with pytest.warns(UserWarning, match="as they were when it was saved"):
        assert not load().certificate()["bounds_strict"]


def test_code_without_a_file_matches_no_run(moebench, monkeypatch):
    notebook = type(sys)("a_notebook")
    monkeypatch.setitem(sys.modules, "a_notebook", notebook)
    exec("def m(e, X, y): return K", vars(notebook))
    for notebook.K in (1, 2):
        assert (
            moebench("model=majority runs=1 metrics=[a_notebook.m]").csv().test_m[0] == notebook.K
        )


def test_our_own_code_counts_without_its_comments(tmp_path):
    def digest(text):
        (tmp_path / "a.py").write_text(text)
        return source_digest([tmp_path])

    plain = digest("def f(x):\n    return x + 1\n")
    assert digest('"""Doc."""\ndef f(x):\n    """Doc."""\n\n    return (x+1)  # why\n') == plain
    assert plain not in [digest(f"def f(x):\n    return x + {one}\n") for one in ("1.0", "'1'", 2)]


@pytest.mark.heavy
def test_the_store_passes_over_exactly_the_runs_of_an_edited_component(moebench, monkeypatch):
    shutil.copytree(ROOT / "docs/lab", "lab")
    line = "--config-dir lab -m dataset=ring model=tuned,svm runs=2 train.epochs=1"
    line += " model.gate=box,mylab.ClampedGate"

    def after(old, new):
        Path("lab/mylab.py").write_text(Path("lab/mylab.py").read_text().replace(old, new))
        forget_modules(Path.cwd())
        return moebench(line)

    first = moebench(line).csv()
    assert "0 runs to train" in after("frequency", "frequency").stderr
    edited = after("self.epsilon / 4", "self.epsilon / 8")
    assert "2 runs to train, 4 in the store" in edited.stderr
    assert "2 stored runs passed over, as mylab.ClampedGate has changed" in edited.stderr
    changed = edited.csv().test_loss != first.test_loss
    assert changed.equals(first["model.gate"] == "mylab.ClampedGate")

    monkeypatch.setattr(user_code, "_version", lambda module: "another version")
    assert "sklearn.svm.SVC has changed" in moebench(line).stderr
    assert "6 runs to train" in after("default_rng(0)", "default_rng(1)").stderr


@pytest.mark.heavy
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_the_lab_gives_the_same_runs_under_a_launcher(moebench, launcher):
    shutil.copytree(ROOT / "docs/lab", "lab")
    line = "--config-dir lab experiment=ours runs=2 train.epochs=3 epsilon=5 save_models=true"
    listing = moebench(line, "dry_run=true")
    launched = moebench(line, f"hydra/launcher={launcher}", "workers=2")
    assert launched.status == 0 and all(i in listing.stdout for i in launched.csv().run_id)
    assert "0 runs to train" in moebench(line, out="stored").stderr
    plain = moebench(line, "store=fresh", out="plain")
    pd.testing.assert_frame_equal(launched.numbers, plain.numbers, check_exact=True)
    mine = plain.csv().query("model == 'mine'")
    assert mine.bounds_strict.all() and (mine.train_worst_expert_bound > mine.train_loss).all()


@pytest.mark.heavy
def test_joblibs_workers_follow_a_program_into_another_folder(moebench, tmp_path, monkeypatch):
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        monkeypatch.chdir(folder)
        line = "-m model=majority,logistic runs=1 hydra/launcher=joblib workers=2 store=store"
        assert moebench(line).status == 0
        assert len(list((folder / "store").rglob("*.json"))) == 2
