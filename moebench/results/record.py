"""What is kept of one finished run, and its JSON form."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from moebench.core.digests import digest
from moebench.core.errors import UserError
from moebench.core.files import write_atomically

RECORD_FORMAT = 2
RIVALS_ENGINE = "scikit-learn"  # what a record names where no engine of ours trained


class DamagedFileError(UserError):
    """A stored file that is cut short or is not ours."""


class NewerFormatError(UserError):
    """A stored file that a later release wrote."""


@dataclass(frozen=True)
class Record:
    """The numbers of one run. Names and settings stand in the plan, since paths are no part of it.

    `metrics` holds columns of runs.csv; one that does not apply is absent. `details` may hold:
      curve           {"epoch": [...], "train_loss": [...], "test_loss": [...]}, on samples of rows
      expert_weights  the mean of g over the training rows, largest first
      gate            the gate that ran: "softmax" at ε = ∞
      member_weights  {"0.5": weight, ..., "inf": weight}, for `model=aggregate`; or by name
      routing         on the test rows, or without any on the training rows: the `experts`, heaviest
                      first, with their `load`, `shares` of each class and `loss_routed`; and the
                      first 16's `loss_elsewhere`. Old ones lack `experts` and `load`
      classes         their names
      coefficients    for those 16, if linear: the `class` that a positive one favours, and the
                      largest `terms`, as [column, category, is_gap, value], with their `names`
      plane           for two `features`: the ends of `x` and `y`, a sample of the `data`, and the
                      `grid`, whose digits are places among its `experts`. For classes, `answers` is
                      a like grid, with a letter for each likeliest answer
      majority_error  the test error of always answering with the training rows' largest class
      repeats_ignored  how many rows repeat, under dataset.repeats=ignore
      origins         names of the data's source, which the ranks count once
      test_groups     how many groups the test rows have
      predictions     digests of the names in the saved predictions, and of their file
      not_strict_because  sentences; empty where the bounds are strict
      metrics         the names that the key `metrics` added to `metrics`, after train_ and test_
      sources         a digest of each component from outside moebench, and of each file it names
      model           digests of the saved model's names and files
    A regression's `shares` are of the target's four quarters, its `majority_error` is the RMSE of
    the training mean, and it adds:
      target          the target's name
      validation      the arguments of the validation bound, but for δ
      predicted       {"true": [...], "mean": [...]}, for a sample of the test rows
      calibration     {"level": [...], "coverage": [...]} on the test rows, if it has a density
      lines           for a lone `feature`: a sample of the training `data` as {"x", "y"}; and along
                      `x` the `mean`, the 90% interval's `low` and `high`, and the lines of the
                      heaviest `experts` with their `weights`, as far as the model has those
    """

    run_id: str
    engine: str
    numerics: str  # digest of the source of the numerical modules
    metrics: dict[str, float | int | bool]
    details: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    names: str = ""  # digest of the data's names, if a user's metric could read them
    format: int = RECORD_FORMAT  # a copy of an old record stays old, and unchecked

    def as_json(self) -> str:
        content = asdict(self)
        if content.pop("format") > 1:
            return as_checked_json(self.format, content)
        del content["names"]
        return as_json(self.format, content)

    def write(self, path: Path) -> None:
        write_atomically(path, self.as_json())

    @classmethod
    def read(cls, path: Path) -> "Record":
        version, content, is_intact = read_checked_json(path, RECORD_FORMAT)
        try:
            record = cls(**content, format=version)
            if not all(
                map(math.isfinite, (record.metrics["train_loss"], *record.metrics.values()))
            ):
                raise TypeError("a metric is not a finite number")
        except (TypeError, KeyError, OverflowError) as error:
            raise DamagedFileError(f"{path} is not a whole record ({error}).") from error
        is_old = version == 1 and is_intact is None and "names" not in content
        if not (is_intact or is_old):
            raise DamagedFileError(f"{path} was altered after moebench wrote it.")
        if record.run_id != path.stem:
            raise DamagedFileError(f"{path} is the record of another run, {record.run_id}.")
        return record


def as_json(version: int, content: dict[str, Any]) -> str:
    """In ASCII, which can also spell a file name that is not UTF-8."""
    return json.dumps({"format": version, **content}, allow_nan=False) + "\n"


def as_checked_json(version: int, content: dict[str, Any]) -> str:
    """The checksum shows accidents and edits. It is no signature, since anyone can compute it."""
    checksum = digest(json.loads(as_json(version, content)))
    return as_json(version, {**content, "checksum": checksum})


def read_json(path: Path, newest_version: int) -> dict[str, Any]:
    """The content of a versioned JSON file, less its version."""
    return read_checked_json(path, newest_version)[1]


def read_checked_json(path: Path, newest_version: int) -> tuple[int, dict[str, Any], bool | None]:
    """Its version, its other content, and whether its checksum holds, if it has one."""
    try:
        content = json.loads(path.read_bytes())
        is_intact = content.pop("checksum") == digest(content) if "checksum" in content else None
        version = int(content.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise DamagedFileError(f"{path} is cut short or damaged.") from error
    if version > newest_version:
        raise NewerFormatError(
            f"{path} has format {version}, from a newer moebench; this one reads up to "
            f"{newest_version}. Upgrade moebench to read it."
        )
    return version, content, is_intact
