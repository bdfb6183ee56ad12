import pytest

from moebench.settings.limits import Limits
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.overrides import Axis
from moebench.sweep.hydra.state import initialised


def sweep_of(line, *words):
    arguments = Arguments.parse([*line.split(), *words])
    with initialised(arguments.folders, arguments.config_name):
        return Sweep.compose(arguments)


@pytest.mark.parametrize(
    ("key", "text", "multirun", "values"),
    [
        ("dataset.path", "a,b.csv", False, ["a,b.csv"]),
        ("dataset.path", "a.csv,'b,c.csv'", True, ["a.csv", "b,c.csv"]),
        ("dataset.positive", "TRUE", False, ["TRUE"]),
        ("dataset.positive", "[>50K, 'a,b'],1e3", True, [[">50K", "a,b"], "1e3"]),
        ("dataset.target", "[mg]", False, ["[mg]"]),
        ("dataset.delimiter", ",", True, [","]),
        ("out", "a,b", True, ["a,b"]),
        ("seed", "range(3)", True, [0, 1, 2]),
        ("epsilon", "range(0.1,0.4,0.1)", True, [0.1, 0.2, 0.3]),
        ("epsilon", "range(0.7,0.9,0.1)", True, [0.7, 0.8]),
        ("epsilon", "sort(range(0,0.9,0.3),reverse=true)", True, [0.6, 0.3, 0]),
        (
            "model",
            "glob(*o*,exclude=[*t])",
            True,
            ["boosting", "conv", "estimator", "logistic", "majority", "moe"],
        ),
        ("dataset.digits", "[4,9],[3,8]", True, [[4, 9], [3, 8]]),
    ],
)
def test_values_of_an_override(key, text, multirun, values):
    with initialised([]):
        found = Axis("", key, text).overrides(multirun, Limits())
    assert [override.value for override in found] == values


def test_only_the_papers_model_takes_its_epochs_from_the_data_and_the_command_line_wins():
    cells = sweep_of("-m dataset=heart,mnist_1v7 model=paper,tuned").cells
    assert [cell.learner.train.epochs for cell in cells] == [1000, "auto", 300, "auto"]
    cells = sweep_of("experiment=table1 dataset=ads train.epochs=7").cells
    assert [(cell.dataset.label, cell.learner.train.epochs) for cell in cells] == [("ads", 7)] * 6


def test_the_slurm_preset_is_loaded_and_can_be_overridden():
    sweep = sweep_of("hydra/launcher=submitit_slurm hydra.launcher.cpus_per_task=3")
    settings = sweep.config.hydra.launcher
    assert (settings.timeout_min, settings.max_num_timeout, settings.cpus_per_task) == (240, 10, 3)
