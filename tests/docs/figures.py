"""The docs' tables of measured figures, made from outputs/reference.

`python -m tests.docs.figures` prints them; `test_figures.py` checks that the docs hold them.
"""

import math
from functools import partial

import numpy as np
import pandas as pd

from moebench.report.statistics.significance import p_text
from moebench.report.text import rounded_up
from tests.docs import certificates, findings, regression, routing
from tests.docs.reference import REFERENCE, by_contender, epsilon_name, read, table

NAMES = {
    "ads": "Ads",
    "breast_cancer": "Breast Cancer",
    "heart": "Heart",
    **{f"mnist_{pair}": f"MNIST {pair}" for pair in ("0v8", "1v7", "5v6", "4v9", "3v8")},
}
PAPERS_SETS = list(NAMES)[:6]
CONFIRMING = ["bank", "mushroom", "pendigits", "phishing", "splice", "vehicle"]
RIVALS = ("`boosting`", "`catboost`")
TUNED = tuple(f"`tuned`, {epsilon_name(epsilon)}" for epsilon in (math.inf, 5, 2, 0.5))
CONTENDERS = (*RIVALS, *TUNED, "`linear`")
PARTS = ["All 17 tables", "11 of development", "6 unseen"]


def by_data_set(runs, column, sets, digits=4):
    means = runs.groupby("dataset")[column].mean()
    return [f"{means[name]:.{digits}f}" if name in means else "" for name in sets]


def bound(values):
    return "vacuous" if (values == 1).all() else rounded_up(values.mean(), 4)


def marked(cell, column):
    return bound(cell[column]) + ("" if cell.bounds_strict.all() else "†")


def papers_best(sets):
    cells = read("table1", "comparison.csv").query("risk == 'test' and dataset != 'heart'")
    best = cells.groupby("dataset").published_mean.min()
    return [f"{best[name]:.4f}" if name in best else "" for name in sets]


def tuned():
    return read("gates").query("model == 'tuned'")


def certified():
    return read("bounds").query("model == 'certified' and not `dataset.deduplicate`")


def headline():
    runs, sets = read("gates"), PAPERS_SETS
    certificates = certified().groupby("dataset")
    rows = [
        ["test loss, the paper's best cell", *papers_best(sets)],
        [
            "test loss, `model=paper`",
            *by_data_set(runs.query("model == 'paper'"), "test_loss", sets),
        ],
        [
            "test loss, `model=tuned`",
            *by_data_set(tuned().query("epsilon == 5"), "test_loss", sets),
        ],
        [
            "certificate, `model=certified`",
            *(
                marked(certificates.get_group(s), "bound_split") if s in certificates.groups else ""
                for s in sets
            ),
        ],
    ]
    return table(["", *map(NAMES.get, sets)], rows)


def models():
    runs, sets = read("gates").replace({"tuned_v1": "unguided"}), [*PAPERS_SETS, "mnist_3v8"]
    rows = [["the paper's best cell", *papers_best(sets)]]
    rows += [["`paper`, ε = 5", *by_data_set(runs.query("model == 'paper'"), "test_loss", sets)]]
    cells = runs.query("model in ('tuned', 'unguided')").groupby(["model", "model.gate", "epsilon"])
    for (model, gate, epsilon), cell in cells:
        named = "" if gate in ("response", "ranked") else f"`{gate}`, "
        name = f"`{model}`, {named}{epsilon_name(epsilon)}"
        rows.append([name, *by_data_set(cell, "test_loss", sets)])
    for name in ("linear", "logistic", "boosting", "mlp"):
        rows.append([f"`{name}`", *by_data_set(runs[runs.model == name], "test_loss", sets)])
    return table(["Test loss", *map(NAMES.get, sets)], rows)


def _beside_boosting(column):
    runs = read("versus_boosting").assign(log_loss=lambda runs: -runs.test_neg_log_loss)
    return by_contender(runs, column)


def _means_of_parts(by_table):
    return [part.mean() for part in (by_table, by_table.drop(CONFIRMING), by_table[CONFIRMING])]


def scores():
    def row(title, column, name, rival=RIVALS[0]):
        means = _beside_boosting(column) + 0.01
        logs = _means_of_parts(np.log(means[name] / means[rival]))
        return [f"{name} over {rival}: {title}", *(f"{math.exp(log):.2f}" for log in logs)]

    names = (*TUNED[:2], "`linear`")
    rows = [row("test loss", "test_loss", name) for name in names]
    rows += [row("test loss", "test_loss", TUNED[0], RIVALS[1])]
    rows += [row("log loss", "log_loss", name) for name in names]
    rows += [row("log loss", "log_loss", TUNED[0], RIVALS[1])]
    return table(["Score", *PARTS], rows)


def price_of_ldp():
    means = _beside_boosting("test_loss")
    rows = [
        [name, *(f"{price:.4f}" for price in _means_of_parts(means[name] - means[TUNED[0]]))]
        for name in (*TUNED[1:], "`linear`")
    ]
    return table(["Mean test loss above No LDP", *PARTS], rows)


def losses_beside_boosting():
    means = _beside_boosting("test_loss")[list(CONTENDERS)]
    means = pd.concat([means.drop(CONFIRMING), means.loc[CONFIRMING]])
    rows = [
        [name + " (unseen)" * (name in CONFIRMING), *(f"{loss:.4f}" for loss in losses)]
        for name, losses in means.iterrows()
    ]
    return table(["Test loss", *CONTENDERS], rows)


def ads_both_ways():
    means = read("repeats").pivot_table("test_loss", "dataset.repeats", "model")
    means = means[["paper", "tuned", "boosting", "forest"]]
    rows = [[f"`{way}`", *(f"{loss:.4f}" for loss in means.loc[way])] for way in means.index[::-1]]
    return table(["Test loss on Ads", *(f"`{model}`" for model in means)], rows)


def images():
    rows = [
        [
            f"`{model}`" + (f", {epsilon_name(epsilon)}" if epsilon < math.inf else ""),
            *by_data_set(runs, "test_loss", ["mnist_10", "fashion_mnist"]),
        ]
        for (model, epsilon), runs in read("images").groupby(["model", "epsilon"], dropna=False)
    ]
    return table(["Test loss", "MNIST", "Fashion-MNIST"], sorted(rows))


def agreement():
    cells = read("table1", "comparison.csv")
    cells = cells.assign(
        mark=["=" if c.agrees else "<>"[c.mean > c.published_mean] for c in cells.itertuples()]
    )
    marks = cells.set_index(["dataset", "epsilon", "risk"]).mark
    epsilons = [math.inf, 0.5, 2, 4, 5, 10]
    words = {"=": "agrees", "<": "lower", ">": "higher"}
    rows = [
        [
            NAMES[s],
            *(" / ".join(words[marks[s, e, r]] for r in ("train", "test")) for e in epsilons),
        ]
        for s in PAPERS_SETS
    ]
    return table(["Train / test", *map(epsilon_name, epsilons)], rows)


def tally():
    agrees = read("table1", "comparison.csv").groupby("risk").agrees.sum()
    return f"{agrees['test']} of the 36 test losses and {agrees['train']} of the 36 train losses"


def _beside_the_paper(cell):
    ours, theirs = (" / ".join(f"{x:.5f}" for x in cell[c]) for c in ("mean", "published_mean"))
    return ours, theirs


def label_leak():
    heart = read("table1", "comparison.csv").query("dataset == 'heart'").groupby("epsilon")
    rows = []
    for epsilon, leak in read("label_leak", "comparison.csv").groupby("epsilon"):
        ours, published = _beside_the_paper(heart.get_group(epsilon))
        rows.append([epsilon_name(epsilon), published, ours, _beside_the_paper(leak)[0]])
    return table(["Train / test loss", "Published", "Heart", "Heart with its label"], rows)


def unused_epsilon():
    rows = []
    for name, runs in read("table1").query("epsilon < inf").groupby("dataset"):
        widest, losses = runs.query("epsilon == 10"), runs.groupby("epsilon").test_loss.mean()
        diagnostics = (
            f"{widest.epsilon_observed.mean():.3f}",
            f"{widest.effective_experts.mean():.2f}",
        )
        rows.append([NAMES[name], *diagnostics, f"{losses.min():.5f} to {losses.max():.5f}"])
    header = ["Observed ε at ε = 10", "Effective experts", "Test loss, ε from 0.5 to 10"]
    return table(["", *header], rows)


def without_ldp():
    runs, cells = read("table1"), read("table1", "comparison.csv").query("epsilon == inf")
    rows = []
    for name in PAPERS_SETS[3:]:
        experts = runs.query("epsilon == inf and dataset == @name").effective_experts.mean()
        ours, published = _beside_the_paper(cells[cells.dataset == name])
        rows.append([NAMES[name], published, ours, f"{experts:.2f}"])
    return table(["No LDP, train / test loss", "Published", "Ours", "Effective experts"], rows)


def _bounds_against(key, runs):
    columns = [
        "bound_catoni",
        "bound_seeger",
        "bound_rademacher",
        "bound_envelope",
        "generic_floor",
    ]
    rows = [
        [f"{value:g}", f"{cell.test_loss.mean():.4f}", *(bound(cell[c]) for c in columns)]
        for value, cell in runs.query("model == 'paper'").astype({key: float}).groupby(key)
    ]
    return table([f"`{key}`", "test loss", *(f"`{c}`" for c in columns)], rows)


def bounds_against_epsilon():
    return _bounds_against("epsilon", read("bounds").query("`model.experts` == '100'"))


def bounds_against_experts():
    return _bounds_against("model.experts", read("bounds").query("epsilon == 0.5"))


def split_bounds():
    pbgnet = {"ads": 0.058, "mnist_1v7": 0.009, "mnist_4v9": 0.028, "mnist_5v6": 0.017}
    rows = [
        [
            NAMES[s],
            marked(c, "bound_split"),
            f"{c.test_loss.mean():.4f}",
            marked(c, "bound_holdout"),
            pbgnet.get(s, ""),
        ]
        for s, c in certified().groupby("dataset")
    ]
    return table(["", "`bound_split`", "test loss", "`bound_holdout`", "PBGNet"], rows)


def _procedures(name, digits):
    rows = []
    for dataset, cells in read("aggregation", name).groupby("dataset", sort=False):
        cells = cells.set_index("procedure")
        rivals = [
            f"{cells.test_loss_mean[p]:.{digits}f} ({p_text(cells.minus_q_p_value[p])})"
            for p in ("best", "stacking", "exponential", "star")
        ]
        q = cells.loc["q"]
        loss, margin = f"{q.test_loss_mean:.{digits}f}", f"{q.expected_margin:.2f}"
        rows.append([NAMES.get(dataset, dataset), f"{q.weighing_rows:,}", loss, *rivals, margin])
    return table(["", "N", "Q", "best", "stacking", "exponential", "star", "expected margin"], rows)


def aggregated_regressors():
    return _procedures("regressors.csv", 5)


def aggregated_mixtures():
    return _procedures("mixtures.csv", 3)


def simulation():
    columns = ["best_mean", "best_p95", "q_mean", "q_p95", "margin_mean", "margin_p95"]
    rows = [
        [f"{cell['rows']:,}", *(f"{cell[c]:.2g}".replace("-", "−") for c in columns)]
        for _, cell in read("aggregation", "simulation.csv").query("sweep == 'rows'").iterrows()
    ]
    header = [f"{who}: {what}" for who in ("best", "Q", "Theorem A") for what in ("mean", "95%")]
    return table(["N", *header], rows)


def main_job():
    """Lines of the terminal's table, as the README shows them."""
    cell = read("table1").query("dataset == 'heart' and epsilon == 2")
    return "\n".join(
        f"{name:<18}{cell[column].mean():.5f}\n{'  ±':<18}{cell[column].std():.5f}"
        for name, column in {"train loss R_S": "train_loss", "test loss R_T": "test_loss"}.items()
    )


def bench(path):
    return path.read_text().strip("\n")


def moe_against_boosting():
    return routing.moe_against_boosting(CONFIRMING)


QUOTED = {
    "docs/performance.md": [partial(bench, path) for path in sorted(REFERENCE.glob("bench/*.txt"))],
    "README.md": [main_job, headline, tally, certificates.headline],
    "docs/reproduction.md": [tally, agreement, label_leak, unused_epsilon, without_ldp],
    "docs/data.md": [ads_both_ways],
    "docs/models.md": [scores, price_of_ldp, losses_beside_boosting, images, models],
    "docs/certificates.md": [
        bounds_against_epsilon,
        bounds_against_experts,
        split_bounds,
        certificates.tightest,
        certificates.validation_against_split,
        certificates.mixture_against_network,
        certificates.at_the_delta_of_pick_to_learn,
    ],
    "docs/findings.md": [
        findings.against_no_ldp,
        findings.against_response,
        findings.errors,
        findings.gaps,
        findings.squared_losses,
        findings.ranks,
        findings.beside_plain_remedies,
    ],
    "docs/results/routing.md": [
        routing.overview,
        routing.pairs,
        routing.by_table,
        moe_against_boosting,
        routing.least_effective_experts,
        routing.recovery,
    ],
    "docs/results/regression.md": [
        regression.over_boosting,
        regression.by_table,
        regression.usual_splits,
    ],
    "docs/aggregation.md": [simulation, aggregated_regressors, aggregated_mixtures],
}

if __name__ == "__main__":
    for page, figures in QUOTED.items():
        print(f"# {page}", *(figure() for figure in figures), "", sep="\n\n")
