"""`save_predictions=true`: a run's rows, their parts and their probabilities."""

import numpy as np

from moebench.learners.predictor import Predictor
from moebench.report.text import csv_text
from moebench.sweep.plan import Run


def predictions_file(run: Run, predictor: Predictor) -> bytes:
    data, split = run.data, run.rows()
    parts = split._asdict()
    rows = np.concatenate(list(parts.values()))
    names = np.repeat(list(parts), [len(some) for some in parts.values()])
    order = np.argsort(rows)
    rows, names = rows[order], names[order]
    labels = np.array(data.classes)[run.labels(split)[rows]]
    columns = (
        data.source_rows[rows],
        names,
        labels,
        *predictor.label_probabilities(data.rows(rows)).T,
    )
    header = "row", "part", "label", *(f"p_{name}" for name in data.classes)
    if predictor.has_two_probabilities:
        columns += (*predictor.answer_probabilities(data.rows(rows)).T,)
        header += (*(f"answer_{name}" for name in data.classes),)
    return csv_text(header, zip(*(column.tolist() for column in columns), strict=True)).encode()
