"""Writes the docs' measured figures, from outputs/reference: `python -m tests.docs.figures`.

A page holds `<!-- MODULE.FUNCTION ARGUMENT -->…<!-- / -->`, and between the two marks stands what
that function of this package returns.
"""

import importlib
import re

from tests.docs.reference import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_MARKED = re.compile(r"(?s)(<!-- (\w+)\.(\w+)([^>]*) -->).*?(<!-- / -->)")


def with_figures(text):
    def filled(match):
        opening, module, function, arguments, closing = match.groups()
        figure = getattr(importlib.import_module(f"tests.docs.{module}"), function)
        words = figure(*arguments.split())
        return opening + (f"\n{words}\n\n" if "\n" in words else words) + closing

    return _MARKED.sub(filled, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_figures(page.read_text()))
