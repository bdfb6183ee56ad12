import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.heavy
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="installs the checkout's last commit")
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_from_any_folder(tmp_path, route):
    def run(*words, **options):
        subprocess.run([str(word) for word in words], check=True, cwd=tmp_path, **options)

    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":  # by way of the source archive, which must hold all that it needs
        run("git", "clone", "--quiet", ROOT, "clone")
        run(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        (source,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", source)

    # -S keeps this environment's editable moebench out, while its other packages stay in reach.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    words = "-m", "dataset=heart", "epsilon=2,inf", "runs=2", "out=out"
    run(sys.executable, "-S", "site/bin/moebench", *words, env=os.environ | {"PYTHONPATH": path})
    assert list(pd.read_csv(tmp_path / "out/runs.csv").engine) == ["numba"] * 4
    assert {"report.html", "comparison.csv"} <= {p.name for p in (tmp_path / "out").iterdir()}
    assert list((tmp_path / "site/moebench/engines/numba").rglob("*.nbc"))

    shutil.copytree(ROOT / "docs/lab", tmp_path / "lab")
    words = "--config-dir lab experiment=ours runs=2 train.epochs=3 out=ours hydra/launcher=joblib"
    run(
        sys.executable,
        "-S",
        "site/bin/moebench",
        *words.split(),
        env=os.environ | {"PYTHONPATH": path},
    )
    runs = pd.read_csv(tmp_path / "ours/runs.csv")
    assert len(runs) == 14 and runs.query("model == 'mine'").train_worst_expert_bound.notna().all()
