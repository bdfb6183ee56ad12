"""Prints the lowest version that setup.cfg allows of each requirement, as constraints for pip."""

import configparser
import re
from pathlib import Path


def floors(setup: Path) -> dict[str, str]:
    config = configparser.ConfigParser()
    config.read(setup, encoding="utf-8")
    lists = [config["options"]["install_requires"], *config["options.extras_require"].values()]
    found: dict[str, str] = {}
    for line in filter(None, "\n".join(lists).splitlines()):
        if not (match := re.match(r"([\w.-]+)>=([\d.]+)", line)):
            raise ValueError(f"{line} does not begin with NAME>=VERSION.")
        name, version = match.groups()
        if found.setdefault(name, version) != version:
            raise ValueError(f"{name} has two floors, {found[name]} and {version}.")
    return found


if __name__ == "__main__":
    for pair in floors(Path(__file__).parents[1] / "setup.cfg").items():
        print(*pair, sep="==")
