"""A run's random draws. Each has a stream of its own, so that none depends on another."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """The numbers decide every run's results, and so never change."""

    TEST_ROWS = 0
    PARTS = 1  # of the training rows: the validation rows, and a learner's own parts
    PILOTS = 2
    SAMPLE = 3
    ANSWERS = 4
    LABEL_NOISE = 5
    NETWORKS = 6  # of a composite gate
    CALIBRATION = 7

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])
