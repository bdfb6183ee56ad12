"""`moebench --help`, which loads neither NumPy nor Hydra."""

import textwrap
from importlib.resources import files

_USAGE = """\
moebench trains mixtures of experts whose gate is epsilon-locally differentially private
(LDP), beside the usual routers and plain rivals. It reports their losses and risk
certificates as CSV and LaTeX.

Try:
  moebench dataset=heart epsilon=2                    the paper's model, ten runs
  moebench -m dataset=moons model=paper,tuned,moe     a sweep, with a report and figures
  moebench -m model=tuned epsilon=0.5,2,5,inf         what LDP costs
  moebench experiment=table1                          the paper's Table 1
  moebench dataset=file dataset.path=a.csv dataset.target=label model=moe
                                                      your table, of classes or numbers
Other commands, each with its own --help:
  moebench predict OUT FILE --out ANSWERS             answer each row of a file
  moebench report DIR... [--out DIR]                  merge and draw results
  moebench aggregate FILE --target COLUMN             combine models' predictions
  moebench fetch DATASET...                           download data ahead of time

The main keys, written KEY=VALUE; the default comes first:
{keys}

Options:
  -m, --multirun    sweep over values separated by commas
  --settings        print every setting of this command, and stop
  --config-dir DIR  also look in DIR for your modules and presets
  --hydra-help      Hydra's own flags, such as --cfg and shell completion
  --version

Finished runs are stored, so a command resumes. In moebench's repository, start with
docs/tutorial.md; docs/reference.md lists every key and column.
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
        "epsilon": "2; any number from 0; inf for no LDP",
        "model.gate": "the model's own; frobenius, box, response or ranked, which are private; "
        "softmax, top_k or switch, which are not; or yours, as mylab.MyGate",
        "model.experts": "the model's own: 100 for paper, and 16 for moe",
        "runs": "10, each on a new random split",
        "test_size": "0.25; 0 fits once on all rows, and saves the model for predict",
        "val_size": "0; a share of rows that certifies any model, and lets select=[KEY] choose "
        "among swept values",
        "metrics": "none; further columns, such as [roc_auc,f1] or [r2]",
        "device": "auto, cpu, cuda",
        "out": "a new folder under outputs/",
        "dry_run": "false; true lists the runs and estimates their time",
    }
    lines = [
        textwrap.fill(text, 88, initial_indent=f"  {key:<15}", subsequent_indent=" " * 17)
        for key, text in keys.items()
    ]
    print(_USAGE.format(keys="\n".join(lines)), end="")
    return 0
