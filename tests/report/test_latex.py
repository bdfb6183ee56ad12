import shutil
import subprocess
from dataclasses import replace

import pytest

from moebench.report.analysis import analyses_of
from moebench.report.tables.latex_text import latex
from moebench.report.write import write_report
from moebench.settings.table import TableSettings
from tests.report import synthetic
from tests.report.regressions import regression, regressions
from tests.report.synthetic import plausible, results_of, settings

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def compile_body(folder, body):
    preamble = r"\documentclass{article}\usepackage{booktabs}\tracinglostchars=3"
    (folder / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", "ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def test_bold_marks_the_best_test_losses_only(tmp_path):
    results = results_of(
        (settings(epsilon="inf"), [0.10, 0.20, 0.30]),
        (settings(epsilon=0.5), [0.31, 0.40, 0.51]),
        (settings(epsilon=2.0), [0.11, 0.19, 0.33]),
    )
    write_report(analyses_of(results), tmp_path, draw=False)
    text = (tmp_path / "table.tex").read_text()
    assert r"$R_T$ & \textbf{0.20000} & 0.40667 & \textbf{0.21000} \\" in text
    assert text.count(r"\textbf") == 2
    assert text.startswith(r"\begin{tabular}")


@pytest.mark.heavy
@needs_pdflatex
def test_every_table_compiles(tmp_path):
    plans = [
        plausible([settings()], runs=1),
        results_of((settings(), ["NaN"])),
        synthetic.table1(),
        synthetic.gates_experiment(),
        synthetic.bounds_experiment(),
        synthetic.hostile(),
    ]
    plans.append(regressions((regression(model="moe", val_size=0.2), [50, 60], 1e-10)))
    plans += [replace(plan, table=TableSettings(style="compact")) for plan in plans]
    odd = [settings(model__gate=name, val_size=0.2) for name in synthetic.HOSTILE_NAMES]
    plans += [replace(plausible(odd), select=("model.gate",)), synthetic.suite()]
    body = ""
    for index, results in enumerate(plans):
        write_report(analyses_of(results), tmp_path / str(index), draw=False)
        body += rf"\input{{{index}/table}}\par\input{{{index}/bounds}}\par "
    done = compile_body(tmp_path, body)
    assert done.returncode == 0, done.stdout


@pytest.mark.heavy
@needs_pdflatex
def test_any_character_compiles_at_the_start_of_a_row(tmp_path):
    points = [*range(0x500), *range(0x1E00, 0x2200), 0x4E2D, 0xDCE9, 0x1F642]
    cells = (rf"\begin{{tabular}}{{l}}a\\ {latex(chr(p) * 2)}\\\end{{tabular}}\par" for p in points)
    done = compile_body(tmp_path, "\n".join(cells))
    assert done.returncode == 0, done.stdout
