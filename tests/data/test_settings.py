import json
import subprocess
import sys
from dataclasses import asdict
from importlib.resources import files

import pytest
import yaml

from moebench.core.errors import UserError
from moebench.data.load import load_dataset
from moebench.settings.data import DataSettings
from tests.data.samples import public_data

CONF = files("moebench.conf")


@pytest.mark.parametrize(
    "name",
    ["heart", "heart_label_leak", "breast_cancer", "ads", "mnist_0v8", "mnist_1v7", "mnist_5v6"],
)
def test_presets_are_labelled_by_their_names(name):
    settings = DataSettings.parse(yaml.safe_load((CONF / "dataset" / f"{name}.yaml").read_text()))
    assert settings.label == name
    assert settings.paper_epochs == (300 if "mnist" in name else 1000)


@pytest.mark.parametrize(
    ("values", "label"),
    [
        ({"path": "a b/credit.g.arff"}, "credit.g"),
        ({"path": "adult.data.gz"}, "adult"),
        ({"path": "a.csv", "name": "mine"}, "mine"),
        ({"source": "openml", "id": 31}, "openml_31"),
        ({"source": "openml", "task": 31}, "openml_task_31"),
        ({"source": "mnist", "digits": [4, 9]}, "mnist_4v9"),
    ],
)
def test_labels(values, label):
    assert DataSettings.parse(values).label == label


def test_equal_meanings_are_equal_settings():
    one = DataSettings.parse({"path": "a", "drop": ["y", "x"], "positive": 1, "delimiter": "tab"})
    two = DataSettings.parse(
        {"delimiter": "\t", "path": "a", "drop": ("x", "y"), "positive": ["1"]}
    )
    assert one == two == DataSettings.parse(asdict(one))
    assert hash(one) == hash(two)
    assert json.loads(json.dumps(one.as_columns()))["dataset.drop"] == "[x,y]"


def test_keys_of_other_sources_are_forgotten():
    settings = DataSettings.parse({"source": "heart", "path": "a.csv", "id": 3})
    assert settings == DataSettings(source="heart")
    assert not settings.applies("dataset.path") and settings.applies("scale")
    assert "dataset.path" not in settings.as_columns()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"source": "file"}, "dataset.path"),
        ({"source": "openml"}, "dataset.id=31"),
        ({"source": "openml", "id": 3, "task": 3}, "not both"),
        ({"source": "openml", "id": "credit"}, "dataset.id must be a whole number"),
        ({"source": "openml", "id": float("inf")}, "dataset.id must be a whole number"),
        ({"source": "mnist", "digits": [4, 4]}, "two or more different digits"),
        ({"source": "mnist", "digits": [4, 10]}, "two or more different digits"),
        ({"source": "mnist", "digits": 0}, "two or more different digits"),
        ({"source": "heart", "scale": "minmax"}, "dataset.scale must be one of"),
        ({"path": "a.csv", "match_case": "maybe"}, "true or false"),
        ({"path": "a", "targt": "y"}, "Did you mean 'target'"),
        ({"path": "a", "target": ["x", "y"]}, "one name"),
        ({"path": "a", "delimiter": "::"}, "one character"),
    ],
)
def test_bad_values(values, message):
    with pytest.raises(UserError, match=message):
        DataSettings.parse(values)


def test_imports_stay_light():
    load_dataset(DataSettings(source="breast_cancer"))  # from scikit-learn into the cache
    code = """
import sys
from moebench.settings.data import DataSettings
assert "numpy" not in sys.modules
from moebench.data.load import load_dataset
for source in ("heart", "breast_cancer"):
    data = load_dataset(DataSettings(source=source))
    data.preprocessor().fit(data.features).transform(data.features)
assert not {"sklearn", "openml", "torch", "scipy.stats", "scipy.optimize"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_cc18_sweeps_the_two_class_tasks():
    lines = public_data("openml/cc18-binary.csv").read_text().splitlines()[1:]
    experiment = yaml.safe_load((CONF / "experiment" / "cc18.yaml").read_text())
    tasks = experiment["hydra"]["sweeper"]["params"]["dataset.task"].split(",")
    assert [int(task) for task in tasks] == [int(line.split(",")[2]) for line in lines]


def test_cc18_all_adds_the_other_tasks():
    def tasks(name):
        experiment = yaml.safe_load((CONF / "experiment" / f"{name}.yaml").read_text())
        return set(map(int, experiment["hydra"]["sweeper"]["params"]["dataset.task"].split(",")))

    assert tasks("cc18") < tasks("cc18_all") and len(tasks("cc18_all")) == 72


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zip", ".zst"])
def test_compression_is_no_part_of_a_label(suffix):
    assert DataSettings(source="file", path=f"heart.csv{suffix}").label == "heart"
