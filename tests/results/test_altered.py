"""A record or a saved model that was altered never passes as sound."""

import json
from pathlib import Path

import numpy as np
import pytest

from moebench import LDPMixtureClassifier

LINE = "model=majority runs=2 save_predictions=true"


def changed(record):
    return record | {"metrics": record["metrics"] | {"test_loss": 0.001}}


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


ALTERATIONS = {
    "a loss": lambda record, other: changed(record),
    "the engine": lambda record, other: record | {"engine": "torch"},
    "a detail": lambda record, other: record | {"details": record["details"] | {"curve": {}}},
    "no checksum": lambda record, other: without(changed(record), "checksum"),
    "format 1": lambda record, other: changed(record) | {"format": 1},
    "both": lambda record, other: without(changed(record), "checksum") | {"format": 1},
    "another's": lambda record, other: other,
    "renamed": lambda record, other: other | {"run_id": record["run_id"]},
}


def alter(folder, alteration):
    paths = sorted(Path(folder, "records").iterdir())
    paths[0].write_text(json.dumps(alteration(*(json.loads(p.read_text()) for p in paths))))
    return paths[0].name


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_record_is_trained_again_and_not_reported(moebench, name):
    first = moebench(LINE).numbers
    alter("outputs/store", ALTERATIONS[name])
    file = alter("out", ALTERATIONS[name])
    report = moebench("report out", out="copy")
    assert (len(report.csv()), file in report.stderr) == (1, True)
    again = moebench(LINE)
    assert "1 run to train" in again.stderr and again.numbers.equals(first)
    assert "0 runs to train" in moebench(LINE).stderr


def test_the_store_takes_no_record_in_the_old_format(moebench):
    first = moebench(LINE).numbers
    old = {"format": 1}
    alter("outputs/store", lambda record, _: without(changed(record), "checksum", "names") | old)
    assert moebench(LINE).numbers.equals(first)


def test_another_layout_is_no_alteration(moebench):
    moebench(LINE)
    alter("outputs/store", lambda record, _: dict(reversed(record.items())))
    assert "0 runs to train" in moebench(LINE).stderr


@pytest.mark.filterwarnings("ignore:.*was altered")
def test_an_altered_model_is_not_strict(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 3))
    model = LDPMixtureClassifier(preset="certified", epochs=1, dropout=0)
    model.fit(x, x[:, 0] > 0).save(tmp_path)
    assert LDPMixtureClassifier.load(tmp_path).certificate()["bounds_strict"]
    saved = json.loads((tmp_path / "model.json").read_text())
    tighter = saved | {"certificate": saved["certificate"] | {"bound_split": 0.01}}
    for content in (
        tighter,
        saved | {"preprocessing": saved["preprocessing"] | {"centre": [9, 9, 9]}},
        without(tighter, "checksum"),
        without(tighter, "checksum") | {"format": 2},
    ):
        (tmp_path / "model.json").write_text(json.dumps(content))
        assert not LDPMixtureClassifier.load(tmp_path).certificate()["bounds_strict"]
