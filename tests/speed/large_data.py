"""Time and peak memory on large files, at a tenth of their size and at full size.

    python -m tests.speed.large_data [--load-only] [--scale FRACTION]

Each figure comes from a process of its own. Linear cost shows as ratios of at most ten.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

DENSE_ROWS, DENSE_COLUMNS = 1_000_000, 50
SPARSE_SIDE, SPARSE_ROW_NONZEROS = 100_000, 100
BLOCK_ROWS = 20_000  # keeps this process small: a child's peak memory starts from its parent's

LOAD = """
import os, sys
from moebench.data.load import load_dataset
from moebench.settings.data import DataSettings
from moebench.data.splits import Splitting
test = "test.csv" if os.path.exists("test.csv") else None
data = load_dataset(DataSettings(path=sys.argv[1], test_path=test))
data.fingerprint
rows = data.rows(Splitting().split(data, 0).train)
data.preprocessor().fit(rows).transform(rows)
"""


def write_dense(path, size):
    rng = np.random.default_rng(0)
    n_rows, weights = round(DENSE_ROWS * size), rng.normal(size=DENSE_COLUMNS)
    names = [*(f"x{at}" for at in range(DENSE_COLUMNS)), "label"]
    with path.open("wb") as file:
        for start in range(0, n_rows, BLOCK_ROWS):
            X = rng.normal(size=(DENSE_COLUMNS, min(BLOCK_ROWS, n_rows - start))).round(4)
            labels = (weights @ X + rng.normal(size=X.shape[1]) > 0).astype(int)
            options = csv.WriteOptions(include_header=start == 0)
            csv.write_csv(pa.table([*X, labels], names=names), file, options)
    return n_rows, DENSE_COLUMNS, n_rows * DENSE_COLUMNS


def write_leaky(path, size):
    """With work for every check: an id, an income, repeats, and rounded copies in a test file."""
    rng, n_rows = np.random.default_rng(0), round(DENSE_ROWS * size)
    names = ["id", "income", *(f"x{at}" for at in range(DENSE_COLUMNS - 2)), "label"]
    with path.open("wb") as train, path.with_name("test.csv").open("wb") as test:
        for start in range(0, n_rows, BLOCK_ROWS):
            count = min(BLOCK_ROWS, n_rows - start)
            X = rng.normal(size=(DENSE_COLUMNS - 2, count)).round(4)
            cut, few = count * 4 // 5, count // 100
            X[:, :few], X[:, -few:] = X[:, few : 2 * few], X[:, few : 2 * few].round(2)
            others = start + np.arange(count), rng.integers(10**8, size=count)
            table = pa.table([*others, *X, rng.integers(2, size=count)], names=names)
            for file, rows in ((train, table[:cut]), (test, table[cut:])):
                csv.write_csv(rows, file, csv.WriteOptions(include_header=start == 0))
    return n_rows, DENSE_COLUMNS, n_rows * DENSE_COLUMNS


def write_sparse(path, size):
    rng = np.random.default_rng(0)
    side = round(SPARSE_SIDE * size)
    weights = rng.normal(size=side)
    with path.open("w") as file:
        for _ in range(side):
            columns = np.sort(rng.choice(side, SPARSE_ROW_NONZEROS, replace=False))
            values = rng.integers(1, 10, SPARSE_ROW_NONZEROS)
            pairs = map("{}:{}".format, (columns + 1).tolist(), values.tolist())
            print(int(weights[columns] @ values > 0), *pairs, file=file)
    return side, side, side * SPARSE_ROW_NONZEROS


def measure(command, folder):
    """Seconds, and peak resident megabytes."""
    log = folder / "log.txt"
    start = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(log.read_text())
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load-only", action="store_true", help="leave the training out")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink both sizes, down to 0.01")
    options = parser.parse_args()
    moebench = Path(sys.executable).with_name("moebench")

    print(f"{'':<22}{'rows':>10}{'columns':>9}{'non-zeros':>12}{'seconds':>9}{'peak MB':>9}")
    files = {"dense.csv": write_dense, "leaky.csv": write_leaky, "sparse.svm": write_sparse}
    for name, write in files.items():
        commands = {"load": [sys.executable, "-c", LOAD, name]}
        if not options.load_only and write is not write_leaky:
            keys = ["dataset=file", f"dataset.path={name}", "runs=1", "rerun=true"]
            commands["command"] = [moebench, *keys, "model=tuned"]
            if write is write_dense:
                commands["boosting"] = [moebench, *keys, "model=boosting"]
        figures = {step: [] for step in commands}
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if "command" in commands:  # so that no figure includes compiling the kernel
                write(folder / name, 0.002)
                measure(commands["command"], folder)
            for size in (options.scale / 10, options.scale):
                rows, columns, nonzeros = write(folder / name, size)
                for step, command in commands.items():
                    seconds, megabytes = measure(command, folder)
                    figures[step].append((seconds, megabytes))
                    print(
                        f"{name + ' ' + step:<22}{rows:>10,}{columns:>9,}{nonzeros:>12,}"
                        f"{seconds:>9.1f}{megabytes:>9.0f}",
                        flush=True,
                    )
        if "boosting" in figures:
            ratios = np.divide(figures["command"][1], figures["boosting"][1])
            print(f"{f'{name}: tuned over boosting':<53}{ratios[0]:>8.2f}x{ratios[1]:>8.2f}x")
        for step, (tenth, full) in figures.items():
            time_ratio, memory_ratio = np.divide(full, tenth)
            title = f"{name} {step}: ten times the non-zeros"
            print(f"{title:<53}{time_ratio:>8.1f}x{memory_ratio:>8.1f}x")


if __name__ == "__main__":
    main()
