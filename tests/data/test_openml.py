"""Against a loopback server. Each download starts the client, which takes two seconds."""

import re
import subprocess
import sys

import numpy as np
import pytest

from moebench.data import openml_client
from moebench.data.settings import DataUnavailableError
from moebench.errors import UserError
from tests.data.samples import load, load_text, public_data, said

ARFF = (
    "@relation r\n@attribute code real\n@attribute class {a,b}\n@attribute x real\n@data\n"
    + "".join(f"{at * 3},{'ab'[at % 2] if at != 4 else '?'},{at / 4}\n" for at in range(9))
)
FOLDS = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_a_task_its_data_and_the_cache(server, tmp_path):
    server.add_data(7, ARFF, extra="<oml:row_id_attribute>code</oml:row_id_attribute>")
    server.add_task(70, 7, FOLDS)
    task = load(source="openml", task=70)
    assert list(task.features) == ["x"] and task.has_fixed_split
    train, test = task.split(1, 0.25)
    assert task.rows(test)["x"].tolist() == [3 / 4, 5 / 4]  # row 4 has no label
    assert len(train) == 6
    with pytest.raises(UserError, match=r"3 folds.*seed 3"):
        task.split(3, 0.25)

    requests = len(server.requests)
    assert load(source="openml", task=70).fingerprint == task.fingerprint
    data = load(source="openml", id=7)
    assert data.fingerprint == load_text(tmp_path, ARFF, target="class", drop="code").fingerprint
    assert len(server.requests) == requests == 4


def test_a_download_cut_short_is_not_kept(server, cache):
    server.add_data(7, ARFF)
    server.faults["/download/7"] = "cut"
    with pytest.raises(DataUnavailableError, match=r"data set 7.*cut short"):
        load(source="openml", id=7)
    assert not list(cache.glob("*.npz"))


def test_a_stalled_server_is_waited_for_once(server, monkeypatch):
    monkeypatch.setenv("MOEBENCH_OPENML_TIMEOUT", "0.3")
    server.faults["/api/v1/xml/data/7"] = "stall"
    for number in (7, 8):
        with pytest.raises(DataUnavailableError, match=f"data set {number}.*silent for 0.3 s"):
            load(source="openml", id=number)
    assert len(server.requests) == 1


@pytest.mark.heavy
def test_an_unknown_id_is_the_users_mistake(server):
    with pytest.raises(UserError, match=r"dataset\.id=999.*Unknown dataset") as error:
        load(source="openml", id=999)
    assert not isinstance(error.value, DataUnavailableError)


def test_parallel_jobs_download_once(server):
    server.add_data(7, ARFF)
    code = "from tests.data.samples import load; print(load(source='openml', id=7).fingerprint)"
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": __file__.rpartition("tests")[0]}
    jobs = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(2)]
    printed = {job.communicate()[0].strip() for job in jobs}
    assert printed == {load(source="openml", id=7).fingerprint}
    assert server.requests.count("/download/7") == 1


@pytest.mark.heavy
@pytest.mark.parametrize("path", ["/download/7", "/splits/70"])
def test_a_cut_that_http_does_not_show(server, path):
    server.add_data(7, ARFF)
    server.add_task(70, 7, FOLDS)
    server.faults[path] = "cut quietly"
    with pytest.raises(DataUnavailableError, match="cut short"):
        load(source="openml", task=70)
    server.faults.clear()
    assert len(load(source="openml", task=70).folds) == 3


@pytest.mark.heavy
def test_the_client_writes_no_pickle_and_nothing_at_home(server, tmp_path, monkeypatch):
    server.add_data(7, ARFF)
    server.add_task(70, 7, FOLDS)
    (home := tmp_path / "home").mkdir()
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for kind, number in [("data", "7"), ("task", "70")]:
        arguments = [kind, number, f"{server.address}/api/v1/xml", "5", folder]
        subprocess.run([sys.executable, "-P", openml_client.__file__, *arguments], check=True)
    assert {path.suffix for path in folder.rglob("*.*") if path.is_file()} == {
        *(".xml", ".arff", ".json")
    }
    assert not list(home.iterdir())


@pytest.mark.heavy
def test_real_replies(server):
    def serve(path, name):
        content = public_data(f"openml/{name}").read_bytes()
        server.replies[path] = re.sub(rb"https?://(www\.)openml\.org", address, content)

    address = server.address.encode()
    serve("/api/v1/xml/data/2", "datasets/2/description.xml")
    anneal = public_data("openml/datasets/2/dataset.arff").read_bytes()
    server.replies["/data/download/1666876/phpFsFYVN"] = anneal
    serve("/api/v1/xml/task/3", "tasks/3/task.xml")
    serve("/api_splits/get/3/Task_3_splits.arff", "tasks/3/datasplits.arff")
    server.add_data(3, public_data("tables/kr.vs.kp.arff").read_bytes())

    data = load(source="openml", id=2, positive="3")
    assert len(data.labels) == 898 and np.sum(data.labels > 0) == 684
    assert said(data.account, "anneal")
    task = load(source="openml", task=3)
    assert task.split(0, 0.25)[0][:3].tolist() == [1300, 2449, 1116]
    tested = np.concatenate([task.split(seed, 0.25)[1] for seed in range(10)])
    assert sorted(tested) == list(range(3196))
