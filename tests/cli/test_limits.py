"""Input past a limit is refused at once, by a message that names the key to raise."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from moebench import LDPMixtureClassifier
from moebench.core.errors import UserError
from tests.cli.test_sweep import HEART, QUICK
from tests.data.samples import load


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("runs=1000000000", "limits.runs"),
        ("-m epsilon=1,2 runs=60000", "limits.runs"),
        ("-m epsilon=range(0,1e6)", "limits.cells"),
        ("-m seed=shuffle(range(0,100000000000))", "limits.cells"),
        ("-m epsilon=range(0,1,0)", "limits.cells"),
        ("-m epsilon=range(1000) seed=range(1000)", "1,000,000 cells"),
        ("model.experts=10000000", "limits.experts"),
        ("model.hidden=1e6", "limits.hidden"),
        ("model=aggregate model.hidden=20000", "limits.weights"),
        ("train.epochs=1e9", "limits.epochs"),
        ("train.epochs=1e308", "train.epochs must be at most"),
        ("train.batch_size=1e300", "train.batch_size must be at most"),
        pytest.param(f"train.lr={10**400}", "train.lr must be", id="a number past floats"),
        pytest.param(f"epsilon={10**400}", "epsilon must be", id="an epsilon past floats"),
        ("limits.runs=0", "limits.runs must be"),
        ("limits.run=5", "Did you mean 'limits.runs'"),
    ],
)
def test_a_slip_is_refused_before_any_training(moebench, line, message):
    outcome = moebench(line)
    assert (outcome.status, message in outcome.stderr) == (2, True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "amount"),
    [
        ("cells", 2),
        ("runs", 4),
        ("epochs", 3),
        ("experts", 100),
        ("hidden", 64),
        ("weights", 12628),
    ],
)
def test_each_limit_is_its_key(moebench, name, amount):
    line = f"-m epsilon=1,2 {QUICK} dry_run=true limits.{name}="
    assert f"raise limits.{name}" in moebench(f"{line}{amount - 1}").stderr
    assert moebench(f"{line}{amount}").status == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"experts": 10**7}, "limits.experts"),
        ({"hidden": 10**6}, "limits.hidden"),
        ({"epochs": 10**9}, "limits.epochs"),
        ({"epochs": 1e308}, "at most"),
        ({"limits": {"weights": 100}}, "limits.weights"),
        ({"limits": 5}, "must be a mapping"),
        ({"limits": {"epoch": 100}}, "Did you mean 'epochs'"),
    ],
)
def test_the_estimator_has_the_same_limits(settings, message):
    with pytest.raises(UserError, match=message):
        LDPMixtureClassifier(**settings).fit(np.eye(4), [0, 1, 0, 1])


def zipped(path, pieces, *others):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", b"".join(pieces))
        for name in others:
            archive.writestr(name, b"")


PACKERS = {
    "gzip": lambda path, pieces: path.write_bytes(gzip.compress(pieces[0]) * len(pieces)),
    "bzip2": lambda path, pieces: path.write_bytes(bz2.compress(pieces[0]) * len(pieces)),
    "xz": lambda path, pieces: path.write_bytes(lzma.compress(pieces[0], preset=0) * len(pieces)),
    "zip": zipped,
    "excel": lambda path, pieces: zipped(path, pieces, "[Content_Types].xml"),
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_an_archive_is_read_no_further_than_the_limit(tmp_path, pack):
    pack(tmp_path / "small", [b"a" * 10**6] * 100)
    load(source="heart")  # so that no import is counted
    tracemalloc.start()
    with pytest.raises(UserError, match=r"dataset\.max_bytes"):
        load(path=tmp_path / "small", max_bytes=10**7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 * 10**6


def test_plain_and_parquet_files_have_the_limit_too(tmp_path):
    pd.DataFrame({"a": [f"{n}{'a' * 5000}" for n in range(100)], "y": 1}).to_parquet(tmp_path / "p")
    assert (tmp_path / "p").stat().st_size < 100_000
    for path, limit in {HEART: HEART.stat().st_size - 1, tmp_path / "p": 100_000}.items():
        with pytest.raises(UserError, match=r"dataset\.max_bytes"):
            load(path=path, max_bytes=limit)


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
@pytest.mark.heavy
def test_odd_bytes_in_names_work_and_reach_no_output(moebench, launcher):
    name, out = os.fsdecode(b"caf\xe9\x1b[31m\x07\xc2\x9b.csv"), os.fsdecode(b"r\xe9sultats")
    try:
        shutil.copy(HEART, name)
    except OSError:
        pytest.skip("this file system takes UTF-8 names only")
    line = f"-m dataset=file epsilon=1,2 {QUICK} save_models=true hydra/launcher={launcher}"
    words = f"dataset.path={name}", 'model.name="a\x1bb"', "workers=1"
    outcome = moebench(line, *words, out=out, draw=launcher == "basic")
    assert outcome.status == 0
    assert set(outcome.csv().dataset) == {"caf<0xE9><U+001B>[31m<U+0007><U+009B>"}
    files = [path for path in outcome.out.rglob("*.*") if path.is_file()]
    texts = [
        p.read_text("utf-8") for p in files if p.suffix not in (".png", ".pdf", ".safetensors")
    ]
    texts += [outcome.stdout, outcome.stderr, moebench(line, *words, "dry_run=true").stdout]
    assert [text for text in texts if re.search("[\0-\x09\x0b-\x1f\x7f-\x9f]", text)] == []
    assert moebench("report", out, out="merged").csv().equals(outcome.csv())
