"""The figures of docs/results/aggregation.md."""

import pandas as pd

from moebench.report.statistics.significance import LEVEL
from tests.docs.reference import data_name, read, table


def real_data():
    def text(cell):
        loss = f"{cell.test_loss_mean:.4f}"
        return f"**{loss}**" if cell.minus_q_p_value < LEVEL else loss

    procedures, rows = ["q", "best", "stacking", "exponential", "star"], []
    studies = pd.concat(read("aggregation", f"{name}.csv") for name in ("regressors", "mixtures"))
    for dataset, cells in studies.groupby("dataset", sort=False):
        cells = cells.set_index("procedure")
        losses = [text(cells.loc[procedure]) for procedure in procedures]
        rows.append([data_name(dataset), *losses, f"{cells.expected_margin['q']:.2f}"])
    return table(["", "Q", *procedures[1:], "Margin of Q"], rows)
