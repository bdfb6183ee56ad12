import pytest

from moebench.sweep.arguments import Arguments, swept_values
from moebench.sweep.composition import composed_sweep


def sweep_of(line):
    with composed_sweep(Arguments.parse(line.split())) as sweep:
        return sweep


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
        ("seed", "range(3)", True, ["0", "1", "2"]),
        ("dataset.digits", "[4,9],[3,8]", True, ["[4,9]", "[3,8]"]),
    ],
)
def test_values_of_an_override(key, text, multirun, values):
    assert swept_values(key, text, multirun) == values


def test_only_the_papers_model_takes_its_epochs_from_the_data_and_the_command_line_wins():
    cells = sweep_of("-m dataset=heart,mnist_1v7 model=paper,tuned").cells
    assert [cell.learner.train.epochs for cell in cells] == [1000, 50, 300, 50]
    cells = sweep_of("experiment=table1 dataset=ads train.epochs=7").cells
    assert [(cell.dataset.label, cell.learner.train.epochs) for cell in cells] == [("ads", 7)] * 6


def test_the_slurm_preset_is_loaded_and_can_be_overridden():
    sweep = sweep_of("hydra/launcher=submitit_slurm hydra.launcher.cpus_per_task=3")
    settings = sweep.config.hydra.launcher
    assert (settings.timeout_min, settings.max_num_timeout, settings.cpus_per_task) == (240, 10, 3)
