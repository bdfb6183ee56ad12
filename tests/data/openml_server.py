"""A loopback stand-in for the OpenML server, which fails in the ways that the real one does."""

import hashlib
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_NAMESPACE = 'xmlns:oml="http://openml.org/openml"'


def refusal(code, message, status=412):
    """OpenML's own kind of error, as a fault."""
    fields = f"<oml:code>{code}</oml:code><oml:message>{message}</oml:message>"
    return status, f"<oml:error {_NAMESPACE}>{fields}</oml:error>".encode(), {}


def page(status, text="Sorry<br>", **headers):
    """A gateway's reply, as a fault."""
    return status, f"<html><body>{text}</body></html>".encode(), headers


@contextmanager
def closed_address():
    """A port that is ours and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class OpenMLServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.replies = {}
        # By path: "stall", "stall midway", "trickle", "hang up", "cut", "cut quietly", a refusal or
        # a page. A list of them is used up, one for each request.
        self.faults = {}
        self.requests = []
        self.headers = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def add_data(self, number, arff, target="class", extra="", format="ARFF"):
        content = arff.encode() if isinstance(arff, str) else arff
        self.replies[f"/download/{number}"] = content
        self.replies[f"/api/v1/xml/data/{number}"] = f"""
            <oml:data_set_description {_NAMESPACE}>
            <oml:id>{number}</oml:id><oml:name>sample</oml:name><oml:version>1</oml:version>
            <oml:format>{format}</oml:format><oml:url>{self.address}/download/{number}</oml:url>
            <oml:default_target_attribute>{target}</oml:default_target_attribute>{extra}
            <oml:md5_checksum>{hashlib.md5(content).hexdigest()}</oml:md5_checksum>
            </oml:data_set_description>""".strip().encode()
        self._add_features(number, ["x"], {})  # the package asks for them with every task

    def add_parquet(self, number, frame, nominal):
        """A copy of a data set that has been added. `nominal` gives such columns' values."""
        self.replies[f"/parquet/{number}"] = frame.to_parquet()
        link = f"<oml:parquet_url>{self.address}/parquet/{number}</oml:parquet_url><oml:url>"
        path = f"/api/v1/xml/data/{number}"
        self.replies[path] = self.replies[path].replace(b"<oml:url>", link.encode())
        self._add_features(number, [*filter(None, frame.index.names), *frame], nominal)

    def _add_features(self, number, names, nominal):
        features = "".join(
            f"<oml:feature><oml:index>{at}</oml:index><oml:name>{name}</oml:name>"
            f"<oml:data_type>{'nominal' if name in nominal else 'numeric'}</oml:data_type>"
            + "".join(f"<oml:nominal_value>{v}</oml:nominal_value>" for v in nominal.get(name, ()))
            + "</oml:feature>"
            for at, name in enumerate(names)
        )
        listing = f"<oml:data_features {_NAMESPACE}>{features}</oml:data_features>"
        self.replies[f"/api/v1/xml/data/features/{number}"] = listing.encode()

    def add_task(self, number, data_id, test_rows_of_folds, **about):
        rows = sorted(row for fold in test_rows_of_folds for row in fold)
        folds = [([row for row in rows if row not in test], test) for test in test_rows_of_folds]
        self.add_splits(number, data_id, folds, **about)

    def add_splits(
        self,
        number,
        data_id,
        folds,
        procedure="crossvalidation",
        stratified="true",
        target="class",
        extra="",
        problem="Classification",
    ):
        """A task with these training and test rows."""
        lines = ["@relation splits", "@attribute type {TRAIN,TEST}"]
        lines += [f"@attribute {name} numeric" for name in ("rowid", "repeat", "fold")] + ["@data"]
        for fold, (train, test) in enumerate(folds):
            sides = [*((row, "TRAIN") for row in train), *((row, "TEST") for row in test)]
            lines += [f"{side},{row},0,{fold}" for row, side in sorted(sides)]
        self.replies[f"/splits/{number}"] = "\n".join(lines).encode()
        self.replies[f"/api/v1/xml/task/{number}"] = f"""
            <oml:task {_NAMESPACE}><oml:task_id>{number}</oml:task_id>
            <oml:task_type_id>{1 + (problem == "Regression")}</oml:task_type_id>
            <oml:task_type>Supervised {problem}</oml:task_type>
            <oml:input name="source_data"><oml:data_set>
            <oml:data_set_id>{data_id}</oml:data_set_id>
            <oml:target_feature>{target}</oml:target_feature></oml:data_set></oml:input>{extra}
            <oml:input name="estimation_procedure"><oml:estimation_procedure>
            <oml:type>{procedure}</oml:type>
            <oml:data_splits_url>{self.address}/splits/{number}</oml:data_splits_url>
            <oml:parameter name="number_repeats">1</oml:parameter>
            <oml:parameter name="number_folds">{len(folds)}</oml:parameter>
            <oml:parameter name="stratified_sampling">{stratified}</oml:parameter>
            </oml:estimation_procedure></oml:input></oml:task>""".strip().encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.headers.append(dict(self.headers))
        fault = self.server.faults.get(self.path)
        if isinstance(fault, list):
            fault = fault.pop(0) if fault else None
        if fault is None and self.path not in self.server.replies:
            fault = refusal(111, "Unknown dataset")
        if fault == "stall":
            self.server.closing.wait()
        if fault in ("stall", "hang up"):
            return
        is_reply = isinstance(fault, tuple)
        status, content, headers = fault if is_reply else (200, self.server.replies[self.path], {})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        if fault != "cut quietly":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if fault == "stall midway":
            self.server.closing.wait()
            return
        if fault == "trickle":
            with suppress(OSError):
                for byte in content:
                    if not self.server.closing.wait(0.5):
                        self.wfile.write(bytes([byte]))
            return
        if fault in ("cut", "cut quietly"):
            content = content[: content.rfind(b"\n", 0, -20) + 1 or -20]
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
