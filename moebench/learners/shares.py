"""How a fit divides its training rows."""

from typing import NamedTuple

import numpy as np

from moebench.bounds._checks import LEAST_ROWS
from moebench.core.errors import UserError
from moebench.core.streams import Stream
from moebench.data.splits import random_parts
from moebench.settings.learner import LearnerSettings


class Shares(NamedTuple):
    """How many rows go to the engine, to the split bound and to an aggregate's weights."""

    fitting: int
    bounded: int
    weighing: int


def shares_of(learner: LearnerSettings, rows: int) -> Shares:
    model, weighing = learner.model, 0
    if model.kind in ("aggregate", "combination"):
        weighing = round(model.weighing_share * rows)
        if not 0 < weighing < rows:
            raise UserError(
                f"model.weighing_share={model.weighing_share} of {rows} training rows leaves none "
                "for the weights or none for the members."
            )
        rows -= weighing
    if not learner.is_certified:
        return Shares(rows, 0, weighing)
    # With few rows the bound's ln(2√m/δ)/m outweighs what more of them would teach the prior.
    given = model.prior_share
    fitting = round(((0.3 if rows < 1000 else 0.45) if given == "auto" else float(given)) * rows)
    if fitting < 1 or rows - fitting < LEAST_ROWS:
        raise UserError(
            f"model.prior_share={given} of {rows} training rows leaves {fitting} for the prior and "
            f"{rows - fitting} for the bound; they need 1 and {LEAST_ROWS}."
        )
    return Shares(fitting, rows - fitting, weighing)


def divided(
    learner: LearnerSettings, rows: int, groups: np.ndarray | None, seed: int
) -> list[np.ndarray]:
    """The positions of each of the `Shares`. Users' rows are often sorted, so they are drawn."""
    shares = shares_of(learner, rows)
    drawn = random_parts(rows, shares[:2], Stream.PARTS.generator(seed), groups)
    if any(size and not len(some) for size, some in zip(shares, drawn, strict=True)):
        raise UserError(
            "The training rows have too few groups, of dataset.group or of equal rows, to be "
            "divided."
        )
    return drawn
