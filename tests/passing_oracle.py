"""Message passing as plain loops over nodes in float64 torch, sharing no code with the package."""

import operator
from itertools import permutations

import torch

import dglsampler as ds

OPERATORS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "dot": lambda a, b: (a * b).sum(-1, keepdim=True) if a.dim() > 1 else a * b,
}
BINARY = [f"{a}_{op}_{b}" for a, b in permutations("uve", 2) for op in OPERATORS]
MESSAGES = ["copy_u", "copy_e", *BINARY]
REDUCERS = ["sum", "mean", "max", "min"]


def random_block(num_src=7, num_dst=6, num_edges=18, device="cpu", idtype=torch.int64):
    """The last node on each side has no edges. Parallel edges are likely."""
    src, dst = torch.randint(num_src - 1, (num_edges,)), torch.randint(num_dst - 1, (num_edges,))
    return ds.create_block((src, dst), num_src, num_dst, idtype=idtype, device=device)


def leaf(*shape, device="cpu", dtype=torch.float32):
    """Away from zero, so that it can divide."""
    values = (torch.rand(shape, dtype=torch.float64) + 0.5) * (torch.randint(2, shape) * 2 - 1)
    return values.to(device, dtype).requires_grad_()


def data_of(g, target):
    return {"u": g.srcdata, "v": g.dstdata, "e": g.edata}[target]


def rows_of(g, target):
    return {"u": g.num_src_nodes, "v": g.num_dst_nodes, "e": g.num_edges}[target]()


def on_edges(g, target, x):
    src, dst = g.edges()
    return x if target == "e" else x[(src if target == "u" else dst).long()]


def targets_of(name):
    return [name[-1]] if name.startswith("copy") else [name[0], name[-1]]


def builtin_messages(g, name, operands):
    values = [on_edges(g, target, x.double()) for target, x in zip(targets_of(name), operands)]
    if len(values) == 1:
        return values[0]
    rank = max(x.dim() for x in values)
    a, b = (x.reshape(len(x), *[1] * (rank - x.dim()), *x.shape[1:]) for x in values)
    return OPERATORS[name.split("_")[1]](a, b)


def reduce(dst, num_dst, messages, reducer):
    rows = []
    for node in range(num_dst):
        mail = messages[dst == node]
        if reducer == "sum" or len(mail) == 0:
            rows.append(mail.sum(0))
        elif reducer == "mean":
            rows.append(mail.mean(0))
        else:
            first_best = getattr(mail, f"arg{reducer}")(0, keepdim=True)
            rows.append(mail.gather(0, first_best)[0])
    return torch.stack(rows)


def softmax(groups, scores):
    weights = torch.zeros_like(scores)
    for node in groups.unique():
        members = (groups == node).nonzero()[:, 0]
        weights = weights.index_copy(0, members, scores[members].softmax(0))
    return weights


class Edges:
    """An edge batch for running a message function as plain torch."""

    def __init__(self, g):
        self.src = {name: on_edges(g, "u", x) for name, x in g.srcdata.items()}
        self.dst = {name: on_edges(g, "v", x) for name, x in g.dstdata.items()}
        self.data = {name: x.clone() for name, x in g.edata.items()}
        self._destinations = g.edges()[1]

    def softmax(self, scores):
        return softmax(self._destinations, scores)

    def __len__(self):
        return len(self._destinations)


def assert_same(actual, expected, leaves=(), tolerance=2e-5):
    """Equal values, and equal gradients for `leaves` under one random cotangent."""
    close = {"rtol": tolerance, "atol": tolerance, "equal_nan": True}
    torch.testing.assert_close(actual.double().cpu(), expected.double().cpu(), **close)
    if not leaves or not expected.requires_grad:
        return
    cotangent = torch.randn(actual.shape).to(actual)
    ours, theirs = (
        torch.autograd.grad(y, leaves, cotangent.to(y), retain_graph=True, materialize_grads=True)
        if y.requires_grad
        else [torch.zeros_like(x) for x in leaves]
        for y in (actual, expected)
    )
    for mine, reference in zip(ours, theirs):
        torch.testing.assert_close(mine, reference, **close)
