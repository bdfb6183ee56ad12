"""One download by the `openml` package, as a script: `python -P openml_child.py FOLDER REQUEST`.

It writes reply.json and the file `content` in the folder.
"""

import hashlib
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import requests
from urllib3.exceptions import MaxRetryError, ReadTimeoutError

_REFUSALS = (110, 111, 151, 152)  # no id; an unknown data set, task or type of task
_ROOTS = (b"</oml:error>", b"</oml:task>", b"</oml:data_set_description>", b"</oml:data_features>")
Result = tuple[str, bytes, dict[str, Any]]  # the file's format, its content, and its metadata


def main(folder: str, request: dict[str, Any]) -> None:
    # So the package finds no API key or .netrc, and makes its folders here.
    homes = dict.fromkeys(("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "OPENML_CACHE_DIR"), folder)
    os.environ.update(homes, NETRC=os.devnull, OPENML_SKIP_PARQUET="true")
    import openml

    openml.config.server = request["api"]
    openml.config.set_root_cache_directory(folder)
    openml.config.set_retry_policy("human", request["attempts"])
    requests.Session.get = staticmethod(partial(_get, request))  # type: ignore[method-assign]
    reply: dict[str, Any]
    try:
        download = _task if request["kind"] == "task" else _data_set
        format, content, metadata = download(openml, request["id"])
        Path(folder, "content").write_bytes(content)
        reply = {"format": format, "metadata": metadata}
    except Exception as error:
        refusals = openml.exceptions.OpenMLPrivateDatasetError, NotImplementedError
        is_refused = isinstance(error, refusals) or getattr(error, "code", 0) in _REFUSALS
        reply = {"error": _cause(openml, error), "refused": is_refused}
    Path(folder, "reply.json").write_text(json.dumps(reply))


def _get(request: dict[str, Any], url: str, **options: Any) -> requests.Response:
    """Adds the timeout that the package lacks. It tries again after a ConnectionError alone."""
    timeout = request["timeout"]
    try:
        reply = requests.get(url, timeout=(min(4, timeout), timeout), **options)
    except requests.RequestException as error:
        if isinstance(error.args[0], ReadTimeoutError):
            raise OSError(f"no answer: the server was silent for {timeout:g} s") from error
        if isinstance(error.args[0], MaxRetryError):
            is_tls = isinstance(error, requests.exceptions.SSLError)
            # A machine that has had no download yet is most likely offline, and says so at once.
            kind = requests.ConnectionError if request["online"] else OSError
            raise kind(f"no answer: the server cannot be reached{' securely' * is_tls}") from error
        raise
    reply.encoding = "utf-8"  # which the package's checksum assumes
    # The package stumbles over a gateway's page, and over a description that is cut short.
    must_be_xml = url.startswith(request["api"]) or not reply.ok
    if must_be_xml and not any(root in reply.content for root in _ROOTS):
        is_final = 400 <= reply.status_code < 500 and reply.status_code not in (408, 429)
        said = f"the server says '{reply.status_code} {reply.reason}'"
        cause = "the reply was cut short, or is not OpenML's" if reply.ok else said
        raise (OSError if is_final else requests.ConnectionError)(cause)
    return reply


def _data_set(openml: Any, number: int) -> Result:
    """The ARFF file, which has a checksum; failing that, OpenML's Parquet copy of it."""
    data = openml.datasets.get_dataset(number)
    description = ElementTree.parse(_cached(openml, f"datasets/{number}/description.xml"))
    metadata = {
        "name": data.name,
        "status": description.findtext("{*}status", "").strip(),  # which the package drops
        "target": ",".join(_as_list(data.default_target_attribute)) or None,
        "unused": _as_list(data.row_id_attribute) + _as_list(data.ignore_attribute),
    }
    try:
        return "arff", _arff(openml, data), metadata
    except Exception as error:
        # Parquet has no sparse form, and a dense copy would be encoded and scaled otherwise.
        if not (url := description.findtext("{*}parquet_url")) or data.format.lower() != "arff":
            raise
        metadata["failure"] = f"for ARFF, {_cause(openml, error)}; for Parquet, "
    try:
        features = data.features.values()  # Parquet stores some nominal columns as numbers
        metadata["columns"] = [feature.name for feature in features]
        metadata["nominal"] = {
            f.name: _as_list(f.nominal_values) for f in features if f.data_type == "nominal"
        }
        return "parquet", _bytes(openml, url.strip()), metadata
    except Exception as error:
        raise OSError(metadata["failure"] + _cause(openml, error)) from error


def _arff(openml: Any, data: Any) -> bytes:
    try:
        return Path(openml.datasets.get_dataset(data.id, download_data=True).data_file).read_bytes()
    except openml.exceptions.OpenMLHashException:  # also for a sound file that is not UTF-8
        content = _bytes(openml, data.url)
        if hashlib.md5(content, usedforsecurity=False).hexdigest() != data.md5_checksum:
            raise
        return content


def _bytes(openml: Any, url: str) -> bytes:
    """With the package's retries. Its public calls take only UTF-8, and Parquet by plain HTTP."""
    return openml._api_calls._send_request("get", url, {}).content


def _task(openml: Any, number: int) -> Result:
    task = openml.tasks.get_task(number)
    kinds = openml.tasks.TaskType
    if task.task_type_id not in (kinds.SUPERVISED_CLASSIFICATION, kinds.SUPERVISED_REGRESSION):
        raise NotImplementedError(f"it is a task of {task.task_type}")
    description = ElementTree.parse(_cached(openml, f"tasks/{number}/task.xml"))
    custom = description.findall("{*}input[@name='custom_testset']")  # which the package drops
    parameters = task.estimation_procedure["parameters"]
    repeats, folds = (int(parameters.get(f"number_{name}") or 1) for name in ("repeats", "folds"))
    metadata = {
        "data_id": task.dataset_id,
        "target": task.target_name,
        "regression": task.task_type_id == kinds.SUPERVISED_REGRESSION,
        "procedure": task.estimation_procedure["type"] or "",
        "custom": any("".join(given.itertext()).strip() for given in custom),
        "stratified": parameters.get("stratified_sampling", "").lower() not in ("", "false"),
        "n_folds": repeats * folds,
    }
    splits = _cached(openml, f"tasks/{number}/datasplits.arff")
    try:
        task.download_split()
    except Exception:
        if not splits.exists():  # otherwise only the package's parser failed, and ours judges
            raise
    return "arff", splits.read_bytes(), metadata


def _cached(openml: Any, name: str) -> Path:
    return Path(openml.config.get_cache_directory(), name)


def _as_list(value: Any) -> list[str]:
    return [text.strip() for text in (value if isinstance(value, list) else [value]) if text]


def _cause(openml: Any, error: Exception) -> str:
    if isinstance(error, openml.exceptions.OpenMLHashException):
        return "the download was cut short or damaged"
    if isinstance(error, openml.exceptions.PyOpenMLError):
        return f"the server says {' '.join(error.message.removesuffix(' - None').split())!r}"
    if isinstance(error, OSError | NotImplementedError):
        is_worded = isinstance(error.args[0], str | int)  # and not only urllib3's own exception
        return str(error).rstrip(".") if is_worded else "the download was cut short or damaged"
    return f"the openml package cannot read the reply ({error!r})"


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
