"""Tables for `moebench aggregate` in which a model has a column for each class: MODEL_CLASS."""

import re

import pandas as pd

from moebench.core.errors import UserError
from moebench.data import cells
from moebench.data.labels import find_label

Columns = dict[str, dict[str, str]]  # by model, then by class
_JOINT = re.compile(r"[_.:/ -]+")
NAMING = "Give each model a column for each class, named MODEL_CLASS"


def class_columns(names: list[str], labels: list[str], match_case: bool) -> Columns:
    """Those of `names` that end in a label. A class that no row has may stand beside them."""
    found: Columns = {}
    rest = []
    for name in names:
        known = (
            (model, labels[at])
            for model, ending in _splits(name)
            if (at := find_label(ending, labels, match_case)) is not None
        )
        model, label = next(known, (None, ""))
        if model is None:
            rest.append(name)
        elif (other := found.setdefault(model, {}).setdefault(label, name)) != name:
            raise UserError(
                f"Columns {other!r} and {name!r} are of one model and class. Rename one."
            )
    for name in rest:
        for model, ending in [pair for pair in _splits(name) if pair[0] in found][-1:]:
            found[model][ending] = name
    return found


def _splits(name: str) -> list[tuple[str, str]]:
    """The longest ending first. A minus after another joint is the label's own."""
    pairs = []
    for joint in _JOINT.finditer(name, 1):
        is_signed = len(joint[0]) > 1 and joint[0].endswith("-")
        ends = [joint.end() - 1] * is_signed + [joint.end()]
        pairs += [(name[: joint.start()], name[end:]) for end in ends]
    return pairs


def check_complete(columns: Columns, classes: list[str], target: pd.Series) -> None:
    for model, own in columns.items():
        if lacking := [label for label in classes if label not in own]:
            raise UserError(
                f"{model!r} has no column for the class {lacking[0]!r} beside "
                f"{cells.listing(own.values())}. {NAMING}; mend the label, if it is a slip in "
                f"{target.name!r}; or leave columns out with --drop."
            )
