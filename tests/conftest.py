import gc
import importlib
import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_name] = "1"  # as the command line sets them; pytest's workers fill the cores
gc.set_threshold(200_000)  # likewise: collecting torch's million objects again and again is slow


@pytest.fixture(autouse=True, scope="session")
def offline(tmp_path_factory):
    """No test, and no process that it starts, can reach OpenML or the user's own data."""
    with socket.socket() as unused, pytest.MonkeyPatch.context() as patch:
        unused.bind(("127.0.0.1", 0))  # ours, and never listening
        patch.setenv("MOEBENCH_OPENML_SERVER", f"http://127.0.0.1:{unused.getsockname()[1]}")
        patch.setenv("MOEBENCH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.delenv("MOEBENCH_DATA_DIR", raising=False)
        yield


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    out: Path

    def csv(self, name="runs.csv"):
        return pd.read_csv(self.out / name)

    @property
    def numbers(self):
        """runs.csv, times aside."""
        return self.csv().drop(columns="seconds")


@pytest.fixture
def moebench(tmp_path, monkeypatch, capsys):
    """Runs the real command in this process, in an empty folder; figures only with draw=True."""
    from moebench import cli
    from moebench.core import messages
    from moebench.report import write

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(messages, "PATIENCE", 1e6)  # or what is said would depend on the machine
    real_draw = write._draw

    def run(line, *words, out="out", draw=False):
        monkeypatch.setattr(write, "_draw", real_draw if draw else lambda *arguments: None)
        capsys.readouterr()
        status = cli.run([*line.split(), *words, *([f"out={out}"] if out else [])])
        outcome = Outcome(status, *capsys.readouterr(), tmp_path / (out or ""))
        print(outcome.stderr)  # pytest shows it if the test fails
        return outcome

    yield run
    forget_modules(tmp_path)


def forget_modules(folder):
    """Users' modules, which the next command must import afresh as a new process would."""
    for name, module in list(sys.modules.items()):
        if module and str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]
    importlib.invalidate_caches()
