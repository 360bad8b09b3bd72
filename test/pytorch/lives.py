"""Ways for a job to start and end: lives.py FUNCTION, on two ranks."""

import ctypes
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import zshard_torch  # noqa: F401


def start(**options):
    dist.init_process_group("zshard", **options)
    return dist.get_rank()


def add():
    dist.all_reduce(tensor := torch.ones(3))
    assert tensor.eq(2).all()


def restart_fork_and_never_destroy():
    start()
    add()
    dist.destroy_process_group()
    start()
    for _ in DataLoader(range(3), num_workers=1, multiprocessing_context="fork"):
        add()
    dist.all_reduce(torch.ones(3_000_000), async_op=True)


def share_mpi_with_the_program():
    mpi = ctypes.CDLL(None)
    mpi.MPI_Init_thread(None, None, 3, ctypes.byref(ctypes.c_int()))
    start()
    add()
    dist.destroy_process_group()
    mpi.MPI_Finalize()


def start_mpi_without_threads():
    ctypes.CDLL(None).MPI_Init(None, None)
    start()


def number_the_ranks_otherwise():
    start(store=dist.HashStore(), rank=0, world_size=3)


def raise_on_one_rank():
    if start() == 1:
        raise KeyError("the program's own")
    time.sleep(1000)


def leave_on_one_rank():
    if start() == 1:
        sys.exit()
    add()


def leave_while_others_gather():
    if start() == 1:
        sys.exit(3)
    dist.gather(torch.ones(1), [torch.ones(1), torch.ones(1)])


def stall_on_one_rank():
    if start() == 1:
        time.sleep(1000)
    dist.group.WORLD.set_timeout(timedelta(seconds=0.2))
    try:
        add()
    except dist.DistBackendError as error:
        print(error)


def make_a_group_on_one_rank():
    if start() == 1:
        time.sleep(1000)
    dist.new_group(timeout=timedelta(seconds=0.2))


globals()[sys.argv[1]]()
