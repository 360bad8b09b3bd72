"""The store that comes through MPI serves groups of other backends."""

import torch
import torch.distributed as dist
from harness import RANKS

IS_SERVED = False


def test_a_gloo_group():
    group = dist.new_group(backend="gloo")
    dist.all_reduce(tensor := torch.ones(3), group=group)
    assert tensor.eq(RANKS).all()
    # The backend must outlive its group: see "Limits" in docs/pytorch.md.
    backend = group._get_backend(tensor.device)
    dist.destroy_process_group(group)
    del group, backend
