"""The figures of docs/results/speed.md, which are what `make bench` printed."""

import re

from tests.docs.reference import REFERENCE


def _printed(name):
    return (REFERENCE / "bench" / f"{name}.txt").read_text().strip("\n")


def lines(name, count=None):
    shown = _printed(name).splitlines()[: count and int(count)]
    return "\n".join(["```text", *shown, "```"])


def figure(name, start, position):
    """A number in the first line that begins with `start`, in which _ stands for a space."""
    start = start.replace("_", " ")
    line = next(line for line in _printed(name).splitlines() if line.strip().startswith(start))
    return re.findall(r"\d[\d,]*(?:\.\d+)?", line.strip().removeprefix(start))[int(position)]
