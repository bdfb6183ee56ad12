import gc
import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hydra.core.singleton import Singleton
from omegaconf import OmegaConf
from threadpoolctl import threadpool_info

import moebench as package
from moebench.core import messages
from tests.formats.test_release import FIRST

QUICK = "runs=2", "train.epochs=1"


def global_state():
    root = logging.getLogger()
    return (
        (list(sys.path), list(sys.argv), dict(os.environ), os.getcwd(), sys.stdout, sys.stderr),
        (list(root.handlers), root.level, list(warnings.filters), gc.get_threshold()),
        (signal.getsignal(signal.SIGTERM), torch.get_num_threads(), threadpool_info()),
        (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()),
        (dict(Singleton._instances), OmegaConf.has_resolver("now")),
    )


def test_run_gives_the_commands_tables_and_changes_no_global_state(moebench):
    expected = moebench("-m epsilon=1,inf model=tuned,svm dataset.name==1+1", *QUICK).csv()
    torch.set_num_threads(2)
    try:
        before = global_state()
        words = "epsilon=1,inf", "model=tuned,svm", "dataset.name==1+1", *QUICK
        found = package.run(*words, "rerun=true", multirun=True)
        assert global_state() == before
    finally:
        torch.set_num_threads(1)
    assert set(found.runs.dataset) == {"=1+1"} and list(found.runs) == list(expected)
    numbers = expected.select_dtypes(["number", "bool"]).drop(columns="seconds").dropna(axis=1)
    pd.testing.assert_frame_equal(found.runs[list(numbers)], numbers, check_dtype=False)
    assert list(found.summary.epsilon[:2]) == [float("inf"), 1]
    pd.testing.assert_frame_equal(package.load(found.out).runs, found.runs)


def test_a_second_call_sees_an_edit(moebench, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for value in (1, 2):
        Path("mine.py").write_text(f"def score(estimator, X, y): return {value}")
        assert set(package.run("metrics=[mine.score]", *QUICK).runs.test_score) == {value}


def test_run_raises_where_the_command_would_exit(moebench):
    with pytest.raises(ValueError, match="Did you mean 'epsilon'"):
        package.run("epsilom=2")
    with pytest.raises(ValueError, match="print and stop"):
        package.run("--cfg=job")
    with pytest.raises(RuntimeError, match=r"out/failures\.csv"):
        package.run("train.lr=1e39", "epsilon=inf", "out=out", *QUICK)
    with pytest.raises(ValueError, match="not a moebench output folder"):
        package.load("absent")
    assert package.load("out").runs.empty and package.run("dry_run=true").out is None


def test_load_opens_a_folder_of_the_first_release():
    folder = FIRST.with_name("folder-0.1")
    found, stored = package.load(folder), pd.read_csv(folder / "runs.csv", dtype={"run_id": str})
    assert list(found.runs.run_id) == list(stored.run_id)
    assert list(found.runs.test_loss) == pytest.approx(list(stored.test_loss))


@pytest.mark.heavy
def test_inside_another_hydra_application(tmp_path):
    (tmp_path / "app.py").write_text(
        """
import logging, hydra, moebench
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

ConfigStore.instance().store("schema", {"epsilon": 1})

@hydra.main(None, "schema", "1.3")
def main(config):
    found = moebench.run(f"epsilon={config.epsilon}", "runs=1", "train.epochs=1")
    assert found.runs.epsilon[0] == config.epsilon
    assert HydraConfig.get().job.name == "app" and hydra.compose("schema") == {"epsilon": 1}
    logging.getLogger("app").info("still logging")

main()
"""
    )
    words = [sys.executable, "app.py", "-m", "epsilon=3,4", "hydra.sweep.dir=theirs"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    assert "still logging" in (tmp_path / "theirs/1/app.log").read_text()


def test_a_slow_step_is_named_and_a_quick_one_is_not(monkeypatch):
    shown = threading.Event()
    monkeypatch.setattr(messages, "show", lambda text, style: text == "Slow…" and shown.set())
    monkeypatch.setattr(messages, "PATIENCE", 1e6)
    with messages.doing("Slow"):
        pass
    assert not shown.is_set()
    monkeypatch.setattr(messages, "PATIENCE", 0.01)
    with messages.doing("Slow"):
        assert shown.wait(60)
