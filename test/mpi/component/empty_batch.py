"""An empty last batch through mpi4py, and through pointers that were taken before MPI_Init."""

import ctypes
from array import array

import mpi4py

mpi4py.rc(initialize=False, finalize=True)
from mpi4py import MPI  # noqa: E402

libmpi = ctypes.CDLL(MPI.__file__)
held = [libmpi.MPI_Bcast, libmpi.PMPI_Bcast]
MPI.Init()
world = MPI.COMM_WORLD


def by_mpi4py(batch):
    world.Bcast([batch, MPI.INT])


def by_pointer(function):
    def broadcast(batch):
        address, count = batch.buffer_info()
        handles = [ctypes.c_void_p(MPI._handleof(handle)) for handle in (MPI.INT, world)]
        assert function(ctypes.c_void_p(address), count, handles[0], 0, handles[1]) == 0

    return broadcast


for broadcast in [by_mpi4py, *map(by_pointer, held)]:
    last = array("i", [5, 5] if world.rank else [])
    following = array("i", [0, 0] if world.rank else [7, 8])
    broadcast(last)
    broadcast(following)
    if list(last) != [-1, -1] * world.rank or list(following) != [7, 8]:
        print(f"FAIL: rank {world.rank} got {last} and {following}", flush=True)
        world.Abort(1)
