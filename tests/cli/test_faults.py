"""After each fault, the same command must give what an undisturbed one gives."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from hydra.core.plugins import Plugins

from moebench.core.process import usable_cores
from moebench.sweep.hydra.launchers import share_cores
from tests.cli.test_sweep import HEART

SWEEP = "-m epsilon=1,inf runs=3 train.epochs=5"
SLOW = "runs=8 train.epochs=400 workers=1"
STORE = Path("outputs/store/records")
# Figures would take longer than all the rest; and a background shell hands on an ignored Ctrl-C.
SCRIPT = """
import signal
from moebench import cli
from moebench.report import write
write._draw = lambda *arguments: None
signal.signal(signal.SIGINT, signal.default_int_handler)
{patch}
cli.main()
"""


def start(line, patch=""):
    words = [sys.executable, "-c", SCRIPT.format(patch=patch), *line.split()]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def stored():
    return sorted(STORE.glob("*.json"))


def wait_for_a_record(process):
    deadline = time.monotonic() + 120
    while not stored():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_heals(moebench, line, kept=None):
    again = moebench(line)
    assert again.status == 0
    assert kept is None or f"{kept} in the store" in again.stderr
    undisturbed = moebench(line, "store=fresh", "hydra/launcher=basic", out="undisturbed")
    pd.testing.assert_frame_equal(again.numbers, undisturbed.numbers, check_exact=True)
    return again


@pytest.mark.parametrize(
    "sent", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.heavy)]
)
@pytest.mark.heavy
def test_an_interrupted_sweep_resumes(moebench, sent):
    process = start(f"{SLOW} out=out")
    wait_for_a_record(process)
    process.send_signal(sent)
    _, stderr = process.communicate(timeout=60)
    assert 0 < len(stored()) < 8
    if sent == signal.SIGINT:
        assert (process.returncode, "Traceback" in stderr) == (130, False)
        assert "the same command resumes" in stderr
        assert len(pd.read_csv("out/runs.csv")) + len(pd.read_csv("out/failures.csv")) == 8
    assert_heals(moebench, SLOW, kept=len(stored()))


@pytest.mark.heavy
def test_the_parent_killed_while_writing_a_record(moebench):
    moebench("epsilon=9 runs=1 train.epochs=1", "store=other")  # an earlier plan in the folder
    patch = (
        "import os, pathlib; real = pathlib.Path.write_bytes; "
        "third = lambda p: 'store' in p.parts and len(list(p.parent.glob('*.json'))) == 2; "
        "pathlib.Path.write_bytes = lambda p, b: "
        "(real(p, b[:99]), os.kill(os.getpid(), 9)) if third(p) else real(p, b)"
    )
    process = start(f"{SWEEP} workers=1 out=out", patch)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert pd.read_csv("out/runs.csv").empty  # nothing of the earlier plan
    assert len(moebench("report out", out="partial").csv()) == 2
    assert_heals(moebench, SWEEP, kept=2)


@pytest.mark.heavy
def test_two_sweeps_at_once_on_one_store(moebench):
    processes = [start(f"{SLOW} out={name}") for name in "ab"]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    expected = assert_heals(moebench, SLOW, kept=8).csv().test_loss
    for name in "ab":
        assert pd.read_csv(f"{name}/runs.csv").test_loss.equals(expected)


def test_a_full_disk(moebench, monkeypatch):
    real = Path.write_bytes

    def write_bytes(path, content):
        if len(stored()) < 2:
            return real(path, content)
        real(path, content[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_bytes)
        outcome = moebench(SWEEP, "workers=1")
    assert outcome.status != 0
    assert "No space left on device" in outcome.stderr
    assert not list(Path().rglob("*.partial"))
    assert_heals(moebench, SWEEP, kept=2)


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "run_id": "a', b'{"format": 1}', b"[]"])
def test_a_truncated_record(moebench, content):
    moebench(SWEEP)
    damaged = stored()[0]
    damaged.write_bytes(content)
    Path("out/records", damaged.name).write_bytes(content)
    report = moebench("report out", out="partial")
    assert (len(report.csv()), damaged.name in report.stderr) == (5, True)
    assert damaged.name in assert_heals(moebench, SWEEP, kept=5).stderr


def test_a_truncated_saved_model(moebench):
    moebench(SWEEP, "save_models=true")
    next(Path("outputs/store/models").glob("*/*.safetensors")).write_bytes(b"")
    assert_heals(moebench, f"{SWEEP} save_models=true", kept=5)


def test_a_record_from_a_newer_format_is_left_alone(moebench):
    moebench(SWEEP)
    newer = stored()[0]
    content = json.dumps(json.loads(newer.read_text()) | {"format": 99, "metrics": {}})
    newer.write_text(content)
    assert "format 99, from a newer moebench" in assert_heals(moebench, SWEEP, kept=5).stderr
    assert newer.read_text() == content


def test_a_data_file_edited_between_runs(moebench):
    frame, line = pd.read_csv(HEART, comment="#"), f"{SWEEP} dataset=file dataset.path=a.csv"
    frame.to_csv("a.csv", index=False)
    before = moebench(line).csv()
    frame.iloc[0, 0] += 1
    frame.to_csv("a.csv", index=False)
    assert not set(before.run_id) & set(assert_heals(moebench, line, kept=0).csv().run_id)
    assert len(stored()) == 12


@pytest.mark.parametrize(
    "launcher", ["joblib", pytest.param("submitit_local", marks=pytest.mark.heavy)]
)
@pytest.mark.heavy
def test_launchers_give_the_same_runs(moebench, launcher):
    line = "-m train.lr=0.01,1e39 model=tuned runs=2 train.epochs=5 save_models=true"
    launched = moebench(line, f"hydra/launcher={launcher}")
    plain = moebench(line, "store=fresh", out="plain")
    assert (launched.status, len(launched.csv())) == (1, 2)
    pd.testing.assert_frame_equal(launched.numbers, plain.numbers, check_exact=True)
    pd.testing.assert_frame_equal(launched.csv("failures.csv"), plain.csv("failures.csv"))
    assert len(list(launched.out.glob("models/*/model.json"))) == 2


@pytest.mark.skipif(usable_cores() < 2, reason="joblib would start no worker")
@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
@pytest.mark.heavy
def test_a_worker_killed_with_sigkill(moebench):
    line = "-m epsilon=1,2 runs=4 train.epochs=400"
    process = start(f"{line} hydra/launcher=joblib out=out")
    wait_for_a_record(process)
    children = " ".join(p.read_text() for p in Path(f"/proc/{process.pid}/task").glob("*/children"))
    workers = [
        c for c in children.split() if "popen_loky" in Path(f"/proc/{c}/cmdline").read_text()
    ]
    os.kill(int(workers[0]), signal.SIGKILL)
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, "SIGKILL" in stderr) == (1, True)
    assert len(pd.read_csv("out/runs.csv")) + len(pd.read_csv("out/failures.csv")) == 8
    assert_heals(moebench, line, kept=len(stored()))


@pytest.mark.parametrize("cores", [1, 2, 7, 64])
@pytest.mark.parametrize("jobs", [1, 3, 36])
@pytest.mark.parametrize("asked", [None, 1, 4, 100])
def test_jobs_never_share_a_core(cores, jobs, asked):
    for given in ({"jobs_at_once": asked}, {"threads": asked}):
        at_once, threads = share_cores(cores, jobs, **given)
        assert 1 <= at_once * threads <= cores


def test_threads_follow_the_share_of_a_slurm_job_or_a_container(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)  # which heeds affinity and containers
    for share, cores in {"10": 10, "64": 16, "": 16, "0": 1}.items():
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", share)
        assert usable_cores() == cores


def test_a_record_that_arrives_after_a_report_is_in_the_next(moebench):
    moebench(SWEEP)
    record = next(Path("out/records").iterdir())
    late = record.rename("late.json")
    assert len(moebench("report out").csv()) == 5
    late.rename(record)
    assert len(moebench("report out").csv()) == 6


def test_one_dead_job_fails_only_its_own_cell(moebench, monkeypatch):
    def launch(self, overrides, first):
        if first == 0:
            raise RuntimeError("killed for memory")
        self.task_function(SimpleNamespace(job=first))

    Plugins.instance()  # which loads the plugins' modules anew
    plugin = "hydra_plugins.hydra_submitit_launcher.submitit_launcher"
    monkeypatch.setattr(sys.modules[plugin].LocalLauncher, "launch", launch)
    outcome = moebench(SWEEP, "hydra/launcher=submitit_local")
    assert (outcome.status, set(outcome.csv().epsilon)) == (1, {float("inf")})
    assert (
        outcome.csv("failures.csv").reason.str.contains("killed for memory").tolist() == [True] * 3
    )


@pytest.mark.heavy
def test_two_sweeps_at_once_on_one_folder(moebench):
    first = start("runs=1000 train.epochs=400 workers=1 out=out")
    wait_for_a_record(first)
    second = moebench(SWEEP)
    first.kill()
    first.communicate()
    assert (second.status, "Another moebench command" in second.stderr) == (2, True)
    assert moebench(SWEEP).status == 0  # a lock dies with its process


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("launcher", "sent"),
    [
        ("joblib", signal.SIGTERM),
        ("submitit_local", signal.SIGTERM),
        ("submitit_local", signal.SIGKILL),
    ],
)
@pytest.mark.heavy
def test_a_launchers_workers_end_with_the_command(moebench, launcher, sent):
    process = start(f"-m epsilon=1,2 runs=2000 workers=2 hydra/launcher={launcher} out=out")
    wait_for_a_record(process)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(sent)
    _, stderr = process.communicate(timeout=120)  # the workers hold this pipe too
    deadline = time.monotonic() + 60
    while not all(map(has_ended, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert workers
    if sent == signal.SIGTERM:
        assert (process.returncode, "Traceback" in stderr) == (143, False)
        assert set(pd.read_csv("out/failures.csv").reason) == {"Not finished."}


@pytest.mark.heavy
def test_a_closed_pipe_is_no_failure(moebench):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-c", SCRIPT.format(patch=""), *SWEEP.split(), "out=out"]
    assert subprocess.run(words, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
    assert len(pd.read_csv("out/runs.csv")) == 6


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
@pytest.mark.parametrize("visible", ["2,3", None])
def test_what_a_local_job_is_told_about_the_gpu(moebench, monkeypatch, launcher, visible):
    seen = {}

    def instantiate(self, context, task, config):
        seen.update(task=task, settings=config.hydra.launcher)
        return SimpleNamespace(launch=lambda *arguments: None)

    monkeypatch.setattr(Plugins, "instantiate_launcher", instantiate)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if not visible:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    moebench(SWEEP, f"hydra/launcher={launcher}")
    assert seen["task"].execution.device == "cpu"
    if launcher == "submitit_local":
        assert seen["settings"].timeout_min > 30 * 24 * 60
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # as submitit starts a job
        seen["task"](SimpleNamespace(job=0))
        assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible
