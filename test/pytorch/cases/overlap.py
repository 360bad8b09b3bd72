"""Asynchronous calls."""

import gc
import threading
import time
import weakref

import torch
import torch.distributed as dist
from harness import RANK, RANKS, await_signal, data, everyones, same, signal, strided


def test_a_call_completes_while_its_rank_is_outside_mpi():
    tensor = torch.ones(8_000_000)
    work = dist.all_reduce(tensor, async_op=True)
    if RANK == 0:
        await_signal("reduced")
    work.wait()
    signal("reduced")
    assert tensor.eq(RANKS).all()


def test_a_wait_releases_the_gil():
    if RANK:
        await_signal("counted")
        dist.barrier()
        return
    waiter = threading.Thread(target=dist.barrier)
    waiter.start()
    start = time.monotonic()
    for _ in range(200):
        time.sleep(0.001)
    # A wait that held it would let each sleep end only with a slice of 0.1 s.
    assert time.monotonic() - start < 10
    signal("counted")
    waiter.join()


def test_groups_may_be_used_in_opposite_orders():
    groups = [dist.new_group(), dist.new_group()]
    tensors = [data(RANK, 100_000), data(RANK, 100_000) + 1]
    order = (1, 0) if RANK else (0, 1)
    for work in [dist.all_reduce(tensors[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    total = sum(everyones(100_000))
    same(tensors, [total, total + RANKS])


def test_a_future_does_not_wait_for_an_earlier_one():
    other = dist.new_group()
    if RANK:
        dist.all_reduce(torch.ones(1), group=other)
        await_signal("second future")
    first = dist.all_reduce(torch.ones(2), async_op=True).get_future()
    if RANK == 0:
        dist.all_reduce(torch.ones(1), group=other, async_op=True).get_future().wait()
        signal("second future")
    same(first.wait(), [torch.full([2], float(RANKS))])


def test_a_callback_may_wait_for_another_call():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    if RANK:
        await_signal("chained")
    future = dist.all_reduce(torch.ones(2), async_op=True).get_future().then(again)
    signal("chained")
    same(future.wait(), [torch.full([2], float(RANKS**2))])


def test_a_barrier_completes_earlier_calls():
    tensors = [strided(data(RANK, 200_000)) for _ in range(8)]
    for tensor in tensors:
        dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    same(tensors, [sum(everyones(200_000))] * 8)


def test_forgotten_calls_free_their_tensors():
    storages = []
    for _ in range(20):
        tensor = torch.ones(1000)
        storages.append(weakref.ref(tensor.untyped_storage()))
        dist.all_reduce(tensor, async_op=True)
    del tensor
    for _ in range(100):
        dist.all_reduce(torch.ones(2))
    gc.collect()
    assert not any(storage() is not None for storage in storages)


def test_threads():
    groups = [dist.new_group() for _ in range(3)]
    results = []

    def run(group):
        for step in range(50):
            dist.all_reduce(tensor := torch.full([5000], step), group=group)
            results.append(bool(tensor.eq(step * RANKS).all()))

    threads = [threading.Thread(target=run, args=[group]) for group in groups]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 150
