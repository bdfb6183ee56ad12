"""`moebench fetch DATASET...`: fill the cache, for compute nodes without a network."""

from moebench.core import messages
from moebench.core.parser import Parser
from moebench.data.load import load_dataset
from moebench.settings.data import DataUnavailableError
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.hydra.grid import Sweep
from moebench.sweep.hydra.state import initialised


def main(argv: list[str]) -> int:
    parser = Parser(prog="moebench fetch", description="Fill the cache of data sets.")
    parser.add_argument(
        "words",
        nargs="+",
        metavar="DATASET",
        help="a data set's name, or a setting such as dataset.id=31, data_dir=DIR, experiment=cc18",
    )
    words = parser.parse_args(argv).words
    settings = [word for word in words if "=" in word]
    if names := [word for word in words if "=" not in word]:
        settings.append(f"dataset={','.join(names)}")
    status = 0
    with initialised([]):
        sweep = Sweep.compose(Arguments.parse(["-m", *settings]))
        for dataset in dict.fromkeys(cell.dataset for cell in sweep.cells):
            try:
                with messages.doing(f"Fetching {dataset.label}"):
                    data = load_dataset(dataset, sweep.execution.data_dir)
                messages.warn_by_data_set({dataset.label: data.warnings})
                messages.tell(f"{dataset.label}: {len(data.labels):,} rows, ready.")
            except DataUnavailableError as error:
                messages.error(str(error))
                status = 1
    return status
