"""The README's two commands, up to the point where they install or test anything."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def old_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.10.4 || exit 1\n')
    path.chmod(0o755)
    return path


def make(folder, goal, python):
    words = ["make", "-f", ROOT / "Makefile", goal, f"PYTHON={python}"]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True)


def test_an_unsupported_python_is_named_and_leaves_nothing(tmp_path):
    for name in ("setup.cfg", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    done = make(tmp_path, "run", old_python(tmp_path / "python"))
    assert done.returncode != 0 and not (tmp_path / ".venv").exists()
    assert "needs Python 3.11, 3.12 or 3.13" in done.stdout and "is Python 3.10.4" in done.stdout


@pytest.mark.heavy
def test_a_spoilt_environment_is_made_again_unless_it_holds_packages(tmp_path):
    old_python(tmp_path / ".venv/bin/python")
    packages = tmp_path / ".venv/lib/python3.10/site-packages"
    for name in ("pip-23.0.dist-info", "theirs-1.0.dist-info"):
        (packages / name).mkdir(parents=True)
    assert "Move or delete .venv" in make(tmp_path, "venv", sys.executable).stdout
    (packages / "theirs-1.0.dist-info").rmdir()
    assert make(tmp_path, "venv", sys.executable).returncode == 0
    assert subprocess.run([tmp_path / ".venv/bin/python", "-c", "import pip"]).returncode == 0


@pytest.mark.heavy
def test_every_worker_collects_the_same_tests(request):
    """A process that starts at another time, with other hashes, must list this one's tests."""
    words = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    listed = subprocess.check_output(words, cwd=ROOT, env=environment, text=True).splitlines()
    ours = [item.nodeid for item in request.session.items]
    assert sorted(set(ours) - set(listed)) == []
