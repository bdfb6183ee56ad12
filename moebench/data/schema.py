"""What a saved model remembers of its file, so that new rows are read as the fitted ones were."""

from dataclasses import asdict, dataclass, field
from typing import Any

from moebench.data.examples import Examples
from moebench.settings.data import CLASS_KEYS, READER_KEYS, DataSettings

_KEYS = (*READER_KEYS, *CLASS_KEYS, "categorical", "numeric")


@dataclass
class Schema:
    """All is empty for a model from Python, or from an earlier release."""

    target: str = ""
    classes: list[str] = field(default_factory=list)  # as the file spelled them
    settings: dict[str, Any] = field(default_factory=dict)  # the dataset.* keys that were set
    delimiter: str = ""
    columns: list[str] = field(default_factory=list)  # all of them, for a file without a header
    has_header: bool = True
    other_mark: list[str] = field(default_factory=list)  # those with another decimal mark
    # Of a sparse file: the columns that were no features, and `SparseTable.declarations`.
    left_out: list[int] = field(default_factory=list)
    declared: str = ""


def schema_of(
    examples: Examples, settings: DataSettings, target: str, classes: tuple[str, ...]
) -> dict[str, Any]:
    given = {key: value for key in _KEYS if (value := getattr(settings, key)) not in (None, ())}
    given = {key: list(v) if isinstance(v, tuple) else v for key, v in given.items()}
    return asdict(Schema(target, list(classes), given, **examples.layout))
