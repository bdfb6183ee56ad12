"""A rough model of training time on one CPU core, for estimates and the progress bar."""

from moebench.data.dataset import Dataset
from moebench.learners.pilot import pilot_rows
from moebench.learners.settings import Method

# Microseconds, fitted to `make bench` on an AMD EPYC (Zen 3).
_PER_EXAMPLE = 0.6
_PER_INPUT_WEIGHT = 1.55e-4
_PER_UPPER_WEIGHT = 1.0e-4
_PER_ADAM_WEIGHT = 7e-4
_PER_TORCH_STEP = 300  # a run's share of a stacked step


def training_seconds(method: Method, data: Dataset, rows: int, engine: str) -> float:
    model, recipe = method.model, method.train
    nonzeros_per_row = data.nonzeros_per_row
    if model.kind == "boosting":  # works on dense rows
        return data.features.shape[1] * (0.005 + rows * 1e-6)
    if not method.trains_mixtures:
        return 0.3 + rows * (nonzeros_per_row + 100) * 2e-6
    inputs = nonzeros_per_row * (model.hidden + model.experts)
    upper = model.hidden * (model.hidden + model.experts)
    each = _PER_EXAMPLE + inputs * _PER_INPUT_WEIGHT + upper * _PER_UPPER_WEIGHT
    if not recipe.is_plain_sgd:
        each += (inputs * min(recipe.batch_size, 8) + upper) * _PER_ADAM_WEIGHT / recipe.batch_size
    if engine == "torch":
        each = 5 * each + _PER_TORCH_STEP / recipe.batch_size
    examples = len(method.epsilons) * rows + (pilot_rows(rows) if recipe.dropout == "auto" else 0)
    return recipe.epochs * examples * each * 1e-6
