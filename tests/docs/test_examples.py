"""Runs every python block, and every `moebench` line of an sh block, of the README and the docs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from moebench.cli.usage import choices
from moebench.settings.by_task import for_task
from moebench.settings.presets import CONF, flatten, mixture_preset, schema

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SLOW = ("models.md", "hydra.md", "comparing.md", "python.md", "extending.md", "predicting.md")
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def small(words):
    if words[0] in ("predict", "report", "aggregate", "fetch", "--help"):
        return words
    return [*words, "train.epochs=2", *([] if {"runs=1", "test_size=0"} & {*words} else ["runs=2"])]


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.heavy] * (page.name in SLOW)) for page in PAGES],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, moebench):
    shutil.copytree(ROOT / "docs/lab", "lab")
    namespace = {}
    for language, code in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text()):
        if language == "python":
            exec(code, namespace)
            continue
        for line in re.findall(r"(?m)^moebench (.*)", code):
            outcome = moebench("", *small(shlex.split(line, comments=True)), out=None)
            # Offline, a command that needs Ads or MNIST must fail for that reason alone.
            errors = [line for line in outcome.stderr.splitlines() if line.startswith("Error")]
            assert all("data_dir" in error for error in errors), (line, errors)
            assert outcome.status == (1 if errors else 0)


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_configuration_lists_every_key_and_choice():
    text = (ROOT / "docs/configuration.md").read_text()
    keys = {*flatten(schema()), *flatten(yaml.safe_load((CONF / "config.yaml").read_text()))}
    keys -= {
        "defaults",
        "hydra.job.name",
        "model.member_kind",
        "model.member_settings",
    }  # not for users
    names = [name for group in ("dataset", "model", "experiment") for name in choices(group)]
    assert [name for name in (*keys, *names) if f"`{name}`" not in text] == []


@pytest.mark.parametrize(("column", "preset"), [(0, "paper"), (1, "tuned")])
def test_configuration_gives_the_presets_values(column, preset):
    text = (ROOT / "docs/configuration.md").read_text()
    rows = re.findall(r"(?m)^\| `((?:model|train)\.\w+)` \|([^|\n]*)\|([^|\n]*)\|.*\|$", text)
    quoted = {
        key: yaml.safe_load(values[column]) for key, *values in rows if values[column].strip()
    }
    assert len(quoted) >= 14
    assert quoted == {key: for_task(mixture_preset(preset)[key], False) for key in quoted}


def test_extending_quotes_the_lab_that_the_tests_run():
    lab = [path.read_text() for path in (ROOT / "docs/lab").rglob("*.*") if path.suffix != ".pyc"]
    page = (ROOT / "docs/extending.md").read_text()
    quoted = re.findall(r"(?ms)^```(?:yaml\n|python\n(?=def|class|import))(.*?)^```", page)
    assert len(quoted) == 13 and all(any(block in text for text in lab) for block in quoted)
