"""A caller's settings of torch change no weight, and are handed back."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from torch import backends

from moebench.engines import selection
from moebench.engines.loop import Watcher, train
from moebench.engines.numba.engine import CompiledEngine
from moebench.engines.torch.engine import StackedEngine
from moebench.model.float32 import full_float32
from tests.engines.reference import new_job
from tests.engines.test_engines import ADAM
from tests.engines.test_selection import pick
from tests.model.building import learner

HAS_PRECISIONS = hasattr(backends, "fp32_precision")
OPERATIONS = [
    "cuda.matmul",
    "cudnn.conv",
    "cudnn.rnn",
    "mkldnn.matmul",
    "mkldnn.conv",
    "mkldnn.rnn",
]
PRECISIONS = [f"backends.{name}.fp32_precision" for name in OPERATIONS] * HAS_PRECISIONS
EXPECTED = dict.fromkeys(PRECISIONS, "ieee") | {
    "torch.get_float32_matmul_precision()": "highest",
    "backends.cuda.matmul.allow_tf32": False,
    "backends.cudnn.deterministic": True,
    "backends.cudnn.benchmark": False,
    "(torch.ones(2, 2) @ torch.ones(2, 2)).dtype": torch.float32,
    **({} if HAS_PRECISIONS else {"backends.cudnn.allow_tf32": False}),
}
CALLERS = [
    "pass",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "backends.cuda.matmul.allow_tf32 = True",
    "backends.cudnn.allow_tf32 = False; backends.cudnn.benchmark = True",
    "torch.set_default_dtype(torch.float64)",
    "torch.set_autocast_enabled('cpu', True)",
    *(f"{name} = 'tf32'" for name in PRECISIONS[:3]),
    *(f"{name} = 'bf16'" for name in PRECISIONS[3:]),
    *[
        "backends.fp32_precision = 'tf32'",
        "backends.fp32_precision = 'ieee'",
        "backends.cudnn.fp32_precision = 'tf32'",
        "backends.cudnn.conv.fp32_precision = 'ieee'",
        "backends.mkldnn.fp32_precision = 'bf16'",
        "backends.mkldnn.set_flags(_fp32_precision='bf16')",
        "backends.cuda.matmul.allow_tf32 = True; backends.mkldnn.matmul.fp32_precision = 'bf16'",
    ]
    * HAS_PRECISIONS,
]


def read(expression):
    try:
        return eval(expression)
    except RuntimeError:  # torch refuses to read an old switch that disagrees with the new ones
        return "refused"


def settings():
    return {name: read(name) for name in (*EXPECTED, "backends.cudnn.allow_tf32")}


def as_caller(statement, trains):
    """The settings in training, the weights, and the settings afterwards and as they inherit."""
    job, during = new_job(), {}
    exec(statement)
    if trains:
        train([job], ADAM, StackedEngine, "cpu", Watcher(lambda share: during.update(settings())))
    after = [settings()]
    for parent in (backends, backends.cudnn) * HAS_PRECISIONS:
        for value in ("tf32", "ieee", "none"):
            parent.fp32_precision = value
            after.append(settings())
    return during, [weight.tolist() for weight in job.model.parameters()], after


def in_a_copy_of_this_process(*arguments):
    """Some of torch's defaults cannot be set again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(as_caller, *arguments).result()


@pytest.mark.skipif(not hasattr(os, "fork") or torch.cuda.is_available(), reason="forks")
@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("statement", CALLERS)
def test_training_is_in_float32_and_leaves_no_trace(statement):
    train([plain := new_job()], ADAM, StackedEngine, "cpu")
    during, weights, after = in_a_copy_of_this_process(statement, True)
    assert {name: during[name] for name in EXPECTED} == EXPECTED
    assert weights == [weight.tolist() for weight in plain.model.parameters()]
    assert after == in_a_copy_of_this_process(statement, False)[2]


def test_autocast_does_not_fail_the_kernels_trial():
    selection._fault.cache_clear()
    with torch.autocast("cpu", torch.bfloat16):
        assert pick(learner("tuned")) == (CompiledEngine, [])


def test_the_last_thread_to_end_hands_the_settings_back_even_on_an_error():
    before, has_begun, may_end = settings(), threading.Event(), threading.Event()

    @full_float32()
    def first():
        has_begun.set()
        may_end.wait()

    (thread := threading.Thread(target=first, daemon=True)).start()
    has_begun.wait()
    with pytest.raises(ZeroDivisionError), full_float32():
        may_end.set()
        thread.join()
        assert EXPECTED.items() <= settings().items()
        raise ZeroDivisionError
    assert settings() == before != before | EXPECTED
