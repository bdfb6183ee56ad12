"""One table is one data set in the ranks, whatever is swept over it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from moebench.results.folder import Results
from tests.report.synthetic import add_cell, analysis_of, settings


def ranking(variants, origins=None):
    """Two other data sets, on which b wins, and variants on which a does."""
    results = Results([])
    for number, (name, keys) in enumerate([("ads", {}), ("breast_cancer", {}), *variants]):
        keys = dict(keys)
        content = keys.pop("content", f"content {number}")
        for model, loss in (("a", 0.1), ("b", 0.2 if number > 1 else 0.0)):
            add_cell(results, settings(name, model, None, **keys), [loss], data_id=content)
            if origins and number > 1:
                results.records[results.entries[-1].run_id].details["origins"] = origins
    return analysis_of(results).ranking


def file(name, path, **keys):
    return name, {"dataset__path": path, **keys}


@pytest.mark.parametrize(
    "variants",
    [
        [("heart", {"dataset__drop": column}) for column in "xyz"],
        [file("t", "t.csv", dataset__target=column) for column in "xyz"],
        [file("one", "t.csv"), file("two", "./t.csv", dataset__scale="none")],
        [file("t", "t.csv", dataset__test_path=path) for path in ("u.csv", "v.csv")],
        [file(name, f"{name}.csv", dataset__test_path="t.csv") for name in "uv"],
        [
            *(file(name, f"{name}.csv", content="same") for name in "uv"),
            *(file(name, f"{name}.csv", dataset__drop=name) for name in "uv"),
        ],
        [(f"n{n}", {"dataset__loader": "lab.load", "dataset__loader__n": n}) for n in (1, 2)],
        [(name, {"dataset__id": 31, "dataset__drop": name}) for name in "uv"],
        [(f"mnist_{a}v{b}", {"dataset__digits": f"[{a},{b}]"}) for a, b in ("08", "17", "38")],
    ],
)
def test_variants_of_a_table_count_once(variants):
    found = ranking(variants)
    assert found.data_sets == 3 and found.omissions
    assert [each.mean_rank for each in found.standings] == pytest.approx([4 / 3, 5 / 3])


def test_records_link_what_the_settings_cannot():
    variants = [("openml_31", {"dataset__id": 31}), ("openml_task_7", {"dataset__task": 7})]
    found = ranking(variants, origins=["openml 31"])
    assert (found.data_sets, found.omissions) == (
        3,
        "openml_31 and openml_task_7 count as one data set.",
    )


@pytest.mark.parametrize(
    "variants",
    [
        [file("t", "a/t.csv"), file("t", "b/t.csv")],
        [file("t", "t.xlsx", dataset__sheet=sheet) for sheet in "uv"],
        [("openml_31", {"dataset__id": 31}), ("openml_task_31", {"dataset__task": 31})],
        [("load", {"dataset__loader": f"{module}.load"}) for module in "uv"],
    ],
)
def test_different_tables_stay_apart(variants):
    found = ranking(variants)
    assert (found.data_sets, found.omissions) == (4, "")


def test_a_sweep_and_its_report_rank_files_and_not_their_columns(moebench):
    random = np.random.default_rng(0)
    for folder in "abc":
        Path(folder).mkdir()
        rows = pd.DataFrame(random.normal(size=(40, 3)), columns=["u", "v", "w"])
        rows.assign(y=random.integers(2, size=40)).to_csv(f"{folder}/t.csv", index=False)
        line = f"-m dataset=file dataset.path={folder}/t.csv dataset.drop=u,v,w model=majority,svm"
        outcome = moebench(f"{line} runs=1", out=f"out_{folder}")
        assert outcome.status == 0 and not (outcome.out / "ranks.csv").exists()
    ranks = moebench("report out_a out_b out_c").csv("ranks.csv")
    assert ranks.data_sets[0] == 3 and ranks.finding[0].endswith("values of dataset.drop.")


def test_a_table_is_known_under_other_names_and_paths(moebench):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["u", "v", "w"])
    lines = [f"dataset=heart dataset.name=n{c} dataset.drop={c}" for c in ("age", "sex")]
    for column in "uv":
        rows.assign(y=rows.u > 0.2 * rows.v + rows.w).to_csv(f"{column}.csv", index=False)
        lines.append(f"dataset=file dataset.path={column}.csv dataset.drop={column}")
    for number, line in enumerate([*lines, "dataset=breast_cancer"]):
        assert moebench(f"-m {line} model=majority,svm runs=1", out=f"o{number}").status == 0
    assert moebench("report o0 o1 o2 o3 o4").csv("ranks.csv").data_sets[0] == 3
