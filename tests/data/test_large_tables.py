"""What saves memory on a large table changes nothing that is read from it."""

import numpy as np
import pandas as pd
import pytest

from moebench.core.errors import UserError
from moebench.data.dataset import take_rows
from moebench.data.readers.reading import read_table

ROWS = 100_000  # more than the parser's first block holds


def written(path, last_lines):
    padding = "x" * 90
    lines = ["count,note", "1,a", "# a remark", *(f"{at % 7},{padding}" for at in range(ROWS))]
    path.write_text("\n".join([*lines, *last_lines]) + "\n")
    return path


def test_a_fraction_far_below_whole_numbers_is_read_and_rows_keep_their_numbers(tmp_path):
    frame = read_table(written(tmp_path / "t.csv", ["2.5,b"])).frame
    assert frame["count"].tolist() == [1, *(at % 7 for at in range(ROWS)), 2.5]
    assert frame.index[[0, 1, -1]].tolist() == [2, 4, ROWS + 4]


def test_a_ragged_row_far_down_is_named(tmp_path):
    with pytest.raises(UserError, match=f"Row {ROWS + 4} of .* has 3 cells"):
        read_table(written(tmp_path / "t.csv", ["1,2,3", "4,a"]))


def test_many_rows_of_numbers_are_taken_as_pandas_takes_them():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(20_000, 3)), columns=["a", "b", "a"]).iloc[::-1]
    chosen = random.permutation(len(frame))[:15_000]
    pd.testing.assert_frame_equal(take_rows(frame, chosen), frame.iloc[chosen], check_exact=True)
