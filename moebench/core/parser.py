"""An argument parser that raises where argparse would exit."""

import argparse
from typing import NoReturn

from moebench.core.errors import UserError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")
