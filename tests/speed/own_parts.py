"""One core: a user's gate against our kernels, and the torch engine's steps against JAX."""

import copy
import os
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from moebench.engines.base import Job
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import InductorEngine, StackedEngine
from moebench.model.building import build_mixture
from moebench.model.stages import ExpertStage, network_stage
from moebench.settings.learner import LearnerSettings
from moebench.settings.presets import mixture_preset
from tests.speed.jax_steps import jax_epoch
from tests.speed.step import median_seconds

EPSILON, EPOCHS, STACKED, CHECKED_STEPS = 2.0, 10, 5, 8
HEART, KR_VS_KP, NUMBERS = (227, 13, 0), (2397, 37, 0.4), (4096, 20, 0)  # rows, features, ones


def job_of(preset, shape, gate=None, is_regression=False, stage=None):
    rows, features, ones = shape
    random = np.random.default_rng(0)
    x = random.random((rows, features)) < ones if ones else random.normal(size=(rows, features))
    x = x.astype(np.float32)
    score = x[:, 0] * x[:, 1] + x[:, 2] - x[:, 3]
    y = score / score.std() if is_regression else (score > 0).astype(np.int64)
    values = mixture_preset(preset) | ({"model.gate": gate} if gate else {})
    learner = LearnerSettings.parse(values | {"model.networks": 1}, is_regression)
    if learner.has_constant_feature:
        x[:, -1] = 1
    x = csr_array(x)
    model, recipe = build_mixture(learner, features, EPSILON, 0), learner.candidates(rows)[0]
    recipe, estimates = replace(recipe, dropout=0.0), None
    if stage == "network":
        model = network_stage(model, 0)
    if stage == "experts":
        model, recipe = ExpertStage(model), learner.recipe_for_experts(x.shape, recipe)
        estimates = (0.1 + 0.8 * np.eye(2)[y]).astype(np.float32)
    return Job(model.adapt_to(x, y), x, y, 0, estimates), recipe


def turn_of(engine, job, recipe, epochs=EPOCHS, runs=1):
    jobs = [copy.deepcopy(job) for _ in range(runs)]
    trainer = engine(jobs, replace(recipe, epochs=epochs), "cpu")
    trainer.run_epochs(0, 1)
    assert engine is not InductorEngine or trainer.stand_in, "it was not compiled"
    return lambda: trainer.run_epochs(0, epochs)


def microseconds(job, recipe, users, *peers):
    """For a step of one run: the kernel's, the torch engine's in both forms, and the peers'."""
    turns = [turn_of(CompiledEngine, job, recipe), turn_of(InductorEngine, users, recipe)]
    turns += [lambda each=each: [each() for _ in range(EPOCHS)] for each in peers]
    seconds = median_seconds(turn_of(StackedEngine, users, recipe, 1, STACKED), *turns)
    eager, kernel, *others = seconds / [STACKED, *[EPOCHS] * len(turns)]
    return np.array([kernel, eager, *others]) / recipe.steps_an_epoch(len(job.labels)) * 1e6


def disagreement(job, recipe):
    """Of any weights in JAX from ours, as a share of the length of their move."""
    some = slice(CHECKED_STEPS * recipe.batch_size)
    estimates = None if job.estimates is None else job.estimates[some]
    job = replace(job, rows=job.rows[some], labels=job.labels[some], estimates=estimates)
    train, theirs = jax_epoch(job, recipe := replace(recipe, epochs=1))
    starts, trainer = theirs(), InductorEngine([job := copy.deepcopy(job)], recipe, "cpu")
    train()
    trainer.run_epochs(0, 1)
    trainer.write_back()
    ours = {name: weight.detach().numpy() for name, weight in job.model.named_parameters()}
    return max(
        np.linalg.norm(end - ours[name]) / np.linalg.norm(ours[name] - starts[name])
        for name, end in theirs().items()
    )


def main():
    if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    print(f"{'µs for a step of one run':<32} kernel stacked compiled  compiled/kernel")
    for name, (preset, shape) in {
        "paper, one row of Heart's shape": ("paper", HEART),
        "tuned, 128 of kr-vs-kp's shape": ("tuned", KR_VS_KP),
        "tuned, 128 of 20 numbers": ("tuned", NUMBERS),
        "moe, 128 of 20 numbers": ("moe", NUMBERS),
        "tuned, 128 of Ads's shape": ("tuned", (2304, 1558, 0.01)),
    }.items():
        job, recipe = job_of(preset, shape, "box")
        users = job_of(preset, shape, "tests.engines.parts.Box")[0]
        kernel, eager, compiled = microseconds(job, recipe, users)
        print(f"{name:<32}{kernel:7.1f}{eager:7.0f}{compiled:10.1f}{compiled / kernel:17.1f}")
    print("\n128 of 20 numbers    kernel stacked compiled    JAX  JAX/kernel  JAX/compiled  differ")
    for name, (job, recipe) in {
        "moe with top_k": job_of("moe", NUMBERS, "top_k"),
        "ranked: a network": job_of("tuned", NUMBERS, stage="network"),
        "ranked: the experts": job_of("tuned", NUMBERS, stage="experts"),
        "moe, a regression": job_of("moe", NUMBERS, is_regression=True),
    }.items():
        differ = disagreement(job, recipe)
        assert differ < 0.02, f"{name}: JAX reaches other weights ({differ})"
        kernel, eager, compiled, jax = microseconds(job, recipe, job, jax_epoch(job, recipe)[0])
        print(
            f"{name:<20}{kernel:7.0f}{eager:7.0f}{compiled:10.0f}{jax:7.0f}{jax / kernel:12.1f}"
            f"{jax / compiled:14.2f}{differ:8.0e}"
        )


if __name__ == "__main__":
    main()
