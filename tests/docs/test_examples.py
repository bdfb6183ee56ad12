"""Runs the python blocks, and the `moebench` and `python` lines of sh blocks, of every page.

A python block that begins with a file's name is saved under that name instead.
"""

import re
import runpy
import shlex
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import yaml

from moebench.cli.usage import choices
from moebench.settings.by_task import for_task
from moebench.settings.presets import CONF, flatten, mixture_preset, schema
from tests.docs.figures import PAGES
from tests.docs.reference import REFERENCE, ROOT

SLOW = ("models.md", "sweeps.md", "comparing.md", "extending.md", "predicting.md")


def small(words):
    if words[0] in ("predict", "report", "aggregate", "fetch", "--help"):
        return words
    return [*words, "train.epochs=2", *([] if {"runs=1", "test_size=0"} & {*words} else ["runs=2"])]


def follow(page, moebench, resized):
    """Each command's outcome."""
    namespace = {}
    if page.name == "extending.md":  # it quotes the lab without its imports
        exec((ROOT / "docs/lab/mylab.py").read_text(), namespace)
    for language, code in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text()):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, namespace)
        for line in code.splitlines() * (language == "sh"):
            program, *words = shlex.split(line, comments=True)
            if program == "python":
                runpy.run_path(*words)
            elif program == "moebench":
                yield moebench("", *resized(words))


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.heavy] * (page.name in SLOW)) for page in PAGES],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, moebench):
    if page.name != "tutorial.md":  # which starts in an empty folder
        shutil.copytree(ROOT / "docs/lab", "lab")
    for outcome in follow(page, partial(moebench, out=None), small):
        # Offline, a command that needs Ads or MNIST must fail for that reason alone.
        errors = [line for line in outcome.stderr.splitlines() if line.startswith("Error")]
        assert all("data_dir" in error for error in errors), errors
        assert outcome.status == (1 if errors else 0)


@pytest.mark.heavy
def test_the_tutorial_as_typed_shows_what_it_says(moebench):
    run = partial(moebench, out=None, draw=True)
    outcomes = list(follow(ROOT / "docs/tutorial.md", run, list))
    assert [outcome.status for outcome in outcomes] == [0] * 7
    _, sweep, classes, numbers, _, _, gates = (" ".join(o.stdout.split()) for o in outcomes)

    assert Path("moons/figures/expert_plane.png").exists()
    assert "30 runs to train, 20 in the store" in outcomes[1].stderr
    assert "it beats tuned (ε = 0.5), tuned (ε = 2) and linear" in sweep
    assert "it beats linear, and does not differ clearly from boosting" in classes
    assert float(re.search(r"days (\S+) ±", numbers)[1]) == pytest.approx(0.5, abs=0.03)
    (final,) = pd.read_csv("final/runs.csv").itertuples()
    assert final.rows_independent and 0 < final.bound_validation - final.val_loss < 0.03
    assert len(pd.read_csv("answers.csv")) == 100
    assert "Top-2" in gates and "experts loss experts a row" in gates


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", REFERENCE / "README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("moebench/**/*.py"), *CONF.rglob("*.yaml"), *ROOT.glob("docs/lab/*.py")]
    named = {name for file in files for name in re.findall(r"docs/[\w/]+\.md", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_reference_lists_every_key_and_the_manual_every_choice():
    text = (ROOT / "docs/reference.md").read_text()
    keys = {*flatten(schema()), *flatten(yaml.safe_load((CONF / "config.yaml").read_text()))}
    keys -= {"defaults", "model.member_kind", "model.member_settings"}  # not for users
    keys = {key for key in keys if not key.startswith("hydra.")}
    names = [name for group in ("dataset", "model", "experiment") for name in choices(group)]
    assert [key for key in keys if f"`{key}`" not in text] == []
    text += (ROOT / "docs/data.md").read_text() + (ROOT / "docs/models.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize(("column", "preset"), [(0, "paper"), (1, "tuned")])
def test_the_reference_gives_the_presets_values(column, preset):
    text = (ROOT / "docs/reference.md").read_text()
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
    assert len(quoted) == 4 and all(any(block in text for text in lab) for block in quoted)
