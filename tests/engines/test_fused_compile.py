"""What the interpreter cannot show, read from the code that Triton compiles. Needs no GPU."""

import functools
import re
import subprocess
import sys
from unittest import mock

import pytest

from moebench.engines.triton.engine import FusedEngine
from moebench.engines.triton.layout import TILES
from tests.engines.test_fused import RECIPE, new_job, random_rows

pytestmark = pytest.mark.heavy
triton = pytest.importorskip("triton")
each_card = pytest.mark.parametrize("capability", [80, 90])
each_tile = pytest.mark.parametrize("tile", TILES, ids=str)


@functools.cache
def compiled(tile, capability):
    """The kernel, for the very arguments and options that an engine launches it with."""
    from triton.backends.compiler import GPUTarget

    job = new_job(random_rows(3, 5), hidden=tile.hidden, experts=tile.experts)
    engine = FusedEngine([job], RECIPE, "cpu")
    kernel = engine.kernel
    if not isinstance(kernel, triton.JITFunction):
        pytest.skip("TRITON_INTERPRET is set")
    engine.kernel = mock.MagicMock()
    engine.run_epochs(0, 1)
    arguments, options = engine.kernel[0].call_args
    with mock.patch("triton.runtime.jit.driver") as driver:
        driver.active.get_current_device.return_value = f"sm_{capability}"
        driver.active.get_current_target.return_value = GPUTarget("cuda", capability, 32)
        return kernel.warmup(*arguments, grid=(1,), **options)


def dumped(kernel, option, folder):
    path = folder / "kernel.cubin"
    path.write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, option, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@each_card
@each_tile
def test_a_step_sees_the_stores_of_the_one_before(tile, capability, tmp_path):
    kernel = compiled(tile, capability)
    machine_code = dumped(kernel, "-sass", tmp_path)
    assert f"sm_{capability}" in machine_code
    assert "STG.E.128" in machine_code  # vectorised
    assert not re.search(r"LDG\S*CONSTANT|LDGSTS", machine_code)  # not coherent; asynchronous
    # Indented once more than the function's body: the loop over steps ends on a barrier.
    assert re.search(r"\n {6}\w+\.barrier.*\n {6}scf\.yield", kernel.asm["ttgir"])


@each_tile
def test_offsets_are_multiplied_in_64_bits(tile):
    products = re.findall(r"arith\.muli .* : (\S+)", compiled(tile, 90).asm["ttir"])
    assert f"tensor<{tile.cells}x1xi64>" in products
    assert f"tensor<{tile.cells}x1xi32>" not in products
    assert products.count("i32") == 1  # the count of experts, rounded up


@each_card
@each_tile
def test_the_upper_layers_stay_on_chip(tile, capability, tmp_path):
    usage = dumped(compiled(tile, capability), "-res-usage", tmp_path)
    spilt_bytes = int(re.search(r"STACK:(\d+)", usage)[1])
    assert spilt_bytes <= (0 if tile == TILES[0] else 512)


@each_card
def test_the_loops_over_a_row_change_no_layout(capability):
    """Each change would cost barriers for every few cells."""
    loops = re.findall(
        r"\n {6}\S+ = scf\.for .*?\n {6}}", compiled(TILES[0], capability).asm["ttgir"], re.S
    )
    assert len(loops) == 2
    assert not any("convert_layout" in loop for loop in loops)


def test_importing_the_engine_does_not_import_triton():
    code = "import sys, moebench.engines.triton.engine; sys.exit('triton' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
