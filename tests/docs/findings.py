"""The tables of docs/findings.md. Each test is Wilcoxon's, over the tables' means of five runs."""

import math

from moebench.report.statistics.significance import LEVEL, holm, signed_rank_test
from tests.docs.reference import epsilon_name, read, table

EPSILONS = (0.5, 2, 5)
CHOSEN = "ε by validation"
TUNED = {
    "all rows": "all_rows",
    "200 rows": "few_rows",
    "500 rows, wrong labels": "wrong_labels",
}
OVERFITTING = {"500 rows": "overfit", "500 rows, wrong labels": "overfit_wrong_labels"}
SETTINGS = [
    *((name, folder, "tuned") for name, folder in TUNED.items()),
    *((*each, model) for model in ("large_gate", "paper") for each in OVERFITTING.items()),
]


def _runs(folder, model):
    runs = read(f"ldp/{folder}").query("model == @model")
    return runs.assign(gap=runs.test_loss - runs.train_loss)


def _by_epsilon(folder, model, column="test_loss"):
    """Each table's mean at each ε, and at the ε that each seed's validation rows choose."""
    runs = _runs(folder, model)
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


def _less_no_ldp(title, column, columns=(*EPSILONS, CHOSEN)):
    means = [_by_epsilon(folder, model, column) for _, folder, model in SETTINGS]
    cells = _tested([[m[c] - m[math.inf] if c in m else None for c in columns] for m in means])
    rows = [
        [f"`{model}`, {name}", f"{mean[math.inf].mean():.4f}".replace("-", "−"), *row]
        for (name, _, model), mean, row in zip(SETTINGS, means, cells, strict=True)
    ]
    names = [c if c == CHOSEN else epsilon_name(c) for c in columns]
    return table([title, "No LDP", *names], rows)


def against_no_ldp():
    return _less_no_ldp("Test loss", "test_loss")


def errors():
    return _less_no_ldp("Test error", "test_error")


def squared_losses():
    return _less_no_ldp("Squared loss", "test_squared_loss")


def gaps():
    return _less_no_ldp("Gap", "gap", columns=EPSILONS)


def ranks():
    def of(folder):
        return {
            f"`{row.model}`" + (f", {epsilon_name(row.epsilon)}" if row.epsilon > 0 else ""): (
                f"{row.mean_rank:.2f}" + " (worse)" * (row.verdict == "worse")
            )
            for row in read(f"ldp/{folder}", "ranks.csv").itertuples()
        }

    columns = [of(folder) for folder in TUNED.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return table(["Mean rank", *TUNED], rows)


def beside_plain_remedies():
    settings = [setting for setting in SETTINGS if setting[2] != "tuned"]
    differences = [
        [
            _by_epsilon(folder, model)[CHOSEN]
            - _runs(folder, rival).groupby("dataset").test_loss.mean()
            for rival in ("tuned", "linear")
        ]
        for _, folder, model in settings
    ]
    rows = [
        [f"`{model}`, {name}", *row]
        for (name, _, model), row in zip(settings, _tested(differences), strict=True)
    ]
    return table([f"Test loss, {CHOSEN}", "minus `tuned`, No LDP", "minus `linear`"], rows)
