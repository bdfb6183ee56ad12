"""`moebench --help`, which loads neither NumPy nor Hydra."""

import textwrap
from importlib.resources import files

_USAGE = """\
moebench trains mixtures of linear experts whose gate is epsilon-locally differentially
private (LDP), for classes or a regression, and reports their losses and risk bounds
as CSV and LaTeX.

Usage:
  moebench dataset=heart epsilon=2                    ten runs, one cell
  moebench -m dataset=heart,ads epsilon=inf,0.5,2     a sweep, one table
  moebench experiment=table1                          the paper's Table 1
  moebench dataset=file dataset.path=a.csv dataset.target=label model=tuned
  moebench dataset=diabetes_progression model=moe     a regression; or model=tuned
  moebench model=tuned test_size=0 out=final          fit on all rows, and save
  moebench predict final new.csv --out answers.csv    its answer for each row
  moebench report DIR... [--out DIR]                  merge and draw results
  moebench aggregate FILE --target COLUMN [--out DIR] Q-aggregate predictions
  moebench fetch DATASET...                           fill the cache

Keys, written KEY=VALUE (the default comes first):
{keys}

Options:
  -m, --multirun      sweep over values separated by commas
  --cfg job           print the config and stop; also hydra or all, --resolve, --package
  --settings          print each cell's checked settings, and stop
  --config-dir DIR    also look in DIR for modules, and in its dataset/, model/, experiment/
  --config-path DIR   take the primary config from DIR; OUT/.hydra repeats a run
  --hydra-help        Hydra's other flags, shell completion among them
  --version, --help   each command has a --help too

docs/configuration.md lists every key. Finished runs are stored, so a command resumes.
"""


def choices(group: str) -> list[str]:
    names = (file.name for file in files("moebench.conf").joinpath(group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def main(argv: list[str]) -> int:
    def listing(group: str, default: str) -> str:
        return ", ".join([default, *(name for name in choices(group) if name != default)])

    keys = {
        "dataset": listing("dataset", "heart"),
        "model": listing("model", "paper"),
        "experiment": listing("experiment", "null"),
        "dataset.problem": "auto, classification, regression; a regression's certificates are for "
        "the target within dataset.range=[LOW,HIGH]",
        "epsilon": "2; any number from 0 up; inf for no LDP",
        "model.gate": "frobenius, box, response, ranked; softmax, top_k and switch, which have no "
        "epsilon; or your own, as mylab.MyGate",
        "model.mixing": "draw one expert, or average them",
        "train.objective": "loss, likelihood, guided, or your own, such as mylab.focal",
        "train.penalty": "null, or your own function, which is added to the objective; the usual "
        "ones have weights: train.balance, train.entropy, train.z_loss",
        "model.network": "mlp, tabular, conv (for images, with dataset.image=[28,28]), or your own",
        "model.expert": "linear, logistic, mlp, constant, or your own; so too dataset.loader",
        "model.estimator": "with model=estimator, any classifier or regressor, such as "
        "sklearn.svm.SVC; a rival's parameters are written model.estimator.NAME; "
        "model.scale_target=true standardises a regressor's target",
        "metrics": "further columns, such as [roc_auc,f1,mylab.my_bound] or [r2]",
        "model.*": "experts (100), hidden (64), intercept (false)",
        "train.*": "epochs, lr, batch_size, optimizer and more; set by the model",
        "by_task(A,B)": "for model.*, train.* and metrics: A for classes, B for a regression",
        "runs, seed": "10, 0; run k has the seed `seed + k`",
        "test_size": "0.25; 0 fits once on all rows, and saves the model; with test_seed=N all "
        "runs share their test rows",
        "val_size": "0: the share of the training rows that nothing is fitted on",
        "select": "swept keys to choose by val_loss for each seed, such as [train.lr,epsilon]",
        "folds, stratify": "null, false: k-fold cross-validation; class shares kept in each part",
        "train_size": "null; or keep only so many of the training rows",
        "label_noise": "0: the chance that a training row gets the label of another class",
        "device": "auto, cpu, cuda",
        "engine": "auto, numba, triton, torch, eager, compiled",
        "workers": "all the cores that the process may use",
        "out, store": "a new folder under outputs/, and outputs/store",
        "data_dir": "$MOEBENCH_DATA_DIR: the publishers' files for Ads, MNIST and Fashion-MNIST",
        "switches": "rerun, dry_run, save_models and save_predictions: false, true",
        "limits.*": "cells, runs, classes, epochs, experts, hidden, weights: raise one at need",
        "table.*": "rows (dataset), columns (epsilon), digits (5), style (paper, compact), "
        "metric (loss; gap; any of metrics), better (auto, lower, higher)",
    }
    lines = [
        textwrap.fill(text, 88, initial_indent=f"  {key:<17}", subsequent_indent=" " * 19)
        for key, text in keys.items()
    ]
    print(_USAGE.format(keys="\n".join(lines)), end="")
    return 0
