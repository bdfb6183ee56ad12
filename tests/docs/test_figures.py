import pytest

from tests.docs.figures import QUOTED
from tests.docs.reference import REFERENCE, read

ROOT = REFERENCE.parents[1]


@pytest.mark.parametrize(
    ("page", "figure"), [(page, figure) for page, figures in QUOTED.items() for figure in figures]
)
def test_the_docs_quote_the_reference_tables(page, figure):
    assert " ".join(figure().split()) in " ".join((ROOT / page).read_text().split())


@pytest.mark.parametrize(
    ("folder", "line"),
    [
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
