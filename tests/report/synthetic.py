"""Made-up results, shaped like those of the real experiments."""

import csv
import hashlib
import json
import math
import random

from moebench.bounds import binomial_bound
from moebench.report.analysis import analyses_of
from moebench.results.folder import Entry, Results, record_path
from moebench.results.record import Record

EPSILONS = ["inf", 0.5, 2.0, 4.0, 5.0, 10.0]
DATASETS = ["ads", "breast_cancer", "heart", "mnist_0v8", "mnist_1v7", "mnist_5v6"]
HOSTILE_NAMES = [
    "=cmd|' /C calc'!A0",
    r"\input{nowhere} 100% #1 a_b & $x^2$ ~",
    '<script>alert("x")</script>',
    "[bold red]x[/] \x1b[31m",
    "*données çà ß Ångström ą",
    "数据 данные 🙂",
    "two\nlines\rhere",
]
REASON = "A scaler saw the rows."
PROVENANCE = {
    "moebench": "1.0.0",
    "commit": "0123456789abcdef",
    "python": "3.11.7",
    "packages": {"torch": "2.13.0", "numpy": "2.4.6"},
    "platform": "Linux-x86_64",
    "cpu": "Example CPU",
    "cores": 2,
    "gpu": None,
    "finished": "2026-01-01T00:00:00+00:00",
}


def settings(dataset="heart", model="paper", epsilon=2.0, **others):
    """A cell's settings; write a dotted key with two underscores."""
    values = {"dataset": dataset, "model": model, "test_size": 0.25, "bounds.delta": 0.05}
    if epsilon is not None:
        values |= {"epsilon": epsilon, "model.experts": 100, "model.gate": "frobenius"}
        values["train.epochs"] = 300 if dataset.startswith("mnist") else 1000
    return values | {key.replace("__", "."): value for key, value in others.items()}


def routed(gate, epsilon=None, dataset="heart", **others):
    """The settings of `model=moe` under a gate."""
    own = {"model__gate": gate, "model__mixing": "average", "train__balance": 0.0, "val_size": 0.2}
    own |= {"model__gate__k": 2, "model__gate__noise": 0.0} if gate == "top_k" else {}
    cell = settings(dataset, "moe", epsilon or 2.0, **own | others)
    return {key: value for key, value in cell.items() if epsilon or key != "epsilon"}


def add_cell(results, cell, losses, *, data_id=None, first_seed=0, numerics="n1", **metrics):
    """Add a run for each test loss; a text in place of a loss is the reason of a failure."""
    data_id = _digest(cell["dataset"]) if data_id is None else data_id
    hashed = {k: v for k, v in cell.items() if k != "dataset" and not k.endswith("path")}
    for seed, loss in enumerate(losses, first_seed):
        run_id = _digest([data_id, hashed, seed]) if data_id else ""
        failure = loss if isinstance(loss, str) else ""
        results.entries.append(Entry(run_id, data_id, seed, cell, failure))
        if not failure:
            values = {"n_train": 225, "n_test": 75, "train_loss": loss / 2, "test_loss": loss}
            if cell.get("val_size"):
                values |= validation(round(loss * 100))
            values |= {"train_error": loss / 4, "test_error": loss * 0.9, "seconds": 0.5}
            is_rival = cell["model"] in ("logistic", "boosting", "mlp")
            engine = "scikit-learn" if is_rival else "compiled"
            details = {"not_strict_because": "" if metrics.get("bounds_strict", True) else REASON}
            if "model.gate" in cell:
                details["gate"] = "softmax" if cell.get("epsilon") == "inf" else cell["model.gate"]
            results.records[run_id] = Record(
                run_id, engine, numerics, values | metrics, details, dict(PROVENANCE)
            )
    return results


def validation(errors, rows=100):
    bound = binomial_bound(errors, rows=rows, delta=0.05)
    counts = {"n_val": rows, "val_errors": errors, "val_loss": errors / rows}
    return counts | {"bound_validation": bound, "rows_independent": True}


def results_of(*cells):
    """Results from (settings, losses) pairs."""
    results = Results([], commands=["moebench example"])
    for cell, losses in cells:
        add_cell(results, cell, losses)
    return results


def plausible(cells, runs=10):
    """Results with every metric and detail that each cell's model would have."""
    results = Results([], commands=["moebench example"])
    for cell in cells:
        level = random.Random(cell["dataset"]).uniform(0.01, 0.15)
        noise = random.Random(_digest(cell))
        level *= noise.uniform(1, 1.05) + 0.4 * (cell.get("epsilon") == 0.5)
        splits = [random.Random(f"{cell['dataset']}{k}").uniform(0.8, 1.2) for k in range(runs)]
        add_cell(results, cell, [level * split * noise.uniform(0.95, 1.05) for split in splits])
        for entry in results.entries[-runs:]:
            _fill(results.records[entry.run_id], cell, noise)
    return results


def _fill(record, cell, noise):
    metrics, loss = record.metrics, record.metrics["test_loss"]
    metrics |= {"bound_holdout": loss * 1.5, "bounds_strict": cell["dataset"].startswith("mnist")}
    record.details["not_strict_because"] = "" if metrics["bounds_strict"] else REASON
    if cell["model"] == "aggregate":
        share = noise.random()
        record.details["member_weights"] = {"0.5": 0.0, "2": share, "inf": 1 - share}
        metrics |= {"train_squared_loss": loss, "test_squared_loss": 2 * loss}
    if "epsilon" not in cell:
        return
    epsilon, experts = float(cell["epsilon"]), cell["model.experts"]
    metrics |= {"epsilon_observed": min(epsilon, 900) * noise.uniform(0.01, 0.02)}
    metrics["effective_experts"] = min(experts, noise.uniform(1, 1.5))
    metrics["generic_floor"] = min(1.0, loss + 0.01 * experts)
    if cell["model"] == "certified":
        metrics |= {"bound_split": 1.8 * loss, "bounds_strict": True}
        record.details["not_strict_because"] = ""
    elif epsilon < math.inf:
        base = 2 * loss + 0.01 * math.log(experts)
        metrics |= {"epsilon_certified": epsilon / 3, "bound_envelope": base + 0.01 * epsilon}
        for name, factor in (("catoni", 1.1), ("seeger", 1.0), ("rademacher", 1.6)):
            metrics[f"bound_{name}"] = min(1.0, factor * base * math.exp(min(epsilon, 10)))
    epochs = [1, 3, 10, 30, 100, 300]
    record.details["curve"] = {
        "epoch": epochs,
        "train_loss": [loss / 2 + 0.3 / epoch for epoch in epochs],
        "test_loss": [loss + 0.3 / epoch for epoch in epochs],
    }
    decay = noise.uniform(1.5, 3)
    weights = [rank**-decay for rank in range(1, experts + 1)]
    record.details["expert_weights"] = [weight / sum(weights) for weight in weights]
    heaviest = record.details["expert_weights"][:8]
    record.details["routing"] = {
        "shares": [heaviest, [*heaviest[1::-1], *heaviest[2:]]],
        "loss_routed": [loss * noise.uniform(0.8, 1.2) for _ in heaviest],
        "loss_elsewhere": [noise.uniform(0.2, 0.5) for _ in heaviest],
    }


def table1(runs=10):
    return plausible(
        [settings(name, epsilon=e, protocol="paper") for name in DATASETS for e in EPSILONS], runs
    )


def bounds_experiment(datasets=("breast_cancer", "mnist_1v7")):
    cells = []
    for name in datasets:
        cells += [settings(name, epsilon=e) for e in EPSILONS]
        cells += [settings(name, model__experts=n) for n in (1, 10, 1000)]
        cells.append(settings(name, "certified", "inf", model__experts=8))
    return plausible(cells, runs=3)


def gates_experiment(datasets=("heart", "ads"), runs=4):
    cells = []
    for name in datasets:
        for model, experts in (("paper", 100), ("tuned", 4)):
            cells += [
                settings(name, model, e, model__gate=gate, model__experts=experts)
                for gate in ("frobenius", "box", "response")
                for e in ("inf", 0.5, 2.0, 5.0)
            ]
        models = ("aggregate", "linear", "logistic", "boosting", "mlp")
        cells += [settings(name, model, None) for model in models]
    return plausible(cells, runs)


def suite(tables=17, runs=5):
    """Mixtures and rivals on many tables. `majority` is far the worst, and `mlp` fails on one."""
    cells = []
    for name in (f"table_{number:02}" for number in range(tables)):
        mixture = {"model__experts": 4, "val_size": 0.2}
        cells += [settings(name, "tuned", e, **mixture) for e in ("inf", 0.5, 2.0)]
        rivals = ("logistic", "boosting", "mlp", "forest", "majority")
        cells += [settings(name, model, None, val_size=0.2) for model in rivals]
    results = plausible(cells, runs)
    for entry in results.entries:
        record, model = results.records[entry.run_id], entry.settings["model"]
        record.details["majority_error"] = 0.4
        if model == "majority" or (model, entry.settings["dataset"]) == ("mlp", "table_00"):
            record.metrics.update(test_loss=0.4, test_error=0.4)
    return results


def hostile():
    cells = [settings(name, epsilon=e) for name in HOSTILE_NAMES for e in ("inf", 2.0)]
    cells += [settings("file", dataset__target=name) for name in HOSTILE_NAMES[:3]]
    results = plausible(cells, runs=2)
    add_cell(results, settings("heart_label_leak"), [0.1, HOSTILE_NAMES[2], HOSTILE_NAMES[0]])
    results.warnings[HOSTILE_NAMES[2]] = [HOSTILE_NAMES[2]]
    results.commands.append(HOSTILE_NAMES[2])
    return results


def analysis_of(results):
    [analysis] = analyses_of(results)
    return analysis


def save(results, folder):
    results.write_plan(folder)
    for run_id, record in results.records.items():
        record.write(record_path(folder, run_id))
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
