import importlib
from pathlib import Path

import pytest
import torch

import dglsampler as ds


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield importlib.import_module
    torch.set_num_threads(threads)


def test_embeddings_learn_generated_genres(example):
    assert example("freebase_embeddings").main(["--epochs", "3"]) > 0.8


def test_embeddings_on_freebase_movies(example, shared):
    arguments = ["--data", str(shared / "data/freebase_movies.npz"), "--epochs", "3"]
    assert example("freebase_embeddings").main(arguments) > 0.52


def test_graphs_classify_alike_from_a_store(example, tmp_path):
    program = example("graph_classification")
    graphs, labels = program.generated_graphs()
    ds.save(ds.batch(graphs), tmp_path / "trees")
    (tmp_path / "labels").write_text("\n".join(map(str, labels.tolist())))
    stored = ["--data", str(tmp_path / "trees"), "--labels", str(tmp_path / "labels")]
    assert program.main(["--epochs", "3", *stored]) == program.main(["--epochs", "3"]) > 0.8


def test_a_resumed_run_equals_an_unbroken_one(example, tmp_path, monkeypatch):
    program = example("link_resume")

    def run(folder):
        auc = program.main(["--out", str(tmp_path / folder), "--epochs", "2"])
        return auc, ds.load(tmp_path / folder / "graph").ndata["h"]

    auc, expected = run("unbroken")
    assert auc > 0.85

    # Each attempt stops after 25 steps, between checkpoints: once in each epoch.
    score = program.score

    def interrupted(*arguments):
        if next(budget, None) is None:
            raise KeyboardInterrupt
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(program, "score", interrupted)
        for _ in range(2):
            budget = iter(range(2 * 25))
            with pytest.raises(KeyboardInterrupt):
                run("broken")
    assert torch.equal(run("broken")[1], expected)
