"""The store that comes through MPI serves groups of other backends."""

from datetime import timedelta

import torch
import torch.distributed as dist
from harness import RANK, RANKS, await_signal, raises, signal

IS_SERVED = False


def check_gloo_group(ranks):
    group = dist.new_group(ranks, backend="gloo")
    if RANK not in ranks:
        return
    dist.all_reduce(tensor := torch.ones(3), group=group)
    assert tensor.eq(len(ranks)).all()
    # The backend must outlive its group: see "Limits" in docs/pytorch.md.
    backend = group._get_backend(tensor.device)
    dist.destroy_process_group(group)
    del group, backend


def test_a_gloo_group():
    check_gloo_group(list(range(RANKS)))


def test_a_gloo_group_while_rank_0_is_outside_mpi():
    check_gloo_group(list(range(1, RANKS)))
    signal(f"gloo {RANK}")
    await_signal("gloo 1")


def test_the_stores_calls():
    store = dist.distributed_c10d._get_default_store()
    long = bytes(range(256)) * 4000
    store.set(f"value {RANK}", long + bytes([RANK]))
    store.wait([f"value {rank}" for rank in range(RANKS)])
    assert all(store.get(f"value {rank}") == long + bytes([rank]) for rank in range(RANKS))
    dist.all_gather_object(counts := [None] * RANKS, store.add("count", 1))
    assert sorted(counts) == list(range(1, RANKS + 1))
    dist.all_gather_object(winners := [None] * RANKS, store.compare_set("first", "", str(RANK)))
    assert len(set(winners)) == 1
    assert store.delete_key(f"value {RANK}") and not store.check([f"value {RANK}"])
    store.set("empty", "")
    assert store.get("empty") == b"" and store.num_keys() >= 3
    with raises(RuntimeError, "zshard: the store timed out after 0.1 s, waiting for"):
        store.wait(["absent"], timedelta(seconds=0.1))
    store.set("word", "none")
    with raises(RuntimeError, "zshard: the store's add failed"):
        store.add("word", 1)
