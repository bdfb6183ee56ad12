"""Our figures beside the published ones, where the settings are the paper's.

published.csv holds Table 1 of Akretche, LeBlanc and Marchand, "Tighter Risk Bounds for Mixtures
of Experts" (arXiv:2410.10397): means and standard deviations of ten runs.

Welch's test is not corrected for being one of many, nor for overlapping splits, since both sides
draw theirs from the same rows.
"""

import csv
from dataclasses import dataclass
from importlib.resources import files

from moebench.report.cells import CellRuns, grouped
from moebench.report.names import LABEL_LEAK, LABEL_LEAK_NOTE, titles
from moebench.report.notes import repeats_note
from moebench.report.statistics.significance import LEVEL, TTest, p_text, welch_test
from moebench.report.text import markdown

PUBLISHED_RUNS = 10
PUBLISHED_DIGITS = 5
HEADING = "Comparison with the published Table 1"
METHOD = (
    "The published figures are from Table 1 of Akretche, LeBlanc and Marchand, Tighter Risk Bounds "
    "for Mixtures of Experts (arXiv:2410.10397). Each is a mean ± a standard deviation of ten "
    "runs. Two figures agree if Welch's t-test, from both means and deviations, does not tell them "
    "apart at 5%. That is no proof that they are equal, and about one in twenty would differ by "
    "chance alone."
)
READABLE_HEADER = [
    "LDP",
    *(f"{risk}, {part}" for risk in ("Train", "Test") for part in ("ours", "published", "verdict")),
]


@dataclass(frozen=True)
class Comparison:
    cell: CellRuns
    risk: str  # "train" or "test"
    mean: float
    std: float | None
    published_mean: float
    published_std: float

    @property
    def test(self) -> TTest | None:
        if self.std is None:
            return None
        ours = (self.mean, self.std, len(self.cell.records))
        return welch_test(ours, (self.published_mean, self.published_std, PUBLISHED_RUNS))

    @property
    def agrees(self) -> bool | None:
        return self.test.p_value >= LEVEL if self.test else None


def compare_with_published(cells: list[CellRuns]) -> list[Comparison]:
    """Train and test loss of each finished cell that follows the paper and stands in its table."""
    lines = files(__package__).joinpath("published.csv").read_text("utf-8").splitlines()
    published = {(row["dataset"], float(row["epsilon"])): row for row in csv.DictReader(lines)}
    comparisons = []
    for cell in cells:
        if not cell.follows_paper or cell.epsilon is None:
            continue
        # The diagnostic exists to be held against the paper's Heart row.
        row = published.get(("heart" if cell.dataset == LABEL_LEAK else cell.dataset, cell.epsilon))
        for risk in ("train", "test"):
            mean, std = cell.mean(f"{risk}_loss"), cell.std(f"{risk}_loss")
            if row and mean is not None:
                theirs = float(row[f"{risk}_mean"]), float(row[f"{risk}_std"])
                comparisons.append(Comparison(cell, risk, mean, std, *theirs))
    return comparisons


def tally(comparisons: list[Comparison]) -> str:
    """A sentence or two on how many figures agree."""
    counts = []
    for risk in ("train", "test"):
        tested = [each.agrees for each in comparisons if each.risk == risk and each.test]
        if tested:
            counts.append(f"{tested.count(True)} of {len(tested)} {risk} losses")
    text = f"{' and '.join(counts)} agree." if counts else "One run a cell is too few to test."
    if any(each.cell.dataset == LABEL_LEAK for each in comparisons):
        text += f" {LABEL_LEAK_NOTE} It is held against the published Heart row."
    return f"{text} {repeats_note(each.cell for each in comparisons)}".rstrip()


def readable_rows(comparisons: list[Comparison]) -> dict[str, list[list[str]]]:
    """By data set, a row of text for each cell, under READABLE_HEADER."""
    rows: dict[str, list[list[str]]] = {}
    cells = grouped(comparisons, lambda each: each.cell)
    for pair in cells:
        cell = pair[0].cell
        compared = [other.cell for other, *_ in cells if other.cell.dataset == cell.dataset]
        keys = [k for k in cell.model_keys if len({str(c.settings.get(k)) for c in compared}) > 1]
        name = titles(cell.labels(["epsilon", *keys]))
        if cell.failures():
            name += f" ({len(cell.records)} of {len(cell.entries)} runs)"
        fields = [field for each in pair for field in _readable(each)]
        rows.setdefault(cell.data_title, []).append([name, *fields])
    return rows


def _readable(each: Comparison) -> list[str]:
    def figure(mean: float, std: float | None) -> str:
        return " ± ".join(f"{x:.{PUBLISHED_DIGITS}f}" for x in (mean, std) if x is not None)

    verdict = "untested"
    if each.test:
        direction = "higher" if each.mean > each.published_mean else "lower"
        verdict = f"{'agrees' if each.agrees else direction} ({p_text(each.test.p_value)})"
    return [figure(each.mean, each.std), figure(each.published_mean, each.published_std), verdict]


def comparison_markdown(comparisons: list[Comparison]) -> str:
    def row(fields: list[str]) -> str:
        return f"| {' | '.join(map(markdown, fields))} |"

    lines = [f"# {HEADING}", "", tally(comparisons), "", METHOD]
    for name, rows in readable_rows(comparisons).items():
        lines += ["", f"## {markdown(name)}", "", row(READABLE_HEADER)]
        lines += ["|---" * len(READABLE_HEADER) + "|", *map(row, rows)]
    return "\n".join(lines) + "\n"
