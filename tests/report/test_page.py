from html.parser import HTMLParser

import pytest

from moebench.report.analysis import analyses_of
from moebench.report.page import page
from moebench.report.write import write_report
from moebench.results.folder import Results
from tests.report import synthetic
from tests.report.synthetic import add_cell, analysis_of, plausible, results_of, settings


class Parsed(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(content.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


def without_figures(results):
    return Parsed(page({analysis_of(results): []}))


def test_sections_with_nothing_to_show_are_left_out():
    sections = without_figures(results_of((settings(), [0.1]))).values("id")
    assert sections == ["losses", "training", "repeat"]  # which says why there is no curve


def test_the_page_begins_with_which_is_better():
    results = synthetic.suite(runs=3)
    parsed = without_figures(results)
    assert parsed.values("id")[0] == "best"
    assert parsed.text.index(analysis_of(results).ranking.finding) < parsed.text.index("Mean rank")
    assert "majority does no better" not in parsed.text
    assert "mlp does no better than always answering with the largest class" in parsed.text


def test_users_text_stays_text():
    parsed = without_figures(synthetic.hostile())
    assert "script" not in {tag for tag, _ in parsed.tags}
    assert parsed.text.count(synthetic.HOSTILE_NAMES[2]) > 5
    assert {"warnings", "failures"} < set(parsed.values("id"))


@pytest.mark.filterwarnings("error")
@pytest.mark.heavy
def test_the_page_stands_alone(tmp_path):
    cells = [settings(epsilon=e, protocol="paper") for e in ("inf", 0.0, 2.0)]
    cells.append(settings(model="aggregate", epsilon=None))
    write_report(analyses_of(plausible(cells, runs=3)), tmp_path, draw=True)
    parsed = Parsed((tmp_path / "report.html").read_bytes())
    assert parsed.values("id") == [
        *("best", "findings", "losses", "published", "certificates"),
        *("gate", "experts", "training", "aggregation", "repeat"),
    ]
    anchors = {f"#{name}" for name in parsed.values("id")}
    links = parsed.values("src") + parsed.values("href")
    assert all(link.startswith("data:") or link in anchors for link in links)
    pictures = list((tmp_path / "figures").glob("*.png"))
    assert len(parsed.values("src")) == len(pictures) == 10
    assert all(picture.with_suffix(".pdf").is_file() for picture in pictures)
    for fact in ("moebench example", "torch 2.13.0", "Example CPU", "0123456789abcdef"):
        assert fact in parsed.text


@pytest.mark.filterwarnings("error")
def test_one_run_with_zero_losses_and_an_odd_name_is_drawn(tmp_path):
    results = add_cell(
        Results([]), settings(r"$\oops 数据", epsilon=0.0), [0.0], epsilon_observed=0
    )
    write_report(analyses_of(results), tmp_path, draw=True)
    assert {p.stem for p in (tmp_path / "figures").iterdir()} == {"loss", "observed_epsilon"}


@pytest.mark.heavy
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plan", ["bounds_experiment", "gates_experiment", "hostile", "suite"])
def test_large_plans_are_drawn_without_a_warning(tmp_path, plan):
    write_report(analyses_of(getattr(synthetic, plan)()), tmp_path, draw=True)
    parsed = Parsed((tmp_path / "report.html").read_bytes())
    assert len(parsed.values("src")) == len(list((tmp_path / "figures").glob("*.pdf"))) >= 6
