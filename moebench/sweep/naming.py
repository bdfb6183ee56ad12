"""Gives a record the data's present names, which are no part of a run's id."""

from dataclasses import replace
from typing import Any

from moebench.data.dataset import Dataset
from moebench.data.features import Feature
from moebench.results.record import Record


def named(record: Record, data: Dataset) -> Record:
    details, columns = record.details, list(map(str, getattr(data.features, "columns", ())))
    names: dict[str, Any] = {}

    def feature(column: int, code: int | None, is_gap: bool) -> str:
        category = None if code is None else data.features.dtypes.iloc[column].categories[code]
        return Feature(column, category, is_gap).name(columns)

    if data.is_regression:
        names["target"] = data.target
    elif "routing" in details:
        names["classes"] = list(data.classes)
    if "coefficients" in details:
        names["coefficients"] = [
            each | {"names": [feature(*term[:-1]) for term in each["terms"]]}
            for each in details["coefficients"]
        ]
    if "lines" in details:
        names["lines"] = details["lines"] | {"feature": columns[0]}
    if "plane" in details:
        names["plane"] = details["plane"] | {"features": columns}
    return replace(record, details=details | names)
