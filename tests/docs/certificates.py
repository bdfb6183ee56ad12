"""The figures of docs/results/certificates.md."""

import pandas as pd

from moebench.bounds import binomial_bound
from moebench.report.text import rounded_up
from tests.docs.reference import data_name, read, table

TEN_CLASSES = {
    "MNIST": "dataset == 'mnist_10' and not `train.shift` > 0",
    "MNIST, shifts": "dataset == 'mnist_10' and `train.shift` > 0",
    "Fashion-MNIST": "dataset == 'fashion_mnist'",
}
PAIRS = {
    data_name(f"mnist_{pair}"): f"dataset == 'mnist_{pair}'"
    for pair in ("0v8", "1v7", "4v9", "5v6")
}
ROWS = TEN_CLASSES | PAIRS
BOUND_OF = {
    "conv": "bound_validation",
    "conv_split": "bound_split",
    "network_alone": "bound_validation",
    "svm": "bound_validation",
    "linear": "bound_validation",
}

PAPERS_BOUNDS = [
    "bound_catoni",
    "bound_seeger",
    "bound_rademacher",
    "bound_envelope",
    "generic_floor",
]
# Letarte et al., arXiv:1905.10259, with a learned prior; from Guedj's 2020 slides and thesis.
PBGNET = {"ads": 0.058, "mnist_1v7": 0.009, "mnist_4v9": 0.028, "mnist_5v6": 0.017}


def _shown(cell, column):
    """As moebench's own tables show a bound."""
    if (cell[column] == 1).all():
        return "vacuous"
    is_strict = (
        cell.rows_independent
        if column in ("bound_validation", "bound_holdout")
        else cell.bounds_strict
    )
    return rounded_up(cell[column].mean(), 4) + ("" if is_strict.all() else "†")


def papers_bounds():
    runs = read("bounds").query("model == 'paper'").astype({"model.experts": int})
    cells, rows = runs.groupby(["model.experts", "epsilon"]), []
    for experts, epsilon in (
        (100, 0),
        (100, 0.5),
        (100, 1),
        (100, 2),
        (100, 4),
        (1, 0.5),
        (300, 0.5),
    ):
        cell = cells.get_group((experts, epsilon))
        bounds = [_shown(cell, column) for column in PAPERS_BOUNDS]
        rows.append([experts, epsilon, f"{cell.test_loss.mean():.4f}", *bounds])
    return table(["Experts", "ε", "Test loss", *(f"`{c}`" for c in PAPERS_BOUNDS)], rows)


def split_bounds():
    rows = [
        [
            *(data_name(name), f"{cell.test_loss.mean():.4f}"),
            *(_shown(cell, "bound_split"), _shown(cell, "bound_holdout"), PBGNET.get(name, "")),
        ]
        for name, cell in read("bounds").query("model == 'certified'").groupby("dataset")
    ]
    return table(["", "Test loss", "`bound_split`", "`bound_holdout`", "PBGNet"], rows)


def _runs(row, model):
    return read("certificates").query(ROWS[row]).query("model == @model").set_index("seed")


def _by_seed(row, model, column=None):
    return _runs(row, model)[column or BOUND_OF[model]]


def _mean_bound(row, model):
    runs = _runs(row, model)
    return _shown(runs, BOUND_OF[model]) if len(runs) else ""


def tightest():
    rows = [
        [
            row,
            f"{_by_seed(row, 'conv', 'test_loss').mean():.4f}",
            *(_mean_bound(row, model) for model in BOUND_OF),
        ]
        for row in ROWS
    ]
    return table(["", "Test loss of `conv`", *(f"`{model}`" for model in BOUND_OF)], rows)


def at_the_delta_of_pick_to_learn():
    errors, rows = (_by_seed("MNIST", "conv", column) for column in ("val_errors", "n_val"))
    bounds = [
        binomial_bound(int(k), rows=int(m), delta=0.01) for k, m in zip(errors, rows, strict=True)
    ]
    return rounded_up(sum(bounds) / len(bounds), 4)


def _less(model, rival):
    """The model's bound less the rival's, for each run of every row."""
    return pd.concat([_by_seed(row, model) - _by_seed(row, rival) for row in ROWS])


def validation_against_split():
    differences = _less("conv", "conv_split")
    return f"{(differences < 0).sum()} of {len(differences)} runs"


def mixture_against_network():
    differences = _less("conv", "network_alone")
    return f"lower in {(differences < 0).sum()} runs and higher in {(differences > 0).sum()}"


def losses_above_their_bound():
    above = pd.concat(
        _by_seed(row, model, "test_loss") > _by_seed(row, model)
        for row in ROWS
        for model in BOUND_OF
    )
    return f"{above.sum()} of these {len(above)} runs"
