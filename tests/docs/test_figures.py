import re

import pytest

from tests.docs.figures import PAGES, with_figures
from tests.docs.reference import ROOT, read


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_figures_are_those_of_the_reference_runs(page):
    """If this fails, run `python -m tests.docs.figures`, and read the text around what changed."""
    assert page.read_text() == with_figures(page.read_text())


def test_a_stale_figure_is_written_anew():
    stale = "Of it, <!-- reproduction.tally -->all<!-- / --> agree."
    assert re.fullmatch(r"Of it, <!.*>\d+ of the 36 test .*<!-- / --> agree.", with_figures(stale))


@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("moons", "dataset=moons model=tuned"),
        ("table1", "dataset=heart epsilon=2"),
        ("gates", "dataset=breast_cancer model=tuned epsilon=5"),
        ("bounds", "dataset=breast_cancer model=certified epsilon=inf"),
    ],
)
def test_todays_code_gives_the_reference_tables(moebench, folder, line):
    """If this fails after a change to the numerics, the reference tables must be made again."""
    now, keys = moebench(line, "runs=2").csv(), ["dataset", "model", "epsilon", "seed"]
    then = now[keys].astype({"epsilon": float}).merge(read(folder), on=keys)
    figures = list(now.filter(regex=r"^(\w+_loss|bound_\w+)$"))
    assert now[figures].to_numpy() == pytest.approx(then[figures].to_numpy(), rel=0.01, nan_ok=True)
