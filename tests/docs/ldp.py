"""The figures of docs/results/ldp.md. Each test is Wilcoxon's, over the tables' means.

`python -m tests.docs.ldp` draws its figure.
"""

import math

import numpy as np
import pandas as pd

from moebench.report.statistics.significance import LEVEL, holm, signed_rank_test
from tests.docs.reference import (
    PAPERS_SETS,
    REFERENCE,
    UNSEEN,
    by_contender,
    data_name,
    epsilon_name,
    mean_ranks,
    number,
    read,
    table,
)

EPSILONS = (0.5, 2, 5)
CHOSEN = "ε by validation"
TUNED = {
    "all rows": "all_rows",
    "200 rows": "few_rows",
    "500 rows, wrong labels": "wrong_labels",
}
OVERFITTING = {"500 rows": "overfit", "500 rows, wrong labels": "overfit_wrong_labels"}
RANKED = [
    *((name, folder, "tuned", "ranked") for name, folder in TUNED.items()),
    *((*each, "large_gate", "ranked") for each in OVERFITTING.items()),
]
RESPONSE = [(*setting[:3], "response") for setting in RANKED]
PAPER = [(*each, "paper", "frobenius") for each in OVERFITTING.items()]


def _runs(folder, model, gate=None):
    runs = read(f"ldp/{folder}").query("model == @model")
    if gate:  # at ε = ∞ the other gates are the softmax
        runs = runs[(runs["model.gate"] == "ranked") == (gate == "ranked")]
    return runs.assign(gap=runs.test_loss - runs.train_loss)


def _title(name, folder, model, gate):
    return f"`{model}`, {name}"


def _mean(folder, model, gate=None):
    runs = _runs(folder, model, gate)
    return runs[runs.epsilon.isin([math.inf, math.nan])].groupby("dataset").test_loss.mean()


def _by_epsilon(folder, model, gate, column="test_loss"):
    """Each table's mean at each ε, and at the ε that each seed's validation rows choose."""
    runs = _runs(folder, model, gate)
    chosen = runs.loc[runs.groupby(["dataset", "seed"]).val_loss.idxmin()]
    means = runs.pivot_table(column, "dataset", "epsilon")
    means[CHOSEN] = chosen.groupby("dataset")[column].mean()
    return means


def _tested(rows):
    """Rows of differences by table, as text. Those that pass Holm's method over all are bold."""
    flat = [each for row in rows for each in row if each is not None]
    adjusted = iter(holm([signed_rank_test(list(each)).p_value for each in flat]))

    def text(differences):
        words = f"{number(differences.mean(), '+.4f')} ({(differences < 0).sum()})"
        return f"**{words}**" if next(adjusted) < LEVEL else words

    return [["" if each is None else text(each) for each in row] for row in rows]


def _less_no_ldp(column, settings, columns=(*EPSILONS, CHOSEN)):
    means = [_by_epsilon(*setting[1:], column) for setting in settings]
    return _tested([[m[c] - m[math.inf] if c in m else None for c in columns] for m in means])


def against_no_ldp():
    """The correction also covers the settings of `response`, which are not shown."""
    shown = (*RANKED, *PAPER)
    cells = _less_no_ldp("test_loss", (*shown, *RESPONSE))
    rows = [
        [_title(*setting), f"{_mean(*setting[1:]).mean():.4f}", *row]
        for setting, row in zip(shown, cells, strict=False)
    ]
    return table(["Test loss", "No LDP", *map(epsilon_name, EPSILONS), CHOSEN], rows)


def other_measures():
    """At ε = 2. Each column's correction covers every ε."""
    settings, columns = (*RANKED, *PAPER), (math.inf, *EPSILONS)
    pairs = zip(RANKED, RESPONSE, strict=True)
    gains = [_by_epsilon(*ranked[1:]) - _by_epsilon(*response[1:]) for ranked, response in pairs]
    at_two = {
        "Error of the likeliest answer": _less_no_ldp("test_error", settings),
        "Squared loss": _less_no_ldp("test_squared_loss", settings),
        "Test less train loss": _less_no_ldp("gap", settings, EPSILONS),
        "`ranked` less `response`": [
            r[1:] for r in _tested([[g[c] for c in columns] for g in gains])
        ],
    }
    rows = [
        [_title(*setting), *(cells[row][EPSILONS.index(2)] for cells in at_two.values())]
        for row, setting in enumerate(RANKED)
    ]
    return table(["At ε = 2", *at_two], rows)


def above_remedy(rival):
    """The large gate at its chosen ε under wrong labels, less a model without LDP."""
    chosen = _by_epsilon("overfit_wrong_labels", "large_gate", "ranked")[CHOSEN]
    return f"{(chosen - _mean('overfit_wrong_labels', rival)).mean():.3f}"


def by_table(column):
    runs = pd.concat([read("versus_boosting"), read("routing/moe").query("model == 'moe'")])
    return by_contender(runs.assign(log_loss=-runs.test_neg_log_loss), column)


def price():
    def score(column, name, tables=slice(None)):
        means = by_table(column).loc[tables] + 0.01
        return f"{math.exp(np.log(means[name] / means['`boosting`']).mean()):.2f}"

    losses = by_table("test_loss").mean()
    rows = [
        [
            *(name, rank, f"{losses[name]:.4f}"),
            *(score("test_loss", name), score("test_loss", name, UNSEEN), score("log_loss", name)),
        ]
        for name, rank in (mean_ranks("versus_boosting") | {"`moe`": ""}).items()
    ]
    return table(["", "Mean rank", "Test loss", "Score", "on the six", "by log loss"], rows)


def on_the_papers_data():
    sets = [*PAPERS_SETS, "mnist_3v8"]
    runs = read("gates").query("not (model == 'unguided' and `model.gate` in ('box', 'frobenius'))")
    means = by_contender(runs, "test_loss").loc[sets]
    names = ["`linear`", "`paper`, ε = 5", "`unguided`, ε = 5"]
    names += [f"`tuned`, {epsilon_name(epsilon)}" for epsilon in (*EPSILONS, math.inf)]
    rows = [[name, *map(number, means[name])] for name in (*names, "`boosting`", "`mlp`")]
    return table(["Test loss", *map(data_name, sets)], rows)


def images():
    means = by_contender(read("images"), "test_loss").loc[["mnist_10", "fashion_mnist"]]
    means = means.sort_values("mnist_10", axis=1)
    rows = [[data_name(name), *map(number, losses)] for name, losses in means.iterrows()]
    return table(["Test loss", *means], rows)


def draw_loss_against_epsilon():
    from matplotlib.figure import Figure

    means = {gate: _by_epsilon("all_rows", "tuned", gate) for gate in ("response", "ranked")}
    linear = _mean("all_rows", "linear")
    for each in (*means.values(), linear):
        each.loc["mean of the 17"] = each.mean()
    figure = Figure((11, 5.8), layout="constrained")
    names = [linear.index[-1], *linear.index[:-1]]
    for axes, name in zip(figure.subplots(3, 6, sharex=True).flat, names, strict=True):
        ends = linear[name], means["ranked"].loc[name, math.inf]
        axes.axhspan(*ends, color="0.94")
        axes.axhline(ends[0], color="0.3", linestyle=":", label="one linear expert")
        axes.axhline(ends[1], color="0.3", linestyle="--", linewidth=1, label="ranked, No LDP")
        for (gate, mean), style in zip(means.items(), ("C1s-", "C0o-"), strict=True):
            axes.plot(EPSILONS, mean.loc[name, list(EPSILONS)], style, markersize=4, label=gate)
        axes.set_title(name, fontsize=10, fontweight="bold" if name == names[0] else None)
        axes.set_xticks(EPSILONS, map(str, EPSILONS))
        axes.locator_params(axis="y", nbins=4)
        axes.tick_params(labelsize=8)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("ε")
    figure.supylabel("test loss")
    figure.savefig(REFERENCE / "ldp/loss.png", dpi=110)


if __name__ == "__main__":
    draw_loss_against_epsilon()
