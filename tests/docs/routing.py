"""The tables of docs/results/routing.md."""

import math

import numpy as np

from moebench.report.statistics.significance import holm, p_text, signed_rank_test
from moebench.report.text import rounded_up
from tests.docs.reference import REFERENCE, read, table

SHOWN = [
    *("`boosting`", "Dense", "Top-2", "Switch, balance 0.01"),
    *("Ranked, ε = 5", "Ranked, ε = 2", "Response, ε = 2", "`linear`"),
]
QUESTIONS = [
    ("Top-2", "Dense"),
    ("Switch, balance 0.01", "Dense"),
    ("Switch, balance 0.01", "Switch, balance 0"),
    ("Ranked, ε = 5", "Dense"),
    ("Ranked, ε = 5", "Switch, balance 0.01"),
    ("Ranked, ε = 2", "Dense"),
    ("Response, ε = 5", "Switch, balance 0.01"),
    ("Response, ε = 2", "`linear`"),
    ("Box, ε = 2", "`linear`"),
    ("Ranked, ε = 2", "Response, ε = 2"),
]


def _name(cell):
    if cell["model"] == "Switch":
        return f"Switch, balance {cell['train.balance']:g}"
    if cell["model"].islower():
        return f"`{cell['model']}`"
    return cell["model"] + f", ε = {cell['epsilon']:g}" * (cell["epsilon"] > 0)


def _cells():
    cells = read("routing", "routers.csv")
    return cells.assign(name=cells.apply(_name, axis=1))


def _losses():
    return _cells().pivot_table("test_loss", "dataset", "name")


def overview():
    def row(name, cells):
        means = cells.mean(numeric_only=True)
        experts = (means.effective_experts, means.experts_per_row)
        return [
            *(name, f"{means.mean_rank:.2f}", f"{means.test_loss:.4f}"),
            f"{means.test_log_loss:.3f}",
            rounded_up(cells[cells.rows_independent].bound_validation.mean(), 3),
            *("" if math.isnan(x) else f"{x:.{d}f}" for x, d in zip(experts, (1, 0), strict=True)),
        ]

    rows = sorted((row(*each) for each in _cells().groupby("name")), key=lambda r: float(r[1]))
    header = ["Mean rank", "Test loss", "Log loss", "Validation bound", "Effective experts"]
    return table(["", *header, "Experts a row"], rows)


def pairs():
    """Holm's correction is over every pair of contenders, since these were picked afterwards."""
    losses = _losses().round(12)
    gaps = {(a, b): losses[a] - losses[b] for a in losses for b in losses}
    every = [pair for pair in gaps if pair[0] < pair[1]]
    p_values = holm([signed_rank_test(list(gaps[pair].round(12))).p_value for pair in every])
    adjusted = dict(zip(every, p_values, strict=True))
    rows = [
        [
            *pair,
            f"{gaps[pair].mean():+.4f}".replace("-", "−"),
            f"{(gaps[pair] < 0).sum()} / {(gaps[pair] > 0).sum()}",
            p_text(adjusted[tuple(sorted(pair))]).removeprefix("p ").removeprefix("= "),
        ]
        for pair in QUESTIONS
    ]
    return table(["This", "against", "Mean difference", "Lower / higher on", "Holm's p"], rows)


def by_table():
    rows = [[name, *(f"{x:.4f}" for x in row[SHOWN])] for name, row in _losses().iterrows()]
    return table(["Test loss", *SHOWN], rows)


def moe_against_boosting(unseen):
    runs = read("routing/moe").assign(log_loss=lambda runs: -runs.test_neg_log_loss)
    rows = []
    for column in ("test_loss", "log_loss"):
        means = runs.pivot_table(column, "dataset", "model") + 0.01
        logs = np.log(means.moe / means.boosting)
        parts = (logs, logs.drop(unseen), logs[unseen])
        rows.append([column.replace("_", " "), *(f"{math.exp(p.mean()):.2f}" for p in parts)])
    return table(["`moe` over `boosting`", "All 17 tables", "11 of development", "6 unseen"], rows)


def least_effective_experts():
    return f"no run has under {math.floor(read('routing/moe').effective_experts.min() * 10) / 10}"


def recovery():
    return (REFERENCE / "routing/recovery.txt").read_text().strip("\n")
