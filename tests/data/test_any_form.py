"""A random table, saved in any form and dialect, loads as the same data or is refused."""

import numpy as np
import pandas as pd
import pytest

from moebench.core.errors import UserError
from tests.data import forms
from tests.data.samples import load_text

SEEDS = [range(3), pytest.param(range(3, 60), marks=pytest.mark.heavy)]


@pytest.mark.parametrize("seeds", SEEDS, ids=["quick", "long"])
@pytest.mark.parametrize("save", [forms.delimited, forms.arff, forms.excel, forms.parquet])
def test_a_table(tmp_path, save, seeds):
    refusals = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        table = forms.random_table(rng)
        try:
            data = load_text(tmp_path, forms.pack(rng, save(rng, table)), repeats="coincide")
        except UserError as error:
            refusals.append(f"seed {seed}: {error}")
            continue
        features, written = data.features.astype(object), table.iloc[:, :-1].astype(object)
        features = features.set_axis(written.columns, axis=1)
        pd.testing.assert_frame_equal(features, written, check_exact=True, obj=f"seed {seed}")
        assert np.array_equal(data.labels > 0, table["label"] == table["label"].max())
    # Only delimited text can be read in two ways.
    assert len(refusals) <= (1 + len(seeds) / 5 if save is forms.delimited else 0), refusals


@pytest.mark.parametrize("seeds", SEEDS, ids=["quick", "long"])
@pytest.mark.parametrize("save", [forms.libsvm, forms.sparse_arff])
def test_sparse_rows(tmp_path, save, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        matrix, labels = forms.random_matrix(rng)
        data = load_text(tmp_path, forms.pack(rng, save(rng, matrix, labels)), repeats="coincide")
        assert np.array_equal(data.features.toarray(), matrix), seed
        assert np.array_equal(data.labels > 0, labels), seed
