"""Writing files so that a reader never sees half of one."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs

from moebench.core.errors import UserError


def cache_root() -> Path:
    root = os.environ.get("MOEBENCH_CACHE_DIR") or platformdirs.user_cache_dir("moebench")
    return Path(root).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is whole and on disk."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            _flush(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    write_together({path: content})


def write_together(contents: Mapping[Path, str | bytes]) -> None:
    """No file is replaced until all are whole. They then take their places in the order given."""
    with ExitStack() as stack:
        for path, content in reversed(list(contents.items())):
            scratch = stack.enter_context(replacing(path))
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
            _flush(scratch)  # a full disk may show only now


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())
