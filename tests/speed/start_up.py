"""How long a user waits beside training, against a bare `import torch`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import pandas as pd


def python(folder, *words):
    started = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, capture_output=True, cwd=folder)
    return time.perf_counter() - started


def command(line, folder):
    return python(folder, "-m", "moebench", *line.split())


def beside_training(folder):
    """With one worker, the runs' seconds add up to the time spent on training."""
    whole = command("dataset=heart epsilon=2 rerun=true workers=1 out=out", folder)
    return whole - pd.read_csv(f"{folder}/out/runs.csv").seconds.sum()


PRESETS = "dataset=heart,breast_cancer model=paper,tuned epsilon=range(0,25,0.1)"
MEASURES = {
    "moebench dataset=heart, less training": beside_training,
    "the same, from the store": partial(command, "dataset=heart epsilon=2"),
    "a dry run of 1,000 values of ε": partial(command, "-m epsilon=range(0,10,0.01) dry_run=true"),
    "of 2 data sets × 2 models × 250 values": partial(command, f"-m {PRESETS} dry_run=true"),
    "import torch": lambda folder: python(folder, "-c", "import torch"),
}


def main():
    os.environ.pop(
        "PYTHONDONTWRITEBYTECODE", None
    )  # torch comes compiled, as an install of ours does
    with tempfile.TemporaryDirectory() as folder:
        turns = [{name: measure(folder) for name, measure in MEASURES.items()} for _ in range(4)]
    seconds = pd.DataFrame(turns)[1:].median()
    bare = seconds.pop("import torch")
    for name, taken in seconds.items():
        print(f"{name}: {taken:.2f} s, {taken / bare:.2f} × import torch")


if __name__ == "__main__":
    main()
