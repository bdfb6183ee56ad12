"""A file system without flock, on which earlier commands may have left their lock files."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest

from moebench.data.sources.cache import cache_folder, cached
from moebench.results.ownership import claimed

fcntl = pytest.importorskip("fcntl")
LINE = "model=majority runs=1"


@pytest.fixture(autouse=True, params=["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def no_locks(request, monkeypatch):
    def flock(*arguments):
        raise OSError(code := getattr(errno, request.param), os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_an_output_folder_still_takes_one_command_at_a_time(moebench):
    assert [moebench(line).status for line in (LINE, LINE, "report out")] == [0, 0, 0]
    with claimed(Path("out"), "out", []):
        second = moebench(LINE)
    assert second.status == 2 and "delete out/.moebench-busy" in second.stderr
    assert moebench(LINE).status == 0


def test_data_is_still_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("MOEBENCH_CACHE_DIR", str(tmp_path))
    cache_folder().mkdir()
    (cache_folder() / "rows.lock").touch()
    warnings = []
    for value in (1, 2):
        assert cached("rows", lambda value=value: {"x": np.array(value)}, warnings)["x"] == 1
    assert warnings == []
