"""Graphs, specs and independent checks that the sampling tests share."""

import collections
import itertools

import scipy.stats
import torch

import dglsampler as ds

CITES, WRITES = ("paper", "cites", "paper"), ("author", "writes", "paper")
EMPLOYS = ("school", "employs", "author")


def random_graph(device="cpu", nodes=40, edges=300, seed=0, idtype=torch.int64):
    """A skewed multigraph with self-loops, isolated nodes, weights and times."""
    generator = torch.Generator().manual_seed(seed)
    src, dst = (torch.rand(2, edges, generator=generator) ** 2 * (nodes - 2)).long()
    g = ds.graph((src, dst), num_nodes=nodes, idtype=idtype)
    return _with_fields(g, generator).to(device)


def academic_graph(device="cpu", seed=0, idtype=torch.int64):
    generator = torch.Generator().manual_seed(seed)
    counts = {"paper": 30, "author": 20, "school": 4}
    edges = {
        etype: tuple(torch.randint(counts[end], (size,), generator=generator) for end in etype[::2])
        for etype, size in ((CITES, 150), (WRITES, 80), (EMPLOYS, 25))
    }
    return _with_fields(ds.heterograph(edges, counts, idtype=idtype), generator).to(device)


def _with_fields(g, generator):
    for etype in g.canonical_etypes:
        count = g.num_edges(etype)
        weights, kept = torch.rand(2, count, generator=generator)
        g.edges[etype].data["weight"] = weights**4 * (kept > 0.15)
        g.edges[etype].data["mask"] = kept < 0.7
        g.edges[etype].data["time"] = torch.randint(50, (count,), generator=generator)
    for ntype in g.ntypes:
        count = g.num_nodes(ntype)
        g.nodes[ntype].data["x"] = torch.rand(count, 3, generator=generator, dtype=torch.float64)
        g.nodes[ntype].data["label"] = torch.arange(count)
        g.nodes[ntype].data["born"] = torch.randint(50, (count,), generator=generator)
    return g


def star(degree, device="cpu", **fields):
    """Edge i goes from node i + 1 to node 0."""
    g = ds.graph((torch.arange(1, degree + 1), torch.zeros(degree, dtype=torch.int64)))
    for name, values in fields.items():
        g.edata[name] = torch.as_tensor(values)
    return g.to(device)


def chain_spec(g, fanouts, strategy=None, edge_dir="in", relation="_E"):
    root = ds.SamplingSpecBuilder(g, edge_dir=edge_dir).seed()
    root.sample(list(fanouts), relation, strategy=strategy)
    return root.build()


def academic_spec(g, fanout=3, strategy=None):
    """Branches, a reverse step and a join."""
    root = ds.SamplingSpecBuilder(g).seed("paper")
    cited = root.sample(fanout, "cites", strategy=strategy)
    cited.sample(fanout, "cites", strategy=strategy)
    authors = root.join([cited]).sample(fanout, "writes", strategy=strategy)
    authors.sample(fanout, "employs", strategy=strategy)
    authors.sample(fanout, "rev_writes", strategy=strategy)
    return root.build()


def graphs_of(result):
    return result[2] if isinstance(result[2], list) else [result[2]]


def edges_of(block, etype=None):
    """(parent's source, parent's destination, parent's edge id) of each edge."""
    src_type, _, dst_type = etype = block.to_canonical_etype(etype)
    src, dst = block.edges(etype=etype)
    src_view, dst_view = (block.srcnodes, block.dstnodes) if block.is_block else (block.nodes,) * 2
    ends = src_view[src_type].data["_ID"][src], dst_view[dst_type].data["_ID"][dst]
    return list(zip(*(ids.tolist() for ids in (*ends, block.edges[etype].data["_ID"]))))


def eids_of(result):
    return sorted(graphs_of(result)[-1].edata["_ID"].tolist())


def contents(result):
    """Everything about a sample's structure, order included."""
    return [
        (
            [g.nodes[ntype].data["_ID"].tolist() for ntype in g.ntypes],
            [[end.tolist() for end in g.edges(etype=etype)] for etype in g.canonical_etypes],
            [g.edges[etype].data["_ID"].tolist() for etype in g.canonical_etypes],
        )
        for g in graphs_of(result)
    ]


def assert_edges_exist(g, block):
    for etype in block.canonical_etypes:
        is_reverse = etype not in g.canonical_etypes
        stored = (etype[2], etype[1].removeprefix("rev_"), etype[0]) if is_reverse else etype
        ends = [end.tolist() for end in g.edges(etype=stored)][:: -1 if is_reverse else 1]
        for src, dst, eid in edges_of(block, etype):
            assert (ends[0][eid], ends[1][eid]) == (src, dst)


def assert_chained(blocks, seeds):
    expected = seeds
    for block in reversed(blocks):
        for ntype in block.dsttypes:
            src, dst = block.srcnodes[ntype].data["_ID"], block.dstnodes[ntype].data["_ID"]
            assert dst.tolist() == list(expected.get(ntype, []))
            assert src[: len(dst)].tolist() == dst.tolist()
            added = src[len(dst) :].tolist()
            assert len(set(added) - set(dst.tolist())) == len(added)
        expected = {ntype: block.srcnodes[ntype].data["_ID"].tolist() for ntype in block.srctypes}


def sum_model(graphs):
    """Each layer adds to a node the tanh of its neighbours' sum, in plain torch."""
    first = graphs[0]
    view = first.srcnodes if first.is_block else first.nodes
    state = {ntype: view[ntype].data["x"] for ntype in dict.fromkeys(first.ntypes)}
    for g in graphs:
        count = g.num_dst_nodes if g.is_block else g.num_nodes
        output = {ntype: values[: count(ntype)] for ntype, values in state.items()}
        for etype in g.canonical_etypes:
            src, dst = (end.long() for end in g.edges(etype=etype))
            messages = state[etype[0]][src].mul(0.1).tanh()
            output[etype[2]] = output[etype[2]].index_add(0, dst, messages)
        state = output
    return state


def successive_draws(weights, count):
    """The exact probability of each ordered outcome of drawing without replacement."""
    outcomes = {}
    for order in itertools.permutations([i for i, weight in enumerate(weights) if weight], count):
        outcomes[order] = 1.0
        for turn, edge in enumerate(order):
            left = sum(weight for i, weight in enumerate(weights) if i not in order[:turn])
            outcomes[order] *= weights[edge] / left
    return outcomes


def assert_distributed(rows, probabilities):
    """A chi-square test of the rows, as tuples. Outcomes too rare to test must be rare."""
    seen = collections.Counter(map(tuple, rows.tolist()))
    assert set(seen) <= {outcome for outcome, chance in probabilities.items() if chance > 1e-9}
    tested = [outcome for outcome, chance in probabilities.items() if chance > 1e-9]
    expected = torch.tensor([probabilities[outcome] for outcome in tested], dtype=torch.float64)
    expected *= len(rows) / expected.sum()
    assert scipy.stats.chisquare([seen[outcome] for outcome in tested], expected).pvalue > 1e-4
