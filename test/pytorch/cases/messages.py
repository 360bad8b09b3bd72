"""What goes to Open MPI's point-to-point layer."""

import torch
import torch.distributed as dist
from harness import RANK, RANKS, data, everyones, raises, same, strided

IS_SERVED = False
NEXT, PREVIOUS = (RANK + 1) % RANKS, (RANK - 1) % RANKS


def test_ring():
    for count in 0, 5, 1_000_000:
        received = strided(torch.empty(count, dtype=torch.bfloat16))
        send = dist.P2POp(dist.isend, strided(data(RANK, count).bfloat16()), NEXT)
        for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, received, PREVIOUS)]):
            work.wait()
        same(received, data(PREVIOUS, count).bfloat16())


def test_tags_and_any_source():
    if RANK:
        for work in [dist.isend(data(RANK, 3) + tag, 0, tag=tag) for tag in (0, 1)]:
            work.wait()
        return
    for tag in 1, 0:
        for _ in range(RANKS - 1):
            sender = dist.recv(tensor := torch.empty(3), tag=tag)
            same(tensor, data(sender, 3) + tag)


def test_gather_and_scatter_pass_a_pending_receive():
    pending = dist.irecv(last := torch.empty(4), PREVIOUS)
    outputs = [strided(torch.empty(4)) for _ in range(RANKS)] if RANK == 1 else None
    dist.gather(data(RANK, 4), outputs, 1)
    dist.scatter(own := torch.empty(4), outputs, 1)
    same(own, data(RANK, 4))
    dist.send(own + 9, NEXT)
    pending.wait()
    same(last, data(PREVIOUS, 4) + 9)


def test_all_to_all():
    expected = [tensor[RANK] for tensor in everyones(RANKS, 100_000)]
    tensor = data(RANK, RANKS, 100_000)
    dist.all_to_all(outputs := [torch.empty(100_000) for _ in expected], list(tensor))
    same(outputs, expected)
    dist.all_to_all_single(tensor, tensor)
    same(list(tensor), expected)

    rows = list(range(RANKS))
    output = strided(torch.empty(RANK * RANKS, 2))
    dist.all_to_all_single(output, data(RANK, sum(rows), 2), [RANK] * RANKS, rows)
    same(output, torch.cat([tensor.split(rows)[RANK] for tensor in everyones(sum(rows), 2)]))


def test_a_message_of_another_size_raises():
    for count, text in (2, "rank 0 sent 8 bytes, but rank 1 expected 12"), (4, "TRUNCATE"):
        if RANK == 0:
            dist.send(torch.ones(count), 1)
        elif RANK == 1:
            with raises(dist.DistBackendError, text):
                dist.recv(torch.empty(3), 0)
