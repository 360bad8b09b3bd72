"""A tensor whose values are not in its memory is refused by every call, before anything is sent."""

from contextlib import nullcontext

import torch
import torch.distributed as dist
from harness import RANK, RANKS, raises
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

WORLD = dist.group.WORLD
COUNT = 600 * RANKS


def check_refused(tensor, kind, pattern, mode=nullcontext()):  # noqa: B008
    dtype = torch.float32 if tensor.is_quantized else tensor.dtype
    whole, shard = torch.ones(RANKS * COUNT, dtype=dtype), torch.ones(COUNT // RANKS, dtype=dtype)
    plain = whole[:COUNT]
    calls = [
        lambda: WORLD.allreduce([tensor]),
        lambda: WORLD.broadcast([tensor], 0),
        lambda: WORLD.send([tensor], RANK, 0),
        lambda: WORLD.recv([tensor], RANK, 0),
        lambda: WORLD.alltoall([tensor] * RANKS, [plain] * RANKS),
        lambda: WORLD.alltoall([plain] * RANKS, [tensor] * RANKS),
    ]
    if not (tensor.is_quantized or tensor.is_nested):
        calls += [
            lambda: WORLD._allgather_base(whole, tensor),
            lambda: WORLD._allgather_base(tensor, shard),
            lambda: WORLD.allgather([tensor] * RANKS, plain),
            lambda: WORLD._reduce_scatter_base(tensor, whole),
            lambda: WORLD._reduce_scatter_base(shard, tensor),
            lambda: WORLD.reduce_scatter(plain, [tensor] * RANKS),
            lambda: WORLD.allreduce_coalesced([plain, tensor]),
        ]
    for call in calls:
        with raises(kind, f"^zshard: .*({pattern})"), mode:
            call()
    dist.all_reduce(total := torch.ones(1))
    assert total == RANKS


def test_fake_and_meta_tensors():
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    real = torch.ones(COUNT)
    fake = mode.from_tensor(real)
    check_refused(real.to("meta"), TypeError, "on meta")
    check_refused(fake, TypeError, "a fake one")
    check_refused(TwoTensor(fake, fake), TypeError, "a fake one")
    check_refused(fake, TypeError, "under FakeTensorMode", mode)
    check_refused(real, TypeError, "under FakeTensorMode", mode)


def test_other_kinds():
    real = torch.ones(COUNT)
    check_refused(torch._efficientzerotensor(COUNT), TypeError, "zero tensor")
    check_refused(torch._to_functional_tensor(real), TypeError, "torch.func")
    check_refused(torch.nested.nested_tensor([real]), TypeError, "nested")
    quantized = torch.quantize_per_tensor(real, 0.1, 0, torch.qint8)
    check_refused(quantized, TypeError, "quantized|not defined for torch.qint8")


def test_a_tensor_within_a_transform():
    def reduce(row):
        with raises(TypeError, "^zshard: .*torch.func"):
            dist.all_reduce(row)
        return row.sum()

    torch.vmap(reduce)(torch.ones(2, 3))
    torch.func.grad(reduce)(torch.ones(3))
    dist.barrier()


def test_views_of_a_storage_that_has_shrunk():
    for part, left in (slice(COUNT), 0), (slice(COUNT, None), COUNT), (slice(0, None, 2), COUNT):
        view = torch.ones(2 * COUNT)[part]
        wrapper = TwoTensor(view, view)
        view.untyped_storage().resize_(4 * left)
        check_refused(view, ValueError, "storage has been freed")
        check_refused(wrapper, ValueError, "storage has been freed")
