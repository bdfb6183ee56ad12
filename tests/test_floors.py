"""The lowest versions that setup.cfg allows. `make test-floors` runs tests on them."""

import errno
import fcntl
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from moebench.data.sources.cache import cached
from tests.floors import floors


def test_every_requirement_has_one_floor(tmp_path):
    assert {"torch", "hydra-optuna-sweeper"} < floors(
        Path(__file__).parents[1] / "setup.cfg"
    ).keys()

    def of(extra):
        text = "[options]\ninstall_requires =\n a>=1.2,<2\n[options.extras_require]\nmore = "
        (tmp_path / "setup.cfg").write_text(text + extra)
        return floors(tmp_path / "setup.cfg")

    assert of('b-c>=3; sys_platform == "linux"') == {"a": "1.2", "b-c": "3"}
    for extra, message in {"b<3": "NAME>=VERSION", "a>=1.3": "two floors"}.items():
        with pytest.raises(ValueError, match=message):
            of(extra)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_filelock_does_not_wait_for_a_lock_that_the_file_system_lacks(tmp_path, monkeypatch, code):
    refusals = [OSError(code, os.strerror(code))] * 5
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=[*refusals, AssertionError("waits")]))
    monkeypatch.setenv("MOEBENCH_CACHE_DIR", str(tmp_path))
    assert cached("rows", lambda: {"x": np.arange(3)}, [])["x"].tolist() == [0, 1, 2]
