"""`moebench.run`: the command line's sweep, in the caller's process, which it leaves as it was."""

import threading
import warnings

import pandas as pd

from moebench.core import messages
from moebench.core.errors import UserError
from moebench.core.user_code import modules_forgotten
from moebench.sweep.hydra.arguments import Arguments
from moebench.sweep.output import Output, load

_ONE_AT_A_TIME = threading.RLock()  # Hydra's state is global


def run(*overrides: str, multirun: bool = False) -> Output:
    """Do what the command `moebench` does with these arguments.

    Parameters
    ----------
    *overrides : str
        The command's arguments, such as ``"dataset=heart"`` or ``"--config-dir=lab"``.
    multirun : bool, default=False
        Sweep over values that are separated by commas, as ``-m`` does.

    Returns
    -------
    Output
        The data frames `runs` and `summary`, and the path `out`. After ``dry_run=true`` the
        frames are empty, and `out` is None.

    Raises
    ------
    ValueError
        For bad input, where the command would exit with status 2.
    RuntimeError
        If some runs failed. `moebench.load` gives the others, from the folder that it names.
    """
    from moebench.sweep.command import execute  # `from moebench import *` must not load Hydra

    if not all(isinstance(each, str) for each in overrides):
        raise UserError(f"Give each override as a text of its own; got {overrides!r}.")
    arguments = Arguments.parse([*["-m"] * multirun, *overrides])
    if arguments.only_prints:
        raise UserError("--cfg, --info and their like print and stop. Use the command for them.")
    messages.start_clock()
    with _ONE_AT_A_TIME, warnings.catch_warnings(), modules_forgotten():
        status, out = execute(arguments)
    if status:
        raise RuntimeError(f"Some runs failed; {out}/failures.csv says why.")
    return load(out) if out else Output(pd.DataFrame(), pd.DataFrame(), None)
