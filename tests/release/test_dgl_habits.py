"""Things that DGL programs do without a thought."""

import pytest
import torch

import dglsampler as ds
import dglsampler.function as fn


def ring(count, idtype=torch.int64):
    nodes = torch.arange(count)
    g = ds.graph((nodes, (nodes + 1) % count), idtype=idtype)
    g.ndata["h"], g.edata["w"] = torch.randn(count, 2), torch.randn(count)
    return g


def same_in_both(g, program):
    torch.testing.assert_close(program(g.local_var()), program(g.to_dgl()))


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_fields_are_read_and_written_by_id(dgl, idtype):
    ids = torch.tensor([4, 1], dtype=idtype)

    def program(g):
        before = g.ndata["h"]
        g.nodes[ids].data["h"] = torch.ones(2, 2)
        g.nodes[[2], "_N"].data["new"] = torch.tensor([7])
        g.edges[ids, ids + 1].data["w"] = torch.zeros(2)
        parts = g.nodes[3].data["h"], g.edges[[0, 1]].data["w"], g.nodes[:].data["h"]
        return before, dict(g.ndata), dict(g.edata), parts

    same_in_both(ring(6, idtype), program)


def test_a_bad_write_by_id_changes_nothing():
    g = ring(6)
    before = g.ndata["h"]
    with pytest.raises(ValueError, match="2 chosen nodes"):
        g.nodes[[0, 1]].data.update(h=torch.ones(2, 2), x=torch.ones(3))
    with pytest.raises(IndexError, match="got 6"):
        g.nodes[[6]]
    with pytest.raises(TypeError, match="all the nodes"):
        del g.nodes[[0]].data["h"]
    assert list(g.ndata) == ["h"] and g.ndata["h"] is before


def test_filters(dgl):
    def rising(edges):
        return edges.src["h"][:, 0] + edges.data["w"] < edges.dst["h"][:, 0]

    def program(g):
        some = torch.tensor([9, 2, 17, 5, 11])
        nodes = [g.filter_nodes(lambda x: x.data["h"][:, 0] > 0, *ids) for ids in ((), (some,))]
        return nodes, [g.filter_edges(rising, *ids) for ids in ((), (some,), ((some, some + 1),))]

    same_in_both(ring(20), program)


@pytest.mark.parametrize("part", ["edge_type_subgraph", "node_type_subgraph"])
def test_type_subgraphs_share_their_parents_fields(dgl, part):
    g = ds.heterograph({("u", "buys", "i"): ([0, 1], [0, 0]), ("t", "tags", "i"): ([0], [0])})
    g.nodes["u"].data["h"] = torch.ones(2, 1)

    def program(g):
        sub = getattr(g, part)(["buys"] if part.startswith("edge") else ["u", "i"])
        g.nodes["u"].data["h"] = torch.full((2, 1), 3.0)
        sub.update_all(fn.copy_u("h", "m"), fn.sum("m", "h"))
        return g.nodes["i"].data["h"]

    same_in_both(g, program)


def test_copies_keep_attributes_and_not_later_fields(dgl):
    def program(g):
        g.num_classes = 3
        g.to("cpu").ndata["copy"] = torch.ones(4)
        g.to(g.device).ndata["same"] = torch.ones(4)
        g.formats("csc").ndata["shared"] = torch.ones(4)
        return dict(g.ndata), [each.num_classes for each in (g.local_var(), g.clone(), g.int())]

    same_in_both(ring(4), program)


def test_a_pooled_batch_is_divided_again(dgl):
    batch = ds.batch([ring(4), ring(5)])
    for module, whole in ((ds, batch), (dgl, batch.to_dgl())):
        pooled = module.node_subgraph(whole, [0, 1, 4, 5, 6])
        pooled.set_batch_num_nodes(torch.tensor([2, 3]))
        expected = torch.stack([batch.ndata["h"][:2].sum(0), batch.ndata["h"][4:7].sum(0)])
        torch.testing.assert_close(ds.sum_nodes(pooled, "h"), expected)
        assert [g.num_edges() for g in ds.unbatch(pooled)] == [1, 2]
        pooled.set_batch_num_edges(torch.tensor([1, 2]))
        assert pooled.batch_num_edges().tolist() == [1, 2]


@pytest.mark.parametrize("counts", [[], [1, 2], [5, -1], [2**62] * 4 + [4]])
def test_batch_counts_must_cover_the_graph(counts):
    g = ring(4)
    with pytest.raises(ValueError, match="add up to 4"):
        g.set_batch_num_nodes(counts)
    with pytest.raises(ValueError, match="nodes first"):
        g.set_batch_num_edges([2, 2])
    assert g.batch_size == 1


@pytest.mark.parametrize("num_workers", [0, 2])
def test_the_graph_loader_equals_dgls(dgl, num_workers):
    ours = [(ring(3 + i), {"label": i, "target": torch.randn(2)}) for i in range(5)]
    theirs = [(g.to_dgl(), rest) for g, rest in ours]

    def contents(loader):
        return [(g.edges(), g.ndata["h"], g.batch_num_nodes(), rest) for g, rest in loader]

    expected = contents(dgl.dataloading.GraphDataLoader(theirs, batch_size=2))
    for dataset in (ours, theirs):
        loader = ds.GraphDataLoader(dataset, batch_size=2, num_workers=num_workers)
        torch.testing.assert_close(contents(loader), expected)


def test_the_graph_loader_splits_an_epoch_among_ranks(monkeypatch):
    def share(rank, epoch):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
        dataset = [(ring(3), i) for i in range(20)]
        loader = ds.GraphDataLoader(dataset, use_ddp=True, shuffle=True, batch_size=4)
        loader.set_epoch(epoch)
        return torch.cat([labels for _, labels in loader]).tolist()

    assert sorted(share(0, 1) + share(1, 1)) == list(range(20))
    assert share(0, 1) != share(0, 2)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_freed_memory_is_an_error_and_not_a_crash(backend):
    g = ring(100)
    g.ndata["h"].untyped_storage().resize_(0)
    with ds.use_backend(backend), pytest.raises(ValueError, match="freed"):
        g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))


def test_forward_mode_tangents_are_refused_and_not_lost():
    g, forward_ad = ring(5000), torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        g.ndata["h"] = forward_ad.make_dual(g.ndata["h"], torch.ones(5000, 2))
        g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))


def test_what_needs_dgl_says_so(dgl, tmp_path):
    dgl.save_graphs(str(tmp_path / "g.bin"), ring(3).to_dgl())
    with pytest.raises(ValueError, match="load_graphs"):
        ds.load(tmp_path / "g.bin")
    with ds.accelerate(), pytest.raises(AttributeError, match="to_dgl"):
        dgl.khop_in_subgraph(ring(3), 0, 1)
