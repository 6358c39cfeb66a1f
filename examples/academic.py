"""A generated academic graph, in which a paper's label can be learnt only from its neighbours."""

import torch

import dglsampler as ds

NUM_CLASSES = 5
WIDTH = 32


def academic_graph(num_papers: int = 12_000, seed: int = 0) -> ds.Graph:
    """Papers, authors and institutions, each in one field of research.

    Most edges stay within a field. Authors' and institutions' features hint at their field, but a
    paper's own features are pure noise.
    """
    generator = torch.Generator().manual_seed(seed)
    counts = {"paper": num_papers, "author": num_papers // 2, "institution": num_papers // 40}
    counts = {ntype: max(count // NUM_CLASSES, 1) * NUM_CLASSES for ntype, count in counts.items()}
    fields = {ntype: torch.arange(count) % NUM_CLASSES for ntype, count in counts.items()}

    def edges(src_type: str, dst_type: str, per_node: int) -> tuple[torch.Tensor, torch.Tensor]:
        dst = torch.arange(counts[dst_type]).repeat(per_node)
        anyone = torch.randint(counts[src_type], dst.shape, generator=generator)
        colleague = anyone - anyone % NUM_CLASSES + dst % NUM_CLASSES
        within_field = torch.rand(dst.shape, generator=generator) < 0.75
        return torch.where(within_field, colleague, anyone), dst

    relations = {
        ("paper", "cites", "paper"): edges("paper", "paper", 8),
        ("author", "writes", "paper"): edges("author", "paper", 3),
        ("institution", "employs", "author"): edges("institution", "author", 1),
    }
    g = ds.heterograph(relations, counts)

    topics = torch.randn(NUM_CLASSES, WIDTH, generator=generator)
    for ntype, signal in {"paper": 0.0, "author": 0.3, "institution": 0.5}.items():
        noise = torch.randn(counts[ntype], WIDTH, generator=generator)
        g.nodes[ntype].data["feat"] = signal * topics[fields[ntype]] + noise

    papers = g.nodes["paper"].data
    papers["label"] = fields["paper"]
    split = torch.rand(counts["paper"], generator=generator)
    papers["train_mask"] = split < 0.6
    papers["val_mask"] = (split >= 0.6) & (split < 0.8)
    papers["test_mask"] = split >= 0.8
    return g
