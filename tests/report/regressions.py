"""Made-up results of regressions, in any units."""

import math
import random

from moebench.bounds._rmse import rmse_bound
from moebench.results.folder import Results
from tests.report.synthetic import add_cell, settings

LEVELS = [0.1, 0.5, 0.9]


def regression(dataset="houses", model="tuned", epsilon=2.0, **others):
    return settings(dataset, model, epsilon, dataset__problem="regression", **others)


def add_regression(results, cell, rmses, unit=1.0, **metrics):
    """A run for each RMSE. Targets lie from −100 to 300, and their mean errs by 80; all in `unit`.

    With an ε the model draws its answer, and `moe` has a density.
    """
    add_cell(results, cell | {"val_size": 0}, [rmse * unit for rmse in rmses])
    for index, rmse in zip(range(-len(rmses), 0), rmses, strict=True):
        entry = results.entries[index]
        entry.settings.update(val_size=cell.get("val_size"))
        record = results.records[entry.run_id]
        figures = {"test_error": rmse * (0.9 if "epsilon" in cell else 1), "range_low": -100}
        figures |= {"test_clipped_loss": 0.95 * rmse, "bound_holdout": 2 * rmse, "range_high": 300}
        record.metrics.update({name: value * unit for name, value in figures.items()})
        record.details.update(_details(cell, rmse, unit, entry.seed))
        if cell.get("val_size"):
            moments = {"risk": (rmse / 400) ** 2, "variance": 1e-3, "width": 400 * unit, "rows": 90}
            record.details["validation"] = moments
            bound = rmse_bound(**moments, delta=0.05)
            record.metrics.update(n_val=90, val_loss=rmse * unit, bound_validation=bound)
        if cell["model"] == "moe":
            record.metrics.update(test_nll=math.log(4 * rmse * unit), test_coverage=0.88)
            coverage = [level ** (1 + entry.seed / 10) for level in LEVELS]
            record.details["calibration"] = {"level": LEVELS, "coverage": coverage}
        record.metrics.update({"rows_independent": True} | metrics)
    return results


def regressions(*cells):
    """Results from (settings, RMSEs) or (settings, RMSEs, unit)."""
    results = Results([], commands=["moebench example"])
    for each in cells:
        add_regression(results, *each)
    return results


def _details(cell, rmse, unit, seed):
    noise, x = random.Random(seed), [step / 20 for step in range(21)]
    true = [unit * (300 - 700 * abs(each - 0.5) + noise.gauss(0, 10)) for each in x]
    mean = [each + unit * noise.gauss(0, rmse) for each in true]
    details = {
        "target": "price",
        "majority_error": 80 * unit,
        "predicted": {"true": true, "mean": mean},
        "lines": {"feature": "age", "data": {"x": x, "y": true}, "x": x, "mean": mean},
    }
    if "model.gate" in cell:
        left = [1 / (1 + math.exp(20 * (each - 0.5))) for each in x]
        details["lines"] |= {
            "experts": [
                [unit * (300 + slope * (each - 0.5)) for each in x] for slope in (700, -700)
            ],
            "weights": [left, [1 - each for each in left]],
        }
        details["routing"] = {
            "shares": [[0.9, 0.1], [0.6, 0.4], [0.5, 0.5], [0.2, 0.8]],
            "loss_routed": [unit * rmse] * 2,
            "loss_elsewhere": [unit * 3 * rmse] * 2,
        }
        losses = [unit * rmse * factor for factor in (3, 1.5, 1)]
        details["curve"] = {"epoch": [1, 3, 10], "train_loss": losses, "test_loss": losses}
    return details
