"""OpenML's REST API: the file of a data set or a task, and the facts needed to read it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.sources.cache import Arrays
from moebench.data.sources.openml_http import DAMAGED, DownloadError, fetch
from moebench.settings.data import DataUnavailableError

_SERVER = "https://www.openml.org"
_API = "/api/v1/xml"
_NAMESPACES = {"": "http://openml.org/openml"}
_CLASSIFICATION = "1"
# No id, an unknown data set, a private one, an unknown task, an unknown type of task.
_REFUSAL_CODES = ("110", "111", "112", "151", "152")


@dataclass
class Download:
    format: str  # arff or parquet
    content: bytes
    facts: dict[str, Any]

    def to_arrays(self) -> Arrays:
        content = np.frombuffer(self.content, dtype=np.uint8)
        return {self.format: content, "facts": np.array(json.dumps(self.facts))}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        format = "arff" if "arff" in arrays else "parquet"
        return cls(format, arrays[format].tobytes(), json.loads(arrays["facts"].item()))


def download_data(number: int) -> Download:
    """The ARFF file, which has a checksum; failing that, OpenML's Parquet copy of it."""
    with _wording_failures("data set", "dataset.id", number):
        about = _describe(f"data/{number}", "data_set_description")
        facts: dict[str, Any] = {
            "name": _required(about, "name"),
            "status": _text(about, "status"),
            "target": ",".join(_texts(about, "default_target_attribute")) or None,
            "unused": _texts(about, "row_id_attribute") + _texts(about, "ignore_attribute"),
        }
        try:
            return Download("arff", _arff(about), facts)
        except DownloadError as arff_error:
            # Parquet has no sparse form, and a dense copy would be encoded and scaled otherwise.
            if not _text(about, "parquet_url") or _text(about, "format").lower() != "arff":
                raise
            try:
                facts |= _columns(number)
                return Download("parquet", _parquet(about, facts), facts)
            except DownloadError as error:
                raise DownloadError(f"for ARFF, {arff_error}; for Parquet, {error}") from error


def download_task(number: int, is_whole: Callable[[Download], bool]) -> Download:
    """The splits. They come without a checksum, so `is_whole` has to judge them."""
    with _wording_failures("task", "dataset.task", number):
        about = _describe(f"task/{number}", "task")
        if _required(about, "task_type_id") != _CLASSIFICATION:
            raise UserError(
                f"dataset.task={number} cannot be used: it is a task of "
                f"{_text(about, 'task_type')}."
            )

        def parameter(name: str) -> str:
            return _text(about, f"input/estimation_procedure/parameter[@name='{name}']")

        facts = {
            "data_id": int(_required(about, "input/data_set/data_set_id")),
            "target": _required(about, "input/data_set/target_feature"),
            "procedure": _text(about, "input/estimation_procedure/type"),
            "custom": any(
                "".join(given.itertext()).strip()
                for given in about.findall("input[@name='custom_testset']", _NAMESPACES)
            ),
            "stratified": parameter("stratified_sampling").lower() not in ("", "false"),
            "n_folds": int(parameter("number_repeats") or 1) * int(parameter("number_folds") or 1),
        }

        def accept(content: bytes) -> Download:
            if not is_whole(splits := Download("arff", content, facts)):
                raise DownloadError("its splits are cut short or damaged")
            return splits

        url = _required(about, "input/estimation_procedure/data_splits_url")
        return fetch(url, "splits", accept)


@contextmanager
def _wording_failures(kind: str, key: str, number: int) -> Iterator[None]:
    try:
        yield
    except DownloadError as error:
        if error.code in _REFUSAL_CODES:
            raise UserError(f"{key}={number} cannot be used: {error}.") from error
        raise DataUnavailableError(
            f"Cannot get OpenML {kind} {number} from {_server()}: {error}."
        ) from error


def _arff(about: ElementTree.Element) -> bytes:
    checksum = _text(about, "md5_checksum")

    def accept(content: bytes) -> bytes:
        if checksum and hashlib.md5(content, usedforsecurity=False).hexdigest() != checksum:
            raise DownloadError(DAMAGED)
        return content

    return fetch(_required(about, "url"), "ARFF", accept)


def _parquet(about: ElementTree.Element, facts: dict[str, Any]) -> bytes:
    from pyarrow import parquet

    def accept(content: bytes) -> bytes:
        # OpenML gives no checksum for it, but a cut file lacks its footer.
        try:
            file = parquet.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
            file.scan_contents()
        except (pa.ArrowException, OSError) as error:
            raise DownloadError(DAMAGED) from error
        known = {cells.tidy(name) for name in (*file.schema_arrow.names, *facts["unused"])}
        if absent := [name for name in facts["columns"] if cells.tidy(name) not in known]:
            raise DownloadError(f"the file lacks {cells.listing(absent)}", retries=0)
        return content

    return fetch(_text(about, "parquet_url"), "Parquet", accept)


def _columns(number: int) -> dict[str, Any]:
    """What the ARFF header says. Parquet stores some nominal columns as numbers or booleans."""
    columns = _describe(f"data/features/{number}", "data_features").findall("feature", _NAMESPACES)
    return {
        "columns": [_text(column, "name") for column in columns],
        "nominal": {
            _text(column, "name"): _texts(column, "nominal_value")
            for column in columns
            if _text(column, "data_type") == "nominal"
        },
    }


def _describe(path: str, root: str) -> ElementTree.Element:
    def accept(content: bytes) -> ElementTree.Element:
        try:
            about = ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            raise DownloadError("the reply was cut short, or is not OpenML's") from error
        if about.tag != f"{{{_NAMESPACES['']}}}{root}":
            raise DownloadError("the reply is not the description that was asked for")
        return about

    return fetch(f"{_server()}{_API}/{path}", "descriptions", accept)


def _texts(about: ElementTree.Element, path: str) -> list[str]:
    return [found.text.strip() for found in about.findall(path, _NAMESPACES) if found.text]


def _text(about: ElementTree.Element, path: str) -> str:
    return about.findtext(path, "", _NAMESPACES).strip()


def _required(about: ElementTree.Element, path: str) -> str:
    if not (text := _text(about, path)):
        raise DownloadError(f"its description has no {path.rpartition('/')[2]}")
    return text


def _server() -> str:
    return (os.environ.get("MOEBENCH_OPENML_SERVER") or _SERVER).rstrip("/").removesuffix(_API)
