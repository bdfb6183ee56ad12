"""`moebench predict` on a million rows of 50 columns, beside the time of reading them.

Each command is a process of its own. An argument gives another number of rows.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

COLUMNS, FITTED_ROWS, BLOCK = 50, 2000, 20_000
MODELS = ("linear", "tuned", "moe")
READERS = {
    "moebench's reader": "from moebench.data.readers.reading import read_table as read",
    "pandas.read_csv": "from pandas import read_csv as read",
}


def table(rows, seed):
    """With every digit, as pandas writes numbers: 1 GB for a million rows."""
    X = np.random.default_rng(seed).normal(size=(rows, COLUMNS))
    return pd.DataFrame(X, columns=[f"x{at}" for at in range(COLUMNS)])


def measured(folder, *words):
    """Seconds on the clock, seconds of all cores, and the peak of memory in GB."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen([sys.executable, *words], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        log.seek(0)
        assert status == 0, log.read().decode()
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak


def write_files(folder, rows):
    known = table(FITTED_ROWS, 0)
    y = known["x0"] * known["x1"] + known["x2"]
    known.assign(y=y > 0).to_csv(folder / "classes.csv", index=False)
    known.assign(y=y).to_csv(folder / "regression.csv", index=False)
    with csv.CSVWriter(folder / "new.csv", pa.table(known).schema) as writer:
        for start in range(0, rows, BLOCK):
            writer.write(pa.table(table(min(BLOCK, rows - start), start + 1)))


def main(folder, rows):
    write_files(folder, rows)
    print(f"{rows:,} rows of {COLUMNS} columns, {(folder / 'new.csv').stat().st_size / 1e6:.0f} MB")
    print(f"{'':20}  seconds  CPU seconds     GB  over reading: clock  CPU")
    read = {n: measured(folder, "-c", f"{line}; read('new.csv')") for n, line in READERS.items()}

    def show(name, clock, cpu, peak):
        reading = read["moebench's reader"]
        ratios = f"{clock / reading[0]:20.1f} {cpu / reading[1]:4.1f}"
        print(f"{name:20} {clock:8.1f} {cpu:12.1f} {peak:6.2f} {ratios}", flush=True)

    for name, figures in read.items():
        show(name, *figures)
    for task, model in itertools.product(("classes", "regression"), MODELS):
        fit = f"dataset=file dataset.path={task}.csv test_size=0 train.epochs=10 model={model}"
        measured(folder, "-m", "moebench", *fit.split(), f"out={task}_{model}")
        command = f"-m moebench predict {task}_{model} new.csv --out answers.csv"
        show(f"{model}, {task}", *measured(folder, *command.split()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
