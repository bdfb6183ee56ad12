"""The config that moebench 0.2 saved with a sweep still repeats it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.sweep.test_sweep import sweep_of

# Of `-m dataset=file dataset.path=copies.csv model=logistic,tuned_v1,aggregate runs=1
# model.members=certified_v1 model.epsilons=[1,inf] train.epochs=2 dataset.deduplicate=true,false`.
SAVED = Path(__file__).parents[1] / "formats" / "config-0.2"
LOSSES_WITHOUT_COPIES = {"tuned_v1": 0.332838, "aggregate": 0.41845, "logistic": 0.25}


def write_copies():
    """80 distinct rows, of which 5 are there twice."""
    steps = np.arange(80)
    table = pd.DataFrame({"a": np.sin(steps).round(3), "b": np.cos(3 * steps).round(3)})
    table["label"] = np.where(table.a + table.b + np.sin(7 * steps) > 0, "yes", "no")
    pd.concat([table, table[:5]]).to_csv("copies.csv", index=False)


def test_it_gives_the_numbers_that_it_gave(moebench):
    write_copies()
    undeclared = moebench("--config-path", str(SAVED))
    assert undeclared.status == 2 and "dataset.repeats must be one of" in undeclared.stderr
    runs = moebench("dataset.repeats=copies --config-path", str(SAVED)).csv()
    assert list(runs.n_train + runs.n_test) == [80] * 3
    losses = runs.set_index("model").test_loss
    assert losses.to_dict() == pytest.approx(LOSSES_WITHOUT_COPIES, abs=1e-4)


def test_overrides_beat_the_upgraded_keys_and_old_keys_cannot_be_typed(moebench):
    cells = sweep_of("dataset.repeats=coincide --config-path", str(SAVED)).cells
    assert [cell.dataset.repeats for cell in cells] == ["coincide"] * 3
    refused = moebench("model.kind=logistic dataset.repeats=copies --config-path", str(SAVED))
    assert refused.status == 2 and "model.kind must be one of" in refused.stderr


@pytest.mark.parametrize("kind", ["logistic", "boosting", "mlp"])
def test_a_rival_that_its_kind_alone_named(tmp_path, kind):
    config = yaml.safe_load((SAVED / "config.yaml").read_text()) | {"cells": []}
    config["dataset"]["deduplicate"] = False
    config["model"] |= {"name": kind, "kind": kind, "estimator": None, "sparse": "auto"}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(config))
    (cell,) = sweep_of("--config-name mine --config-path", str(tmp_path)).cells
    assert cell.learner.values() == sweep_of(f"model={kind}").cells[0].learner.values()
