import json
import os
import subprocess
from types import SimpleNamespace
from unittest import mock

import pytest
import requests

from moebench.data.sources import openml_child, openml_download
from tests.data.openml_server import OpenMLServer, closed_address


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and no way to the real OpenML: all but loopback goes to a closed proxy."""
    monkeypatch.setenv("MOEBENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(openml_download, "_failures", {})
    monkeypatch.setattr(openml_download, "_reached", set())
    with closed_address() as address:
        for name in ("MOEBENCH_OPENML_SERVER", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, address)
        yield tmp_path / "cache" / "data-v1"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds between attempts, noted instead of slept.

    The child's code runs in this process, so that the package is imported only once.
    """
    noted = []

    def run(command, **options):
        with (
            mock.patch.dict(os.environ),
            mock.patch.object(requests.Session, "get"),
            mock.patch("time.sleep", noted.append),
        ):
            openml_child.main(command[-2], json.loads(command[-1]))
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(openml_download, "subprocess", SimpleNamespace(**vars(subprocess)))
    monkeypatch.setattr(openml_download.subprocess, "run", run)
    return noted


@pytest.fixture
def real_child(pauses, monkeypatch):
    monkeypatch.setattr(openml_download, "subprocess", subprocess)


@pytest.fixture
def server(cache, monkeypatch):
    with OpenMLServer() as running:
        monkeypatch.setenv("MOEBENCH_OPENML_SERVER", running.address)
        yield running
