"""The tables of docs/findings.md. Each test is Wilcoxon's, over the tables' means of five runs.

`python -m tests.docs.findings` draws its figure.
"""

import math

from moebench.report.statistics.significance import LEVEL, holm, signed_rank_test
from tests.docs.reference import REFERENCE, epsilon_name, read, table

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
    return f"`{model}`, {f'`{gate}`, ' * (gate == 'response')}{name}"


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


def _signed(number):
    return f"{number:+.4f}".replace("-", "−")


def _tested(rows):
    """Rows of differences by table, as text. Those that pass Holm's method over all are bold."""
    flat = [each for row in rows for each in row if each is not None]
    adjusted = iter(holm([signed_rank_test(list(each)).p_value for each in flat]))

    def text(differences):
        words = f"{_signed(differences.mean())} ({(differences < 0).sum()})"
        return f"**{words}**" if next(adjusted) < LEVEL else words

    return [["" if each is None else text(each) for each in row] for row in rows]


def _less_no_ldp(title, column, settings=(*RANKED, *PAPER), columns=(*EPSILONS, CHOSEN)):
    means = [_by_epsilon(*setting[1:], column) for setting in settings]
    cells = _tested([[m[c] - m[math.inf] if c in m else None for c in columns] for m in means])
    rows = [
        [_title(*setting), f"{mean[math.inf].mean():.4f}".replace("-", "−"), *row]
        for setting, mean, row in zip(settings, means, cells, strict=True)
    ]
    names = [c if c == CHOSEN else epsilon_name(c) for c in columns]
    return table([title, "No LDP", *names], rows)


def against_no_ldp():
    return _less_no_ldp("Test loss", "test_loss", (*RANKED, *RESPONSE, *PAPER))


def against_response():
    columns, differences = (math.inf, *EPSILONS), []
    for ranked, response in zip(RANKED, RESPONSE, strict=True):
        gains = _by_epsilon(*ranked[1:]) - _by_epsilon(*response[1:])
        differences.append([gains[epsilon] for epsilon in columns])
    rows = [[_title(*s), *row] for s, row in zip(RANKED, _tested(differences), strict=True)]
    return table(["`ranked` minus `response`", *map(epsilon_name, columns)], rows)


def errors():
    return _less_no_ldp("Test error", "test_error")


def squared_losses():
    return _less_no_ldp("Squared loss", "test_squared_loss")


def gaps():
    return _less_no_ldp("Gap", "gap", columns=EPSILONS)


def ranks():
    def name(row):
        gate = ", `response`" * (row["model.gate"] in ("response", "softmax"))
        return f"`{row.model}`" + (
            f"{gate}, {epsilon_name(row.epsilon)}" if row.epsilon > 0 else ""
        )

    def of(folder):
        return {
            name(row): f"{row.mean_rank:.2f}" + " (worse)" * (row.verdict == "worse")
            for _, row in read(f"ldp/{folder}", "ranks.csv").iterrows()
        }

    columns = [of(folder) for folder in TUNED.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return table(["Mean rank", *TUNED], rows)


def beside_plain_remedies():
    settings = [setting for setting in (*RANKED, *RESPONSE, *PAPER) if setting[2] != "tuned"]
    differences = [
        [_by_epsilon(*s[1:])[CHOSEN] - _mean(s[1], rival) for rival in ("tuned", "linear")]
        for s in settings
    ]
    rows = [[_title(*s), *row] for s, row in zip(settings, _tested(differences), strict=True)]
    return table([f"Test loss, {CHOSEN}", "minus `tuned`, No LDP", "minus `linear`"], rows)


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
