"""The figures of docs/results/routing.md."""

import math

from moebench.report.statistics.significance import p_text
from moebench.report.text import rounded_up
from tests.docs.reference import REFERENCE, mean_ranks, number, read, table


def _name(cell):
    if cell["model"] == "Switch":
        return f"Switch, balance {cell['train.balance']:g}"
    if cell["model"].islower():
        return f"`{cell['model']}`"
    return cell["model"] + f", ε = {cell['epsilon']:g}" * (cell["epsilon"] > 0)


def _cells():
    cells = read("routing", "routers.csv")
    return cells.assign(name=cells.apply(_name, axis=1))


def overview():
    def row(name, rank):
        cells = _cells().query("name == @name")
        means = cells.mean(numeric_only=True)
        bound = rounded_up(cells[cells.rows_independent].bound_validation.mean(), 3)
        losses = number(means.test_loss), number(means.test_log_loss, ".3f")
        experts = number(means.effective_experts, ".1f"), number(means.experts_per_row, ".0f")
        return [name, rank, *losses, bound, *experts]

    rows = [row(*each) for each in mean_ranks("routing", _name).items()]
    header = ["Mean rank", "Test loss", "Log loss", "Validation bound", "Effective experts"]
    return table(["", *header, "Experts a row"], rows)


def moe_against_boosting():
    boosting = read("routing/moe", "ranks.csv").set_index("model").loc["boosting"]
    p = p_text(boosting.p_value)
    return f"lower on {boosting.losses} tables and higher on {boosting.wins} ({p})"


def least_effective_experts():
    return str(math.floor(read("routing/moe").effective_experts.min() * 10) / 10)


def recovery():
    return f"```text\n{(REFERENCE / 'routing/recovery.txt').read_text()}```"
