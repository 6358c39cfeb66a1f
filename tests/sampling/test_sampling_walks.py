import collections

import pytest
import torch
from sampling_support import (
    academic_graph,
    academic_spec,
    assert_chained,
    assert_edges_exist,
    chain_spec,
    edges_of,
    eids_of,
    random_graph,
    star,
    sum_model,
)

import dglsampler as ds
from dglsampler import EdgeSampling


def descendants(tree):
    for name, child in tree.next_steps:
        yield tree, name, child
        yield from descendants(child)


@pytest.mark.parametrize("mode", list(EdgeSampling))
def test_modes_below_the_fanout(device, mode):
    g = star(3, device)
    child = ds.WalkTreeSampler(chain_spec(g, [7]), mode).walk_tree(g, [0, 0]).next_steps[0][1]
    for eids, valid in zip(child.eids, child.valid_mask):
        counts = sorted(collections.Counter(eids[valid].tolist()).values())
        if mode is EdgeSampling.WO_REPLACEMENT_WO_REPEAT:
            assert counts == [1, 1, 1]
        else:
            assert counts == [2, 2, 3] if mode is EdgeSampling.WO_REPLACEMENT else sum(counts) == 7


@pytest.mark.parametrize("method", ["sample", "walk_tree"])
@pytest.mark.parametrize(
    ("mode", "remedy"), [("w_replacement", "W_ORPHANS"), ("wo_replacement", "WO_REPEAT")]
)
def test_strict_modes_name_the_orphan(device, method, mode, remedy):
    g = ds.graph(([4], [0])).to(device)
    with pytest.raises(ValueError, match=f"node 4 has none.*{remedy}"):
        getattr(ds.WalkTreeSampler(chain_spec(g, [2, 2]), mode), method)(g, [0])


def test_tree_shapes_masks_and_edges(device):
    g = random_graph(device, edges=90)
    tree = ds.WalkTreeSampler(chain_spec(g, [4, -1, 2])).walk_tree(g, [0, 39, 7])
    src, dst = g.edges()
    for (parent, name, child), width in zip(descendants(tree), (4, None, 2), strict=True):
        valid, degrees = child.valid_mask, g.in_degrees()[parent.nodes] * parent.valid_mask
        assert name == "_E"
        assert valid.shape == child.nodes.shape == (*parent.nodes.shape, width or degrees.max())
        assert torch.equal(valid.sum(-1), degrees.clamp(max=valid.shape[-1]))
        assert torch.equal(src[child.eids[valid]], child.nodes[valid])
        assert torch.equal(dst[child.eids[valid]], parent.nodes[..., None].expand_as(valid)[valid])
        assert not child.nodes[~valid].any()
    edges = tree.get_edge_lists()["_E"]
    assert edges.shape == (2, sum(child.valid_mask.sum() for _, _, child in descendants(tree)))
    assert g.has_edges_between(*edges).all()


@pytest.mark.parametrize("mode", ["w_replacement_w_orphans", "wo_replacement_wo_repeat"])
def test_tree_blocks_are_the_union_of_its_draws(device, mode):
    g, seeds = academic_graph(device), [2, 9, 2]
    tree = ds.WalkTreeSampler(academic_spec(g), mode).walk_tree(g, seeds)
    expected = collections.defaultdict(collections.Counter)
    for _, name, child in descendants(tree):
        for eids, valid in zip(child.eids.view(-1, 3).cpu(), child.valid_mask.view(-1, 3).cpu()):
            expected[name] |= collections.Counter(eids[valid].tolist())
    subgraph, blocks = tree.to_graph(), tree.to_blocks()
    for name, counts in expected.items():
        assert collections.Counter(subgraph.edges[name].data["_ID"].tolist()) == counts
    assert_edges_exist(g, subgraph)
    assert_chained(blocks, {"paper": seeds})
    roots = subgraph.roots["paper"]
    assert roots.tolist() == [0, 1, 0]
    torch.testing.assert_close(
        sum_model(blocks)["paper"], sum_model([subgraph] * 3)["paper"][roots]
    )


def test_sample_with_full_fanout_is_what_the_spec_reaches(device):
    g, seeds = academic_graph(device), [2, 9, 2]
    sampler = ds.WalkTreeSampler(academic_spec(g, -1), num_layers=4)
    blocks, subgraph = sampler.sample(g, seeds)[2], sampler.walk_tree(g, seeds).to_graph()
    assert_chained(blocks, {"paper": seeds})
    assert_edges_exist(g, blocks[0])
    expected = sum_model([subgraph] * 4)["paper"][subgraph.roots["paper"]]
    torch.testing.assert_close(sum_model(blocks)["paper"], expected)


def test_a_full_chain_equals_the_whole_graph(device):
    g, seeds = random_graph(device), [6, 1, 39]
    blocks = ds.WalkTreeSampler(chain_spec(g, [-1, -1])).sample(g, seeds)[2]
    torch.testing.assert_close(sum_model(blocks)["_N"], sum_model([g, g])["_N"][seeds])


def test_an_edge_counts_as_often_as_in_the_draw_that_has_it_most(device):
    g = star(1, device)
    root = ds.SamplingSpecBuilder(g).seed()
    for fanout in (2, 5, 3):
        root.sample(fanout, "_E")
    sampler = ds.WalkTreeSampler(root.build(), "w_replacement")
    assert eids_of(sampler.sample(g, [0])) == [0] * 5
    assert sampler.sample(g, [0, 0, 0, 0])[2][0].in_degrees().tolist() == [5] * 4


def test_a_join_expands_each_node_once(device):
    edges = {("a", name, "s"): ([0], [0]) for name in "pq"} | {
        ("b", "r", "a"): (range(50), [0] * 50)
    }
    g = ds.heterograph(edges).to(device)
    root = ds.SamplingSpecBuilder(g).seed("s")
    root.sample(1, "p").join([root.sample(1, "q")]).sample(4, "r")
    assert ds.WalkTreeSampler(root.build()).sample(g, [0])[2][0].num_edges("r") == 4


def test_a_spec_without_hops(device):
    g = random_graph(device)
    sampler = ds.WalkTreeSampler(ds.SamplingSpecBuilder(g).seed().build())
    inputs, _, blocks = sampler.sample(g, [4, 2])
    subgraph = sampler.walk_tree(g, [4, 2]).to_graph()
    assert (inputs.tolist(), blocks) == ([4, 2], [])
    assert (subgraph.ndata["_ID"].tolist(), subgraph.num_edges()) == ([4, 2], 0)


@pytest.mark.parametrize("disjoint", [False, True])
def test_static_sizes_never_change_and_padding_reaches_no_real_node(device, disjoint):
    g = academic_graph(device)
    sampler = ds.WalkTreeSampler(academic_spec(g), static_sizes=True, disjoint=disjoint)
    shapes = set()
    for seeds in ([0, 1], [7, 7]):
        blocks = sampler.sample(g, seeds)[2]
        sizes = [b.num_src_nodes(ntype) for b in blocks for ntype in b.srctypes]
        shapes.add((*sizes, *(b.num_edges(etype) for b in blocks for etype in b.canonical_etypes)))
        assert blocks[-1].dstnodes["paper"].data["_MASK"].tolist() == [True, True, False]
        for block in blocks:
            for etype in block.canonical_etypes:
                (src, dst), real = block.edges(etype=etype), block.edges[etype].data["_MASK"]
                assert torch.equal(block.srcnodes[etype[0]].data["_MASK"][src], real)
                assert torch.equal(block.dstnodes[etype[2]].data["_MASK"][dst], real)
                assert len(src.unique()) == len(src)
    assert len(shapes) == 1


def test_static_blocks_compute_the_tree(device):
    g = academic_graph(device)
    tree = ds.WalkTreeSampler(academic_spec(g)).walk_tree(g, [3, 8])

    def value(tree, layers):
        if layers == 0:
            return g.nodes[tree.node_set_name].data["x"][tree.nodes]
        return value(tree, layers - 1) + sum(
            (value(child, layers - 1).mul(0.1).tanh() * child.valid_mask[..., None]).sum(-2)
            for _, child in tree.next_steps
        )

    for layers in (2, 3, 4):
        blocks, graph = tree.to_blocks(layers, static_sizes=True), tree.to_graph(static_sizes=True)
        torch.testing.assert_close(sum_model(blocks)["paper"][:2], value(tree, layers))
        torch.testing.assert_close(sum_model([graph] * layers)["paper"][:2], value(tree, layers))


def test_link_seeds_share_one_subgraph(device):
    g = random_graph(device)
    spec = ds.SamplingSpec.from_text(
        'symmetric_link_seed_op { op_name: "link" } sampling_ops { op_name: "hop" sample_size: -1 '
        'input_op_names: "link" edge_set_name: "_E" strategy: RANDOM_UNIFORM }'
    )
    links, sampler = torch.tensor([[0, 1], [1, 5]]), ds.WalkTreeSampler(spec, disjoint=True)
    inputs, outputs, (block,) = sampler.sample(g, links)
    assert outputs.tolist() == [0, 1, 1, 5]
    assert block.dstdata["_SEED"].tolist() == [0, 0, 1, 1]
    tree = sampler.walk_tree(g, links)
    assert tree.next_steps[0][1].nodes.shape[:2] == (2, 2)
    subgraph = tree.to_graph()
    for position, link in enumerate(links):
        expected = sorted({*link.tolist(), *g.out_edges(link)[1].tolist()})
        assert sorted(inputs[block.srcdata["_SEED"] == position].tolist()) == expected
        assert (
            sorted(subgraph.ndata["_ID"][subgraph.ndata["_SEED"] == position].tolist()) == expected
        )
    with pytest.raises(ValueError, match=r"\(B, 2\)"):
        sampler.sample(g, [0, 1])


def test_a_tree_built_by_hand(device):
    g = random_graph(device)
    tree = ds.TypedWalkTree([0, 1], g)
    child = tree.add_step("_E", [[2, 2, 3], [4, 99, 99]], [[1, 1, 1], [1, 0, 0]])
    grandchild = child.add_step("_E", torch.full((2, 3, 1), 5))
    assert grandchild.valid_mask.flatten().tolist() == [True] * 4 + [False] * 2
    assert child.add_step("_E", grandchild.nodes, propagate_validation=False).valid_mask.all()
    assert tree.get_edge_lists()["_E"].shape == (2, 12)
    subgraph = tree.to_graph()
    pairs = subgraph.ndata["_ID"][torch.stack(subgraph.edges(), 1)].tolist()
    assert sorted(pairs) == [[2, 0], [2, 0], [3, 0], [4, 1], [5, 2], [5, 3], [5, 4]]
    assert not subgraph.edata
    with pytest.raises(ValueError, match="shape"):
        tree.add_step("_E", [1, 2])
    with pytest.raises(IndexError, match="got 99"):
        tree.add_step("_E", [[99], [0]])
    with pytest.raises(ValueError, match="Unknown relation"):
        tree.add_step("cites", [[0], [0]])


def test_to_graph_attaches_features_but_only_the_seeds_labels(device):
    g = academic_graph(device)
    tree = ds.WalkTreeSampler(academic_spec(g)).walk_tree(g, [4, 6])
    papers = tree.to_graph().nodes["paper"].data
    assert torch.equal(papers["x"], g.nodes["paper"].data["x"][papers["_ID"]])
    assert papers["label"].tolist() == [4, 6] + [-1] * (len(papers["x"]) - 2)
    authors = tree.to_graph(lambda ntype, ids: {ntype: ids * 2}).nodes["author"].data
    assert set(authors) == {"_ID", "author"}
    assert torch.equal(authors["author"], authors["_ID"] * 2)


def test_reverse_steps_keep_their_name_and_the_stored_ids(device):
    g = ds.graph(([0, 0, 2], [1, 2, 0])).to(device)
    _, _, (block,) = ds.WalkTreeSampler(chain_spec(g, [5], relation="rev__E")).sample(g, [0])
    assert (block.etypes, edges_of(block)) == (["rev__E"], [(1, 0, 0), (2, 0, 1)])


def test_impossible_walks_fail_quickly():
    g = academic_graph()
    with pytest.raises(ValueError, match="at most 50,000,000 slots"):
        ds.WalkTreeSampler(academic_spec(g, 1000)).walk_tree(g, [0])
    with pytest.raises(ValueError, match="at most 40 slots"):
        ds.WalkTreeSampler(academic_spec(g, -1), max_tree_size=40).walk_tree(g, [0])
    with pytest.raises(ValueError, match="fanout"):
        ds.WalkTreeSampler(academic_spec(g, -1), static_sizes=True)
    with pytest.raises(ValueError, match="seed type, 'paper'"):
        ds.WalkTreeSampler(academic_spec(g)).sample(g, {"author": [0]})
    with pytest.raises(ValueError, match="TF-GNN's default"):
        ds.WalkTreeSampler(academic_spec(g, 2, "TOP_K"), weight="missing").sample(g, [0])
    with pytest.raises(ValueError, match="edge_time="):
        ds.WalkTreeSampler(academic_spec(g, 2, "LATEST_K")).sample(g, [0])
    with pytest.raises(ValueError, match="WO_REPLACEMENT"):
        ds.WalkTreeSampler(academic_spec(g), "sometimes")


def test_ids_changed_afterwards_never_reach_a_kernel(device):
    g, seeds = random_graph(device), torch.tensor([0, 1], device=device)
    sampler = ds.WalkTreeSampler(chain_spec(g, [2]))
    tree, (block,) = sampler.walk_tree(g, seeds), sampler.sample(g, seeds)[2]
    seeds.fill_(10**9)
    assert block.dstdata["label"].tolist() == [0, 1]
    tree.next_steps[0][1].nodes.fill_(10**9)
    with pytest.raises(IndexError, match="got 1000000000"):
        tree.to_blocks()


TFGNN_SCHEMAS = {
    "mag_sampling_spec": [
        ("paper", "cites", "paper"),
        ("paper", "written", "author"),
        ("author", "writes", "paper"),
        ("author", "affiliated_with", "institution"),
        ("paper", "has_topic", "field_of_study"),
    ],
    "creditcard_sampling_spec": [("customer", "owns_card", "creditcard")],
    "node_vs_edge_spec": [("node_set_one", "one_to_two", "node_set_two")],
}


@pytest.mark.parametrize("name", TFGNN_SCHEMAS)
def test_tfgnn_spec_files_run_unchanged(device, shared, name):
    spec = ds.SamplingSpec.from_text((shared / "samples/specs" / f"{name}.pbtxt").read_text())
    ends = (torch.arange(24) % 6, torch.arange(24) % 5)
    g = ds.heterograph(dict.fromkeys(TFGNN_SCHEMAS[name], ends)).to(device)
    for etype in g.canonical_etypes:
        g.edges[etype].data["#weight"] = torch.arange(1.0, 25.0, device=device)
    _, outputs, blocks = ds.WalkTreeSampler(spec).sample(g, [2, 0])
    assert (outputs.tolist(), len(blocks)) == ([2, 0], spec.depth)
    for etype in g.canonical_etypes:
        edges = edges_of(blocks[0], etype[::-1])
        assert edges
        assert all((expanded, reached) == (eid % 6, eid % 5) for reached, expanded, eid in edges)
