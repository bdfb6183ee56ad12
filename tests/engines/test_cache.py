import errno
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from moebench.engines.numba.compiling import compiled


def flipped(content):
    """One bit of the machine code, which leaves the pickle whole."""
    at = content.index(b"\x7fELF") + 80 if b"\x7fELF" in content else len(content) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGES = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "garbage": lambda content: np.random.default_rng(0).bytes(len(content)),
    "zeros": lambda content: bytes(len(content)),
    "another pickle": lambda content: b"K\x07.",
    "one bit": flipped,
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def call(factor=3):
    """What a new process would get for 5 × factor, and whether it had to compile."""
    kernel = compiled(lambda x: x * factor)
    return kernel(5), not kernel.stats.cache_hits


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_made_again(tmp_path, pattern, damage):
    assert [call(), call()] == [(15, True), (15, False)]
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [call(), call()] == [(15, True), (15, False)]


def test_a_full_disk_costs_no_kernel_and_leaves_no_older_one_in_its_place(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    call(3)
    next(tmp_path.rglob("*.nbi")).unlink()  # so the next kernel gets the name of this one's file
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", full)
        assert call(4) == (20, True)
    assert [call(4), call(4)] == [(20, True), (20, False)]


def test_an_index_that_can_be_neither_read_nor_replaced_costs_no_kernel(tmp_path):
    call()
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()
    assert call() == (15, True)


@pytest.mark.heavy
def test_both_kernels_come_back(tmp_path):
    script = """
from moebench.engines.numba import batch, single
from tests.engines.test_selection import CompiledEngine, learner, pick
assert [pick(learner(preset)) for preset in ("paper", "tuned")] == [(CompiledEngine, [])] * 2
print(sum(len(each.kernel._train.stats.cache_hits) for each in (batch, single)))
"""

    def loaded():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        root = Path(__file__).parents[2]
        return int(
            subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root)
        )

    assert loaded() == 0
    (index, _), (_, data) = (sorted(tmp_path.rglob(pattern)) for pattern in ("*.nbi", "*.nbc"))
    for file in (index, data):
        file.write_bytes(DAMAGES["cut"](file.read_bytes()))
    assert [loaded(), loaded()] == [0, 2]
