"""More than 2^31 elements a rank, on two ranks."""

import torch
import torch.distributed as dist
from harness import RANK, served

COUNT = 2**31 + 5


def holds(tensor, value):
    return tensor.min() == value == tensor.max()


def test_counts_past_int():
    whole = torch.empty(2, COUNT, dtype=torch.uint8)
    own = whole[RANK].fill_(RANK + 1)
    with served(allgather=2 * COUNT, allreduce=COUNT, bcast=COUNT):
        dist.all_gather_into_tensor(whole.view(-1), own)
        assert holds(whole[0], 1) and holds(whole[1], 2)
        dist.all_reduce(own)
        assert holds(own, 3)
        dist.broadcast(whole[0], 0)
        assert holds(whole[0], 3)
    (dist.send if RANK else dist.recv)(whole[1], 1 - RANK)
    assert holds(whole[1], 3)
