"""The store that comes through MPI serves groups of other backends."""

import torch
import torch.distributed as dist
from harness import RANKS

IS_SERVED = False


def test_a_gloo_group():
    dist.all_reduce(tensor := torch.ones(3), group=dist.new_group(backend="gloo"))
    assert tensor.eq(RANKS).all()
