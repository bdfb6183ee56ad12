"""An argument with a `_target_` of its own is built as Hydra would build it."""

import functools
import subprocess
import sys

import pytest
from hydra.utils import instantiate

from moebench.core.components import Component, targets_in
from moebench.core.errors import ComponentError

HALF = {"_target_": "fractions.Fraction", "_args_": [1, 2]}


def built(argument):
    return Component.parse("model.gate", {"_target_": "builtins.dict", "x": argument}).build()["x"]


def comparable(value):
    return (value.func, value.args) if isinstance(value, functools.partial) else value


@pytest.mark.parametrize(
    "argument",
    [
        HALF,
        [1, "a", None, [HALF], {"half": HALF}],
        {"_target_": "fractions.Fraction", "_args_": [HALF, 3]},
        {"_target_": "fractions.Fraction.from_float", "_args_": [0.25]},
        {"_target_": "builtins.dict", "a": HALF, "b": [1], "_convert_": "all"},
        {"_target_": "builtins.dict", "a": HALF, "_recursive_": False},
        {**HALF, "_partial_": True},
    ],
)
def test_it_is_what_hydra_builds(argument):
    # Hydra 1.4 asks for the whitelist, and 1.3 takes it for one more item.
    options = {"_convert_": "all", "_execution_whitelist_": list(targets_in(argument))}
    assert comparable(built(argument)) == comparable(instantiate({"x": argument}, **options)["x"])


def test_texts_stay_as_they_are():
    assert built([HALF, "${a}", "???"])[1:] == ["${a}", "???"]


@pytest.mark.parametrize(
    ("argument", "cause"),
    [({"_target_": "absent.Thing"}, "absent.Thing"), ({**HALF, "_args_": [1, 0]}, "ZeroDivision")],
)
def test_a_fault_names_its_key_and_cause(argument, cause):
    with pytest.raises(ComponentError, match=f"model.gate.*an argument cannot be built.*{cause}"):
        built(argument)


def test_it_needs_no_hydra():
    script = f"""
import sys
from moebench.core.components import Component
assert Component.parse("k", {{"_target_": "builtins.dict", "x": {HALF}}}).build()["x"] == 0.5
assert "hydra" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
