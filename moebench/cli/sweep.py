"""`moebench KEY=VALUE ...`: one cell, or a sweep."""

from moebench.cli.commands import COMMANDS
from moebench.sweep.command import execute
from moebench.sweep.hydra.arguments import Arguments


def main(argv: list[str]) -> int:
    return execute(Arguments.parse(argv, COMMANDS))[0]
