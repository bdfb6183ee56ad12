"""Takes a regression's linear experts the rest of the way to their least squares.

Adam crawls along features that are nearly collinear, and may end far from the best line. The steps
here are taken on whitened features, and none raises the squared error of the rows that it sees.
"""

import math
import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from moebench.engines.base import Job
from moebench.engines.shuffle import epoch_orders
from moebench.evaluation.blocks import blocks
from moebench.learners.work import Work
from moebench.model.objectives import objective_of
from moebench.settings.train import AMPLE_ROWS_A_FEATURE

_MOST_FEATURES, _MOST_ROWS = 500, 20_000
_LEAST_SPREAD = 1e-5  # of a direction, beside the widest. Less is the rounding of float32
_LEAST_GAIN = 0.02  # of the squared error, beyond twice what chance would give
_RANKINGS, _STEPS_A_RANKING = 4, 8


def settle_lines(works: Sequence[Work]) -> None:
    """Not where a user's recipe may want less, nor on few rows, which need their weight decay."""
    for work in works:
        started, job, recipe = time.perf_counter(), work.job, work.fits[0].learner.train
        count, features = job.rows.shape
        is_ample = features <= min(_MOST_FEATURES, count / AMPLE_ROWS_A_FEATURE)
        is_held_back = recipe.epochs != "auto" or recipe.weight_decay or work.recipe.dropout
        is_linear = job.model.gaussian and job.model.expert_weight is not None
        if is_linear and is_ample and not is_held_back and objective_of(recipe).is_built_in:
            _settle(job)
        for fit in work.fits:
            fit.seconds += time.perf_counter() - started


@torch.no_grad()
def _settle(job: Job) -> None:
    weight = job.model.expert_weight
    assert job.model.gaussian and weight is not None
    (experts,) = job.model.gaussian.groups
    shuffled = epoch_orders(np.int64(job.seed), np.int64(0), np.arange(len(job.labels)))
    some = np.sort(shuffled[:_MOST_ROWS])
    x = torch.nn.functional.pad(torch.tensor(job.rows[some].toarray()), (0, 1), value=1).double()
    white, spreads, directions = torch.linalg.svd(x, full_matrices=False)
    is_kept = spreads > _LEAST_SPREAD * spreads[0]
    white = white[:, is_kept]

    lines = torch.cat([weight, experts.intercept_bias[:, None]], 1).double()
    if job.estimates is not None:
        move = _move_of_each(job, white, torch.tensor(job.estimates[some]) - x @ lines.T)
    else:
        gate = torch.cat([m.gate(rows) for _, m, rows in blocks(job.model, job.rows[some])])
        errors = torch.tensor(job.labels[some]) - (gate * (x @ lines.T)).sum(-1)
        move = white.T @ errors[:, None]
        gain = float(move.square().sum() / errors.square().sum())
        # A move that is mere noise would blur the experts whose σ is small.
        if not gain > _LEAST_GAIN + 2 * len(move) / len(errors):
            return
        experts.sigma_bias += math.log(max(1 - gain, 1e-12)) / 2
    lines += (move.T / spreads[is_kept]) @ directions[is_kept]
    weight.copy_(lines[:, :-1])
    experts.intercept_bias.copy_(lines[:, -1])


def _move_of_each(stage: Job, white: Tensor, errors: Tensor) -> Tensor:
    """Under a ranked gate, towards its own weighted least squares, by minimising upper bounds."""
    move = white.new_zeros(white.shape[1], errors.shape[1])
    for _ in range(_RANKINGS):
        gate = stage.model.gate.route(-errors.square()).exp()
        shares = gate / gate.amax(0).clamp_min(1e-300)
        for _ in range(_STEPS_A_RANKING):
            step = white.T @ (shares * errors)
            move, errors = move + step, errors - white @ step
    return move
