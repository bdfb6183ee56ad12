"""Against a loopback server."""

import re
import subprocess
import sys

import arff
import numpy as np
import pandas as pd
import pytest

from moebench.core.errors import UserError
from moebench.data.sources import openml_download
from moebench.settings.data import DataUnavailableError
from tests.data.openml_server import closed_address, page, refusal
from tests.data.samples import load, load_text, public_data, said, train_and_test

ARFF = (
    "@relation r\n@attribute code real\n@attribute class {a,b}\n@attribute x real\n@data\n"
    + "".join(f"{at * 3},{'ab'[at % 2] if at != 4 else '?'},{at / 4}\n" for at in range(9))
)
FOLDS = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
TASK_PATHS = ["/api/v1/xml/task/70", "/api/v1/xml/data/7", "/api/v1/xml/data/features/7"]
TASK_PATHS += ["/splits/70", "/download/7"]
PASSING_FAULTS = {
    "500": page(500),
    "503": page(503),
    "a well-formed 504": page(504, "Sorry"),
    "429": page(429),
    "107": refusal(107, "Database connection error."),
    "another page": page(200),
    "hang up": "hang up",
    "cut": "cut",
    "cut quietly": "cut quietly",
}


def test_a_task_its_data_and_the_cache(server, tmp_path):
    server.add_data(7, ARFF, extra="<oml:row_id_attribute>code</oml:row_id_attribute>")
    server.add_task(70, 7, FOLDS)
    task = load(source="openml", task=70)
    assert list(task.features) == ["x"] and task.has_fixed_split
    train, test = train_and_test(task, 1)
    assert task.rows(test)["x"].tolist() == [3 / 4, 5 / 4]  # row 4 has no label
    assert len(train) == 6
    with pytest.raises(UserError, match=r"3 folds.*seed 3"):
        train_and_test(task, 3)

    requests = len(server.requests)
    assert load(source="openml", task=70).fingerprint == task.fingerprint
    data = load(source="openml", id=7)
    assert data.fingerprint == load_text(tmp_path, ARFF, target="class", drop="code").fingerprint
    assert len(server.requests) == requests and set(server.requests) == set(TASK_PATHS)


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_every_request_outlasts_a_passing_fault(server, pauses, fault):
    server.add_data(7, ARFF)
    server.add_task(70, 7, FOLDS)
    server.faults = {path: [PASSING_FAULTS[fault]] * 3 for path in TASK_PATHS}
    task = load(source="openml", task=70)
    assert (len(task.labels), len(task.folds)) == (8, 3)
    assert not any(server.faults.values()) and pauses[:3] == [1, 2, 3]


@pytest.mark.parametrize("fault", ["cut", "cut quietly"])
@pytest.mark.parametrize(
    ("path", "entry"), [("/download/7", "openml-data-7.npz"), ("/splits/70", "openml-task-70.npz")]
)
def test_a_download_cut_short_is_not_kept(server, cache, path, entry, fault):
    server.add_data(7, ARFF)
    server.add_task(70, 7, FOLDS)
    server.faults[path] = fault
    with pytest.raises(DataUnavailableError, match="cut short"):
        load(source="openml", task=70)
    assert not (cache / entry).exists()
    server.faults.clear()
    assert len(load(source="openml", task=70).folds) == 3


def failures(numbers):
    messages = []
    for number in numbers:
        with pytest.raises(DataUnavailableError, match=f"data set {number} ") as error:
            load(source="openml", id=number)
        messages.append(str(error.value))
    return messages


def test_silence_about_one_data_set_does_not_write_the_server_off(server, monkeypatch):
    for number in (7, 8, 9, 10):
        server.add_data(number, ARFF)
    for silent in (7, 9):
        server.faults[f"/api/v1/xml/data/{silent}"] = "stall"
        with monkeypatch.context() as patch:
            patch.setenv("MOEBENCH_OPENML_TIMEOUT", "0.05")
            failures([silent])
        assert len(load(source="openml", id=silent + 1).labels) == 8


def test_a_sweep_stops_waiting_for_a_silent_server(server, monkeypatch):
    monkeypatch.setenv("MOEBENCH_OPENML_TIMEOUT", "0.05")
    server.faults = {f"/api/v1/xml/data/{number}": "stall" for number in (1, 2)}
    assert all("silent for 0.05 s" in message for message in failures(range(1, 36)))
    assert len(server.requests) <= 2


@pytest.mark.parametrize("fault", ["stall", "stall midway"])
@pytest.mark.parametrize("path", TASK_PATHS)
def test_silence_at_any_step_ends_the_download(server, monkeypatch, path, fault):
    monkeypatch.setenv("MOEBENCH_OPENML_TIMEOUT", "0.3")
    server.add_data(7, ARFF)
    server.add_task(70, 7, FOLDS)
    server.faults[path] = fault
    with pytest.raises(DataUnavailableError, match=r"silent for 0\.3 s"):
        load(source="openml", task=70)


@pytest.mark.heavy
def test_a_reply_that_trickles_on_ends_at_the_deadline(server, real_child, monkeypatch):
    monkeypatch.setattr(openml_download, "_DEADLINE_SECONDS", 8)
    server.add_data(7, ARFF)
    server.faults["/api/v1/xml/data/7"] = "trickle"
    with pytest.raises(DataUnavailableError, match=r"within 8 s.*MOEBENCH_OPENML_TIMEOUT"):
        load(source="openml", id=7)


def test_a_child_that_dies_is_reported_with_its_last_line(real_child, tmp_path, monkeypatch):
    (tmp_path / "openml.py").write_text("raise ImportError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(DataUnavailableError, match="ImportError: a broken install"):
        load(source="openml", id=7)


def test_a_sweep_stops_pausing_for_a_failing_server_until_it_is_back(server, pauses):
    server.faults = {f"/api/v1/xml/data/{number}": page(502) for number in range(1, 36)}
    assert all("502 Bad Gateway" in message for message in failures(range(1, 36)))
    assert pauses == [1, 2, 3] * 2
    server.add_data(40, ARFF)
    server.add_data(41, ARFF)
    server.faults["/api/v1/xml/data/41"] = [page(502)]
    assert load(source="openml", id=40).fingerprint == load(source="openml", id=41).fingerprint


def test_an_offline_machine_fails_at_once(pauses):
    assert all("cannot be reached" in message for message in failures(range(1, 36)))
    assert pauses == []


def test_a_lost_connection_is_tried_again_once_there_has_been_one(server, pauses, monkeypatch):
    server.add_data(7, ARFF)
    load(source="openml", id=7)
    with closed_address() as address:
        monkeypatch.setenv("MOEBENCH_OPENML_SERVER", address)
        failures(range(8, 43))
    assert pauses == [1, 2, 3] * 2


@pytest.mark.parametrize(
    ("key", "code", "message"),
    [("id", 111, "Unknown dataset"), ("id", 112, "No access granted"), ("task", 151, "Unknown")],
)
def test_a_refusal_is_the_users_mistake_and_final(server, key, code, message):
    server.faults[f"/api/v1/xml/{'data' if key == 'id' else key}/9"] = refusal(code, message)
    with pytest.raises(UserError, match=rf"dataset\.{key}=9.*{message}") as error:
        load(source="openml", **{key: 9})
    assert not isinstance(error.value, DataUnavailableError)
    assert len(server.requests) == 1


def test_a_task_of_another_type_is_the_users_mistake(server):
    server.add_data(7, ARFF)
    server.add_task(70, 7, FOLDS)
    reply = server.replies["/api/v1/xml/task/70"].replace(b"type_id>1", b"type_id>3")
    server.replies["/api/v1/xml/task/70"] = reply.replace(
        b"Supervised Classification", b"Learning Curve"
    )
    with pytest.raises(UserError, match=r"dataset\.task=70.*Learning Curve"):
        load(source="openml", task=70)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [("TIMEOUT", "soon", "MOEBENCH_OPENML_TIMEOUT"), ("SERVER", "no scheme", "from no scheme")],
)
def test_a_wrong_variable_is_reported(monkeypatch, variable, value, message):
    monkeypatch.setenv(f"MOEBENCH_OPENML_{variable}", value)
    with pytest.raises(UserError, match=message):
        load(source="openml", id=7)


def test_no_credentials_are_sent_and_nothing_is_written_at_home(
    server, real_child, tmp_path, monkeypatch
):
    home = tmp_path / "home"
    for folder in (".openml", ".config/openml"):
        (home / folder).mkdir(parents=True)
        (home / folder / "config").write_text(f"apikey = 0123secret\nserver = {server.address}/x\n")
    (home / ".netrc").write_text("default login me password 0123secret\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("NETRC", str(home / ".netrc"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    for name in ("XDG_CACHE_HOME", "OPENML_CACHE_DIR"):
        monkeypatch.setenv(name, str(home / name))
    before = set(home.rglob("*"))
    server.add_data(7, ARFF)
    server.replies["/moved"] = server.replies["/download/7"]
    server.faults["/download/7"] = page(302, Location="/moved")

    assert len(load(source="openml", id=7).labels) == 8
    assert server.requests == ["/api/v1/xml/data/7", "/download/7", "/moved"]  # with no ?api_key=
    assert not said(map(str, server.headers), "Authorization")
    assert not said(map(str, server.headers), "secret")
    assert set(home.rglob("*")) == before


def test_the_users_proxy_is_used(server, monkeypatch):
    with closed_address() as address:
        monkeypatch.setenv("MOEBENCH_OPENML_SERVER", address)
        monkeypatch.setenv("http_proxy", server.address)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(UserError, match="Unknown dataset"):
            load(source="openml", id=7)
    assert server.requests == [f"{address}/api/v1/xml/data/7"]


@pytest.mark.parametrize("remark", [b"", b"% \x81\x8d\n"], ids=["Latin-1", "stray bytes"])
def test_an_arff_file_that_is_not_utf_8(server, remark):
    text = ARFF.replace("{a,b}", "{não,sim}").replace(",a,", ",não,").replace(",b,", ",sim,")
    server.add_data(7, remark + text.encode("latin-1"))
    assert load(source="openml", id=7).classes == ("não", "sim")


def add_both_forms(server, number=7, row_id_is_index=False):
    """A table with each kind of column that Parquet stores otherwise than ARFF declares it."""
    rows = np.arange(9)
    frame = pd.DataFrame(
        {
            "code": rows * 3,
            "count": (rows * 30).astype(np.uint8),
            "x": np.where(rows == 2, np.nan, rows / 7),
            "grade": pd.Categorical(np.array([10, 2, 1])[rows % 3]),
            "ward": (rows % 4).astype(np.uint8),
            "band": pd.Categorical(np.array(["1,250", "2,500"])[rows // 5]),
            "smokes": [True, None, False] * 3,
            "note": rows % 5,
            "class": pd.Categorical(rows % 2 == 0),
        }
    )
    truths = ["TRUE", "FALSE"]
    nominal = {"grade": ["10", "2", "1"], "ward": list("0123"), "band": ["1,250", "2,500"]}
    nominal |= {"smokes": truths, "class": truths}
    kinds = {name: "{'" + "','".join(values) + "'}" for name, values in nominal.items()}
    header = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in frame)
    body = frame.to_csv(header=False, index=False, na_rep="?", quotechar="'").upper()
    unused = "<oml:row_id_attribute>code</oml:row_id_attribute>"
    unused += "<oml:ignore_attribute>note</oml:ignore_attribute>"
    server.add_data(number, f"@relation r\n{header}@data\n{body}", extra=unused)
    server.add_parquet(number, frame.set_index("code") if row_id_is_index else frame, nominal)


@pytest.mark.parametrize("row_id_is_index", [False, True])
@pytest.mark.parametrize("keys", [{"id": 7}, {"task": 70}], ids=["data set", "task"])
def test_parquet_gives_what_arff_does(server, cache, keys, row_id_is_index):
    add_both_forms(server, row_id_is_index=row_id_is_index)
    server.add_task(70, 7, FOLDS)
    from_arff = load(source="openml", **keys)
    assert "/parquet/7" not in server.requests
    assert list(from_arff.features) == ["count", "x", "grade", "ward", "band", "smokes"]

    (cache / "openml-data-7.npz").unlink()
    server.faults["/download/7"] = page(404)
    for _ in ("downloaded", "cached"):
        from_parquet = load(source="openml", **keys)
        assert from_parquet.fingerprint == from_arff.fingerprint
        assert from_parquet.classes == from_arff.classes == ("FALSE", "TRUE")
        pd.testing.assert_frame_equal(from_parquet.features, from_arff.features)
        assert said(from_parquet.notes, "Parquet")
    assert server.requests.count("/parquet/7") == server.requests.count("/download/7") - 1 == 1


def test_a_sweep_goes_on_with_parquet_while_arff_is_down(server, pauses):
    for number in range(1, 6):
        add_both_forms(server, number)
        server.faults[f"/download/{number}"] = page(504)
        assert len(load(source="openml", id=number).labels) == 9
    assert pauses == [1, 2, 3] * 2


@pytest.mark.parametrize("fault", ["cut", "cut quietly", "a column short"])
def test_a_bad_parquet_file_is_not_kept(server, cache, fault):
    add_both_forms(server)
    server.faults["/download/7"] = page(404)
    if fault == "a column short":
        server.replies["/parquet/7"] = pd.DataFrame({"x": [1, 2], "class": [0, 1]}).to_parquet()
    else:
        server.faults["/parquet/7"] = fault
    with pytest.raises(DataUnavailableError, match=r"ARFF.*404.*Parquet.*(cut short|lacks 'count)"):
        load(source="openml", id=7)
    assert not list(cache.glob("*.npz"))


def test_a_sparse_data_set_never_comes_as_a_dense_copy(server):
    header = "@relation r\n@attribute x real\n@attribute class {a,b}\n@data\n"
    server.add_data(7, header + "{0 2,1 b}\n{0 3}\n", format="Sparse_ARFF")
    server.add_parquet(7, pd.DataFrame({"x": [2, 3], "class": ["b", "a"]}), {"class": "ab"})
    server.faults["/download/7"] = [page(404)]
    with pytest.raises(DataUnavailableError, match="404"):
        load(source="openml", id=7)
    assert load(source="openml", id=7).features.nnz == 2


@pytest.mark.heavy
def test_parallel_jobs_download_once(server):
    server.add_data(7, ARFF)
    code = "from tests.data.samples import load; print(load(source='openml', id=7).fingerprint)"
    code += "; import sys; print('openml' in sys.modules or '')"  # only its child imports that
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": __file__.rpartition("tests")[0]}
    jobs = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(2)]
    printed = {job.communicate()[0].strip() for job in jobs}
    assert printed == {load(source="openml", id=7).fingerprint}
    assert server.requests.count("/download/7") == 1


@pytest.mark.heavy
def test_real_replies(server, cache, real_child):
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
    assert said(data.notes, "anneal")
    task = load(source="openml", task=3)
    assert train_and_test(task, 0)[0][:3].tolist() == [1300, 2449, 1116]
    tested = np.concatenate([train_and_test(task, seed)[1] for seed in range(10)])
    assert sorted(tested) == list(range(3196))

    # OpenML's own list of features types a Parquet copy that has lost its categories.
    attributes, rows = map(arff.loads(anneal.decode()).get, ("attributes", "data"))
    frame = pd.DataFrame(rows, columns=[name for name, _ in attributes])
    server.add_parquet(2, frame.astype({"formability": float, "bore": int}), {})
    serve("/api/v1/xml/data/features/2", "datasets/2/features.xml")
    server.faults["/data/download/1666876/phpFsFYVN"] = page(404)
    (cache / "openml-data-2.npz").unlink()
    assert load(source="openml", id=2, positive="3").fingerprint == data.fingerprint
