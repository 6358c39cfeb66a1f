import subprocess
import sys
from pathlib import Path

import passing_oracle as oracle
import pytest
import torch
from passing_oracle import MESSAGES, REDUCERS, assert_same, leaf, random_block

import dglsampler as ds
import dglsampler.function as fn


def fill(g, name, shapes, dtype=torch.float32):
    operands = []
    for field, target, shape in zip("ab", oracle.targets_of(name), shapes):
        operands.append(leaf(oracle.rows_of(g, target), *shape, device=g.device, dtype=dtype))
        oracle.data_of(g, target)[field] = operands[-1]
    return operands


def message(module, name):
    return getattr(module, name)(*"ab"[: len(oracle.targets_of(name))], "m")


def update(g, name, reducer, module=fn):
    if reducer is None:
        g.apply_edges(message(module, name))
        return g.edata["m"]
    g.update_all(message(module, name), getattr(module, reducer)("m", "out"))
    return g.dstdata["out"]


def expected(g, name, reducer, operands):
    messages = oracle.builtin_messages(g, name, operands)
    if reducer is None:
        return messages
    return oracle.reduce(g.edges()[1], g.num_dst_nodes(), messages, reducer)


@pytest.mark.parametrize("reducer", [*REDUCERS, None])
@pytest.mark.parametrize("name", MESSAGES)
def test_every_builtin_with_every_reducer(device, name, reducer):
    g = random_block(device=device)
    operands = fill(g, name, [(2, 3), (1, 3)])
    assert_same(update(g, name, reducer), expected(g, name, reducer, operands), operands)


@pytest.mark.parametrize("reducer", [*REDUCERS, None])
@pytest.mark.parametrize("name", MESSAGES)
def test_every_builtin_equals_dgl(dgl, name, reducer):
    # No parallel edges: DGL does not say which of two equal messages gets the gradient.
    pairs = torch.randperm(30)[:18]
    g = ds.create_block((pairs // 5, pairs % 5), 7, 5)
    operands = fill(g, name, [(2, 3), (1, 3)])
    theirs = update(g.to_dgl(), name, reducer, dgl.function)
    with ds.use_backend("cpu"):
        assert_same(update(g, name, reducer), theirs, operands)
        assert_same(update(g, name, reducer, dgl.function), theirs)
    assert_same(update(g.to_dgl(), name, reducer), theirs, operands)
    assert message(fn, name).name == message(dgl.function, name).name


@pytest.mark.parametrize("name", ["u_mul_e", "e_div_v"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(5,), ()],
        [(3, 4), ()],
        [(3, 4), (4,)],
        [(3, 4), (3, 1)],
        [(1, 20), (3, 1)],
        [(2, 1, 3), (1, 5, 1)],
        [(100,), (1,)],
        [(1100,), (1,)],
        [(5, 300), (5, 1)],
        [(0,), (1,)],
    ],
    ids=str,
)
def test_broadcasting_and_widths(device, name, shapes):
    g = random_block(device=device, idtype=torch.int32)
    operands = fill(g, name, shapes)
    assert_same(update(g, name, "sum"), expected(g, name, "sum", operands), operands, 2e-4)


@pytest.mark.parametrize("shape", [(), (1,), (17,), (4, 32), (3, 33), (1500,)], ids=str)
def test_dot_keeps_its_axis(device, shape):
    g = random_block(device=device)
    operands = fill(g, "u_dot_v", [shape, shape])
    assert_same(update(g, "u_dot_v", None), expected(g, "u_dot_v", None, operands), operands, 1e-4)


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float16, 4e-3), (torch.bfloat16, 4e-2)]
)
def test_float_types(device, dtype, tolerance, reducer):
    g = random_block(device=device)
    operands = fill(g, "u_mul_e", [(18,), (1,)], dtype)
    out = update(g, "u_mul_e", reducer)
    assert out.dtype == dtype
    assert_same(out, expected(g, "u_mul_e", reducer, operands), operands, tolerance)


@pytest.mark.parametrize("reducer", ["sum", "max", "min"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int8, torch.uint8])
def test_integers(device, dtype, reducer):
    g = random_block(device=device)
    low, high = (-5, 5) if dtype.is_signed else (0, 20 if reducer == "sum" else 256)
    g.srcdata["a"] = x = torch.randint(low, high, (7, 3)).to(device, dtype)
    out = update(g, "copy_u", reducer)
    assert out.dtype == dtype
    assert_same(out, expected(g, "copy_u", reducer, [x]), tolerance=0)


@pytest.mark.parametrize("reducer", REDUCERS)
def test_rows_of_very_different_length(device, reducer):
    dst = torch.cat([torch.full((n,), v) for v, n in enumerate([64, 700, 0, 65, 1, 129])])
    dst = dst[torch.randperm(len(dst))]
    g = ds.create_block((torch.randint(3, dst.shape), dst), 3, 6, device=device)
    operands = fill(g, "u_mul_e", [(5,), ()])
    assert_same(
        update(g, "u_mul_e", reducer), expected(g, "u_mul_e", reducer, operands), operands, 2e-4
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, 1:5],
        lambda x: x[:, ::2],
        lambda x: x.T[:7, :4],
        lambda x: x[:1, :4].expand(7, 4),
    ],
)
def test_non_contiguous_fields(device, view):
    g = random_block(device=device)
    table = leaf(7, 8, device=device)
    g.srcdata["a"] = view(table)
    assert_same(update(g, "copy_u", "max"), expected(g, "copy_u", "max", [view(table)]), [table])


@pytest.mark.parametrize("name", ["copy_u", "copy_e"])
def test_results_can_be_changed_in_place(device, name):
    g = random_block(device=device)
    (x,) = fill(g, name, [(3,)])
    before = x.detach().clone()
    for reducer in ("max", None):
        assert_same(update(g, name, reducer).relu_(), expected(g, name, reducer, [x]).relu(), [x])
    assert torch.equal(x, before)


def test_old_names_warn_and_work():
    with pytest.warns(DeprecationWarning, match="copy_u"):
        assert fn.copy_src(src="h", out="m") == fn.copy_u("h", "m")
    with pytest.warns(DeprecationWarning, match="copy_e"):
        assert fn.copy_edge("h", "m") == fn.copy_e("h", "m")
    with pytest.warns(DeprecationWarning, match="u_mul_e"):
        assert fn.src_mul_edge("h", "w", "m") == fn.u_mul_e("h", "w", "m")


def test_builtins_have_dgls_fields():
    built = fn.e_dot_v("a", "b", "c")
    assert isinstance(built, fn.BinaryMessageFunction) and isinstance(built, fn.MessageFunction)
    assert (built.lhs, built.rhs, built.lhs_field, built.rhs_field, built.out_field) == (
        2,
        1,
        *"abc",
    )
    assert (fn.copy_u("a", "b").target, fn.copy_u("a", "b").in_field) == (0, "a")
    assert (fn.max("a", "b").name, fn.max("a", "b").msg_field) == ("max", "a")


def test_generated_files_are_current():
    script = Path(__file__).parents[2] / "builtins" / "generate.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
