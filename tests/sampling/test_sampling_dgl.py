"""The samplers inside real DGL."""

import pickle

import pytest
import torch
from sampling_support import (
    academic_graph,
    academic_spec,
    assert_edges_exist,
    chain_spec,
    contents,
    edges_of,
    random_graph,
    sum_model,
)

import dglsampler as ds

pytestmark = pytest.mark.filterwarnings("ignore:.*(affinity|worker processes|fork)")


@pytest.fixture(params=["neighbor", "walk"])
def two_hops(request):
    def make(g, fanout, **options):
        if request.param == "neighbor":
            return ds.NeighborSampler([fanout, fanout], **options)
        return ds.WalkTreeSampler(chain_spec(g, [fanout, fanout]), **options)

    return make


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("options", [{}, {"static_sizes": True}, {"induced": True}])
def test_a_dgl_graph_gives_the_same_sample_as_dgl_objects(dgl, idtype, options):
    g = academic_graph(idtype=idtype)
    sampler = ds.WalkTreeSampler(academic_spec(g, 2, "RANDOM_WEIGHTED"), **options)
    ours, theirs = (sampler.sample(graph, [1, 5], batch=0) for graph in (g, g.to_dgl()))
    assert contents(pickle.loads(pickle.dumps(theirs))) == contents(ours)
    for graph in [theirs[2]] if "induced" in options else theirs[2]:
        assert isinstance(graph, dgl.DGLGraph)
        assert (graph.is_block, graph.idtype) == ("induced" not in options, idtype)


@pytest.mark.parametrize("make", [random_graph, academic_graph])
def test_full_fanout_equals_dgls_sampler(dgl, make):
    g = make().to_dgl()
    seeds = torch.tensor([3, 0, 9]) if g.is_homogeneous else {"paper": torch.tensor([3, 0, 9])}
    ours = ds.NeighborSampler([-1, -1]).sample(g, seeds)
    theirs = dgl.dataloading.NeighborSampler([-1, -1], fused=False).sample(g, seeds)
    assert [type(part) for part in ours] == [type(part) for part in theirs]
    for block, expected in zip(ours[2], theirs[2], strict=True):
        assert (block.ntypes, block.canonical_etypes) == (
            expected.ntypes,
            expected.canonical_etypes,
        )
        for etype in g.canonical_etypes:
            assert sorted(edges_of(block, etype)) == sorted(edges_of(expected, etype))
    torch.testing.assert_close(sum_model(ours[2]), sum_model(theirs[2]))


def test_dgls_layers_run_forward_and_backward(dgl, two_hops):
    g, seeds = dgl.add_self_loop(random_graph().to_dgl()), torch.tensor([2, 30, 2])
    layers = [dgl.nn.GATConv(3, 4, 1).double(), dgl.nn.SAGEConv(4, 2, "pool").double()]
    table = g.ndata["x"].requires_grad_()
    blocks = two_hops(g, -1).sample(g, seeds)[2]
    sampled = layers[1](blocks[1], layers[0](blocks[0], blocks[0].srcdata["x"]).flatten(1))
    whole = layers[1](g, layers[0](g, table).flatten(1))[seeds]
    torch.testing.assert_close(sampled, whole)
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), table) for out in (sampled, whole)))


@pytest.mark.parametrize("workers", [0, 2])
def test_in_dgls_loader_with_prefetching(dgl, two_hops, workers):
    g = random_graph().to_dgl()
    prefetch = {"prefetch_node_feats": ["x"], "prefetch_labels": ["label"]}
    sampler = two_hops(g, 3, seed=0, prefetch_edge_feats=["time"], **prefetch)
    seeds = torch.tensor([0, 1] * 4)
    loader = dgl.dataloading.DataLoader(g, seeds, sampler, batch_size=2, num_workers=workers)
    samples = []
    for _ in range(2):
        for inputs, outputs, blocks in loader:
            assert torch.equal(blocks[0].srcdata["x"], g.ndata["x"][inputs])
            assert torch.equal(blocks[-1].dstdata["label"], outputs)
            for name in ("time", "weight"):
                assert torch.equal(blocks[0].edata[name], g.edata[name][blocks[0].edata["_ID"]])
            assert_edges_exist(g, blocks[0])
            samples.append(str(contents((inputs, outputs, blocks))))
    assert len(set(samples)) == 8


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("induced", [False, True])
def test_several_types_in_dgls_loader(dgl, workers, induced):
    g = academic_graph().to_dgl()
    prefetch = {"prefetch_node_feats": {"author": ["x"]}, "prefetch_labels": {"paper": ["label"]}}
    sampler = ds.WalkTreeSampler(academic_spec(g), induced=induced, **prefetch)
    seeds = {"paper": torch.arange(8)}
    for inputs, _, sampled in dgl.dataloading.DataLoader(
        g, seeds, sampler, batch_size=4, num_workers=workers
    ):
        graph = sampled if induced else sampled[0]
        for ntype, ids in inputs.items():
            assert torch.equal(graph.nodes[ntype].data["x"], g.nodes[ntype].data["x"][ids])
        for name in ("writes", "cites") if induced else ("writes", "rev_writes"):
            edges, stored = graph.edges[name].data, g.edges[name.removeprefix("rev_")].data
            assert torch.equal(edges["time"], stored["time"][edges["_ID"]])


@pytest.mark.parametrize("workers", [0, 2])
def test_edge_prediction_hides_the_seed_edges_and_their_reverses(dgl, two_hops, workers):
    src, dst = random_graph().edges()
    g, reverse = (
        dgl.graph((torch.cat([src, dst]), torch.cat([dst, src]))),
        torch.arange(600).roll(300),
    )
    sampler = dgl.dataloading.as_edge_prediction_sampler(
        two_hops(g, -1),
        exclude="reverse_id",
        reverse_eids=reverse,
        negative_sampler=dgl.dataloading.negative_sampler.Uniform(2),
    )
    loader = dgl.dataloading.DataLoader(
        g, torch.arange(20), sampler, batch_size=10, num_workers=workers
    )
    for _, pairs, negatives, blocks in loader:
        assert torch.equal(blocks[-1].dstdata["_ID"], pairs.ndata["_ID"])
        assert negatives.num_edges() == 20
        hidden = {*pairs.edata["_ID"].tolist(), *reverse[pairs.edata["_ID"]].tolist()}
        for block in blocks:
            incoming = set(g.in_edges(block.dstdata["_ID"], form="eid").tolist())
            assert set(block.edata["_ID"].tolist()) == incoming - hidden


def test_node_subgraph_equals_dgls(dgl):
    g, nodes = academic_graph().to_dgl(), {"paper": [9, 1, 4, 20, 7], "author": list(range(15))}
    ours, theirs = ds.node_subgraph(g, nodes), dgl.node_subgraph(g, nodes)
    for etype in g.canonical_etypes:
        assert sorted(edges_of(ours, etype)) == sorted(edges_of(theirs, etype))
    torch.testing.assert_close(sum_model([ours]), sum_model([theirs]))


def test_a_changed_dgl_graph_is_seen(dgl):
    g, sampler = dgl.graph(([1], [0])), ds.NeighborSampler([-1])
    assert sampler.sample(g, [0])[0].tolist() == [0, 1]
    g.add_edges([2], [0])
    assert sampler.sample(g, [0])[0].tolist() == [0, 1, 2]
