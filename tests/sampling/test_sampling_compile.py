"""Every sampling kernel builds for real GPUs, on a machine that need not have one."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import triton
from triton.backends.compiler import GPUTarget
from dglsampler.backends.triton.sampling import _draw, _induce, _relabel, _weighted

INT32_ARRAYS = {"indptr", "earliest", "listed", "places", "local"}
SIZES = {"num_known", "count", "size"}
rows, span = _weighted.GPU_TILE
variants = [
    (_draw.count_edges, 4, {"block": _draw.GPU_TILE}),
    (_draw.pick_edges, 4, {"block": _draw.GPU_TILE}),
    (_weighted.pick_by_weight, 1, {"block": rows, "span": span}),
    (_relabel.mark_listed, 4, {"block": _relabel.GPU_TILE}),
    (_relabel.number_nodes, 4, {"block": _relabel.GPU_TILE}),
]
rows, span = _induce.GPU_TILE
for flag in (False, True):
    variants.append((_relabel.claim_slots, 4, {"dense": flag, "block": _relabel.GPU_TILE}))
    variants.append((_induce.induce_edges, 4, {"writes": flag, "block": rows, "span": span}))
for kernel, warps, constants in variants:
    signature = {
        name: "constexpr" if name in constants
        else "i32" if name in SIZES
        else "*i32" if name in INT32_ARRAYS
        else "*i64"
        for name in kernel.arg_names
    }
    source = triton.compiler.ASTSource(kernel, signature, constants)
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    built = triton.compile(source, target=target, options={"num_warps": warps})
    print(kernel.__name__, len(built.asm["cubin"]))
"""


@pytest.mark.parametrize("architecture", [80, 90])
def test_kernels_compile_ahead_of_time(architecture):
    pytest.importorskip("triton", minversion="3.6")
    # Kernels defined under the interpreter cannot be compiled, so this takes a fresh process.
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    command = [sys.executable, "-c", SCRIPT, str(architecture)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
    sizes = [int(line.split()[1]) for line in result.stdout.splitlines()]
    assert len(sizes) == 9
    assert min(sizes) > 0
