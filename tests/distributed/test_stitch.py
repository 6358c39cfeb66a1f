import random

import pytest
import torch

from dglsampler.distributed import stitch


def test_answers_come_back_in_request_order(device):
    def on(*lists):
        return [torch.tensor(each, dtype=torch.int32, device=device) for each in lists]

    nbrs, counts, eids = stitch(
        torch.zeros(4), on([3, 0], [], [1]), on([7, 8, 9], [], [5]), on([2, 1], [], [1]), []
    )
    assert (nbrs.tolist(), counts.tolist(), eids) == ([9, 5, 7, 8], [1, 1, 0, 2], None)
    assert nbrs.dtype == counts.dtype == torch.int64
    assert nbrs.device == device


@pytest.mark.parametrize("length", [0, 1, 50, 40_000])
def test_random_requests_match_plain_python(device, length):
    rng = random.Random(length)
    rows = [[rng.randrange(10**12) for _ in range(rng.randrange(25))] for _ in range(length)]
    order = rng.sample(range(length), length)
    parts = [order[: length // 2], [], order[length // 2 :]]

    def on(values):
        return torch.tensor(values, dtype=torch.int64, device=device)

    answers = [on([value for at in part for value in rows[at]]) for part in parts]
    sizes = [on([len(rows[at]) for at in part]) for part in parts]
    nbrs, counts, eids = stitch(
        on(order), [on(part) for part in parts], answers, sizes, [each + 1 for each in answers]
    )
    assert nbrs.tolist() == [value for row in rows for value in row]
    assert counts.tolist() == [len(row) for row in rows]
    assert torch.equal(eids, nbrs + 1)


def test_no_partitions():
    nbrs, counts, eids = stitch([4, 5], [], [], [], [])
    assert (nbrs.tolist(), counts.tolist(), eids) == ([], [0, 0], None)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (([[0], [0]], [[1], [2]], [[1], [1]]), "overlap"),
        (([[1, 1]], [[1, 2]], [[1, 1]]), "overlap"),
        (([[0]], [[1, 2]], [[1]]), "add up to 1, but nbrs_list has 2"),
        (([[0]], [[1]], [[1]], [[1, 2]]), "eids_list has 2"),
        (([[0, 1]], [[1]], [[2, -1]]), "negative"),
        (([[0, 1, 2]], [[]], [[2**63 - 1, 2**63 - 1, 2]]), "add up"),
        (([[3]], [[1]], [[1]]), r"range \[0, 3\)"),
        (([[-1]], [[1]], [[1]]), r"range \[0, 3\)"),
        (([[0, 1]], [[1]], [[1]]), "one count per position"),
        (([[0], [1]], [[1]], [[1]]), "one entry per partition"),
    ],
)
def test_inconsistent_answers(lists, message):
    with pytest.raises(ValueError, match=message):
        stitch(torch.arange(3), *lists)
