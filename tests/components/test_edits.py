"""An edit retrains exactly the runs that it can change."""

import importlib
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from moebench.core import definitions
from moebench.core.digests import source_digest
from tests.conftest import forget_modules
from tests.docs.test_examples import ROOT

FILES = {
    "lab/__init__.py": "from lab.main import used\n",
    "lab/main.py": '''"""A lab's module."""
import math, json
from .helpers import near, far
from . import whole

SCALE = 2
TABLE = {}
TABLE["a"] = 3
OTHER = 4


class Base:
    size = 5


class used(Base):
    """Its docstring."""

    def value(self):
        from lab.late import LATE
        return SCALE * TABLE["a"] * near() * whole.VALUE * LATE * math.pi  # a comment


def neighbour():
    return OTHER * far() * 6


if __name__ == "__main__":
    print(neighbour(), 7)
''',
    "lab/helpers.py": "def near():\n    return 8\n\n\ndef far():\n    return 9\n",
    "lab/whole.py": "VALUE = 10\n",
    "lab/late.py": "LATE = 11\n",
}


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # an edit may keep a file's size and time


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        *((f" {n}\n", " 99\n", True) for n in (2, 3, 5, 8, 10, 11)),
        ("math.pi", "math.e", True),
        ("import near, far", "import far as near, far", True),
        ("def neighbour", "Base.size = 0\ndef neighbour", True),
        ("OTHER = 4\n", "OTHER = 4\nTABLE.update(a=0)\n", True),
        *((f" {n}", " 99", False) for n in (4, 6, 7, 9)),
        ("a comment", "another", False),
        ("Its docstring.", "A better one.", False),
        ("math, json", "json, os, math", False),
    ],
)
def test_what_a_definition_depends_on(tmp_path, monkeypatch, old, new, matters):
    def digest(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        found = definitions.definition_digest(importlib.import_module("lab").used)
        forget_modules(tmp_path)
        return found

    monkeypatch.syspath_prepend(tmp_path)
    edited = {name: text.replace(old, new) for name, text in FILES.items()}
    assert edited != FILES
    assert (digest(FILES) != digest(edited)) == matters


def test_code_without_a_file_matches_nothing():
    def typed():
        exec("def f(): pass", namespace := {"__name__": "a_notebook"})
        return definitions.definition_digest(namespace["f"])

    assert typed() != typed()


def test_our_own_code_counts_without_its_comments(tmp_path):
    def digest(text):
        (tmp_path / "a.py").write_text(text)
        return source_digest([tmp_path])

    plain = digest("def f(x):\n    return x + 1\n")
    assert digest('"""Doc."""\ndef f(x):\n    """Doc."""\n\n    return (x+1)  # why\n') == plain
    assert plain not in [digest(f"def f(x):\n    return x + {one}\n") for one in ("1.0", "'1'", 2)]


def test_the_store_passes_over_exactly_the_runs_of_an_edited_component(moebench, monkeypatch):
    shutil.copytree(ROOT / "docs/lab", "lab")
    line = "--config-dir lab -m dataset=moons model=tuned,svm runs=2 train.epochs=1"
    line += " model.gate=box,mylab.ClampedGate"

    def after(old, new):
        Path("lab/mylab.py").write_text(Path("lab/mylab.py").read_text().replace(old, new))
        forget_modules(Path.cwd())
        return moebench(line)

    first = moebench(line).csv()
    assert "0 runs to train" in after("frequency=2.0", "frequency=4.0").stderr
    edited = after("self.epsilon / 4", "self.epsilon / 8")
    assert "2 runs to train, 4 in the store" in edited.stderr
    assert "2 stored runs passed over, as the source" in edited.stderr
    changed = edited.csv().test_loss != first.test_loss
    assert changed.equals(first["model.gate"] == "mylab.ClampedGate")

    monkeypatch.setattr(definitions, "_version", lambda module: "another version")
    definitions.definition_digest.cache_clear()
    assert "version of sklearn.svm.SVC has changed" in moebench(line).stderr
    definitions.definition_digest.cache_clear()
    assert "6 runs to train" in after("random_state=0", "random_state=1").stderr


@pytest.mark.parametrize(
    "launcher", ["joblib", pytest.param("submitit_local", marks=pytest.mark.heavy)]
)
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
