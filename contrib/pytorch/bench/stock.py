"""The backend "stock": Open MPI at its best, since PyTorch's MPI backend refuses FSDP.

It makes blocking calls from the trainer's thread, on the tensors' own memory, with no locks in MPI
and no checks. It knows only what the benchmark's trainers call.
"""

import atexit
from ctypes import CDLL, RTLD_GLOBAL, addressof, c_char, c_void_p
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _create_work_from_future

_mpi = CDLL("libmpi.so.40", RTLD_GLOBAL)
_IN_PLACE = c_void_p(1)
_WORLD, _BYTE, _FLOAT, _INT, _SUM = (
    c_void_p(addressof(c_char.in_dll(_mpi, f"ompi_mpi_{name}")))
    for name in ("comm_world", "byte", "float", "int", "op_sum")
)
_TYPES = {torch.float32: _FLOAT, torch.int32: _INT}


def _at(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def _done(tensors: list[Tensor]) -> dist.Work:
    future: torch.futures.Future[list[Tensor]] = torch.futures.Future()
    future.set_result(tensors)
    return _create_work_from_future(future)


class Stock(dist.ProcessGroup):
    group_name = "0"

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: object) -> None:
        super().__init__(rank, size)
        _mpi.MPI_Init(None, None)
        atexit.register(_mpi.MPI_Finalize)

    def getGroupName(self) -> str:
        return self.group_name

    def barrier(self, opts: Any = None) -> dist.Work:
        _mpi.MPI_Barrier(_WORLD)
        return _done([])

    def broadcast(self, tensors: list[Tensor], opts: Any) -> dist.Work:
        _mpi.MPI_Bcast(_at(tensors[0]), tensors[0].nbytes, _BYTE, opts.rootRank, _WORLD)
        return _done(tensors)

    def allreduce(self, tensors: list[Tensor], opts: Any = None) -> dist.Work:
        (tensor,) = tensors
        _mpi.MPI_Allreduce(
            _IN_PLACE, _at(tensor), tensor.numel(), _TYPES[tensor.dtype], _SUM, _WORLD
        )
        return _done(tensors)

    def allgather(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None
    ) -> dist.Work:
        whole = torch.stack(outputs[0])
        self.all_gather_single(whole, inputs[0])
        for output, shard in zip(outputs[0], whole, strict=True):
            output.copy_(shard)
        return _done(outputs[0])

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> dist.Work:
        size = input.nbytes
        is_in_place = input.data_ptr() == output.data_ptr() + self.rank() * size
        send = _IN_PLACE if is_in_place else _at(input)
        _mpi.MPI_Allgather(send, size, _BYTE, _at(output), size, _BYTE, _WORLD)
        return _done([output])

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any) -> dist.Work:
        _mpi.MPI_Reduce_scatter_block(
            _at(input), _at(output), output.numel(), _TYPES[output.dtype], _SUM, _WORLD
        )
        if opts.reduceOp == dist.ReduceOp.AVG:
            output.mul_(1 / self.size())
        return _done([output])

    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single


dist.Backend.register_backend("stock", Stock, devices=["cpu"])
