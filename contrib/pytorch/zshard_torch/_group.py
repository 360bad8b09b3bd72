"""The process group: PyTorch's methods, under their names in all releases from 2.6."""

# One method stands for all of an overloaded one's forms, whose parameters have different names.
# mypy: disable-error-code="override, assignment"

import weakref
from collections.abc import Sequence
from datetime import timedelta
from functools import cache, wraps
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import distributed_c10d

from . import (
    _callbacks,
    _collectives,
    _compile,
    _ending,
    _exchanges,
    _job,
    _messages,
    _monitored_barrier,
    _other_backends,
    _sparse,
)
from ._call import Call
from ._communicator import Communicator
from ._observers import observed
from ._types import Op
from ._work import Work

_SUM = Op(dist.ReduceOp(dist.ReduceOp.SUM))


def _open(options: Any) -> Communicator:
    timeout = options.timeout.total_seconds()
    ranks = options.global_ranks_in_group
    name = f"torch group {options.group_id}"
    return _job.open_communicator(ranks or range(options.group_size), name, timeout)


def _only(items: Any) -> Any:
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise ValueError(f"zshard: this call takes one tensor a rank, not {len(items)}.")
    return items[0]


def _shards(items: Any) -> Any:
    """A list of tensors, which may come wrapped in another."""
    return items if items and isinstance(items[0], Tensor) else _only(items)


def _listed(tensors: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _op(opts: Any) -> Op:
    """PyTorch's own groups also take an operation in place of the options."""
    return _SUM if opts is None else Op.of(getattr(opts, "reduceOp", opts))


def _root(opts: Any) -> int:
    return 0 if opts is None else int(getattr(opts, "rootRank", opts))


class ProcessGroupZshard(dist.ProcessGroup):
    """Made by init_process_group and new_group, on the group's members only."""

    def __init__(self, options: Any) -> None:
        super().__init__(options.group_rank, options.group_size)  # type: ignore[call-arg]
        self._name: str = options.group_id
        self._description = "undefined"
        self._comm = _open(options)
        # PyTorch 2.6 does not tell a group that it is destroyed.
        finalizer: Any = weakref.finalize(
            self, _job.close_communicator, self._comm, self._comm.timeout
        )
        finalizer.atexit = False

    def _timeout(self, opts: Any) -> float:
        timeout = getattr(opts, "timeout", None)
        seconds: float = timeout.total_seconds() if timeout else 0
        return seconds if seconds > 0 else self._comm.timeout

    def _work(self, call: Call, outputs: list[Tensor], opts: Any, cpp_waits: int = 1) -> Work:
        return Work(call, outputs, self._timeout(opts), cpp_waits, getattr(opts, "asyncOp", True))

    @observed("barrier", "barrier")
    def barrier(self, opts: Any = None) -> Work:
        patience = 0 if getattr(opts, "asyncOp", False) else self._timeout(opts)
        return self._work(_collectives.barrier(self._comm, patience), [], opts)

    def monitored_barrier(
        self, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> None:
        _monitored_barrier.run(self._comm, timeout, wait_all_ranks)

    @observed("broadcast", "broadcast_")
    def broadcast(self, tensors: Any, opts: Any = None) -> Work:
        tensor = _only(tensors)
        return self._work(_collectives.broadcast(self._comm, tensor, _root(opts)), [tensor], opts)

    @observed("all_reduce", "allreduce_")
    def allreduce(self, tensors: Any, opts: Any = None) -> Work:
        if (tensor := _only(tensors)).is_sparse:
            call = _sparse.all_reduce(self._comm, tensor, _op(opts), self._timeout(opts))
        else:
            call = _collectives.all_reduce(self._comm, [tensor], _op(opts))
        return self._work(call, [tensor], opts)

    @observed("all_reduce", "allreduce_coalesced_")
    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work:
        call = _collectives.all_reduce(self._comm, tensors, _op(opts))
        return self._work(call, list(tensors), opts, len(tensors))

    @observed("reduce", "reduce_")
    def reduce(self, tensors: Any, opts: Any, op: Any = None) -> Work:
        tensor = _only(tensors)
        op = _op(op if isinstance(opts, int) else opts)
        return self._work(_collectives.reduce(self._comm, tensor, op, _root(opts)), [tensor], opts)

    @observed("all_gather", "allgather_")
    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        lists = [outputs] if isinstance(inputs, Tensor) else outputs
        call = _collectives.all_gather_lists(self._comm, lists, _listed(inputs))
        return self._work(call, [tensor for tensors in lists for tensor in tensors], opts)

    @observed("all_gather", "allgather_coalesced_")
    def allgather_coalesced(
        self, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        return self.allgather(list(zip(*outputs, strict=True)), inputs, opts)

    @observed("all_gather", "_allgather_base_")
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    @observed("all_gather", "allgather_into_tensor_coalesced_")
    def all_gather_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        call = _collectives.all_gather(self._comm, outputs, inputs)
        return self._work(call, list(outputs), opts, len(outputs))

    @observed("reduce_scatter", "reduce_scatter_")
    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        output = _only(outputs)
        call = _collectives.reduce_scatter_list(self._comm, output, _shards(inputs), _op(opts))
        return self._work(call, [output], opts)

    @observed("reduce_scatter", "_reduce_scatter_base_")
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        if getattr(opts, "asyncOp", True) or not _collectives.is_worth_blocking(output, input):
            return self.reduce_scatter_single_coalesced([output], [input], opts)
        call = _collectives.blocking_reduce_scatter(self._comm, output, input, _op(opts))
        call.wait(self._timeout(opts))
        return self._work(call, [output], opts)

    @observed("reduce_scatter", "reduce_scatter_tensor_coalesced_")
    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        call = _collectives.reduce_scatter(self._comm, outputs, inputs, _op(opts))
        return self._work(call, list(outputs), opts, len(outputs))

    @observed("gather", "gather_")
    def gather(self, outputs: Any, inputs: Any, opts: Any) -> Work:
        root = _root(opts)
        self._comm.check_rank("root", root)
        targets = list(_shards(outputs)) if root == self._comm.rank else []
        call = _exchanges.gather(self._comm, targets, _only(inputs), root)
        return self._work(call, targets, opts)

    @observed("scatter", "scatter_")
    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> Work:
        root = _root(opts)
        self._comm.check_rank("root", root)
        sources = _shards(inputs) if root == self._comm.rank else []
        call = _exchanges.scatter(self._comm, _only(outputs), sources, root)
        return self._work(call, _listed(outputs), opts)

    @observed("all_to_all", "alltoall_")
    def alltoall(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        call = _exchanges.all_to_all(self._comm, outputs, inputs)
        return self._work(call, list(outputs), opts)

    @observed("all_to_all", "alltoall_base_")
    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> Work:
        call = _exchanges.all_to_all_single(self._comm, output, input, output_rows, input_rows)
        return self._work(call, [output], opts)

    @observed("send", "send")
    def send(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self._work(_messages.send(self._comm, _only(tensors), peer, tag), tensors, None)

    @observed("recv", "recv_")
    def recv(self, tensors: list[Tensor], peer: int | None, tag: int) -> Work:
        return self._work(_messages.receive(self._comm, _only(tensors), peer, tag), tensors, None)

    @observed("recv", "recv_any_source_")
    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.recv(tensors, None, tag)

    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def set_timeout(self, timeout: timedelta) -> None:
        self._comm.timeout = timeout.total_seconds()

    def shutdown(self) -> None:
        _callbacks.await_all()
        if last_call := _job.close_communicator(self._comm, self._comm.timeout):
            _ending.raise_late_failure(last_call)

    def abort(self) -> None:
        _job.close_communicator(self._comm, 0)

    # The base class keeps the rest in its C++ backends, and this group is its own.

    supports_coalescing = supports_splitting = supports_time_estimate = False
    _set_default_timeout = set_timeout

    def _get_backend(self, device: torch.device) -> "ProcessGroupZshard":
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError(f"zshard: there is no backend for the device type {device.type}.")
        return self

    def getBackendName(self) -> str:
        return "zshard"

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._description

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def _set_group_desc(self, description: str) -> None:
        self._description = description

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), *([torch.device("cuda")] if torch.cuda.is_available() else [])]


@cache
def _extend_pytorch() -> None:
    _compile.prepare(ProcessGroupZshard)
    _monitored_barrier.extend_function(ProcessGroupZshard)


def create(options: Any, backend_options: object = None) -> ProcessGroupZshard:
    """PyTorch calls it for each new group. Only other backends take options."""
    _extend_pytorch()
    others, device_id = _other_backends.of_new_group()
    if others:
        from ._mixed import MixedGroup  # a subclass

        return MixedGroup(options, others, device_id)
    return ProcessGroupZshard(options)


def extend_set_pg_timeout() -> None:
    """PyTorch's function, which dist.breakpoint calls, knows only its own backends."""
    stock = distributed_c10d._set_pg_timeout

    @wraps(stock)
    def set_pg_timeout(timeout: timedelta, group: dist.ProcessGroup | None = None) -> None:
        chosen = dist.group.WORLD if group is None else group
        if isinstance(chosen, ProcessGroupZshard):
            chosen.set_timeout(timeout)
        else:
            stock(timeout, group)

    distributed_c10d._set_pg_timeout = set_pg_timeout


def skip_flight_recorder() -> None:
    """PyTorch 2.16 hooks its recorder into the C++ backend of each new group. Ours have none."""
    stock = getattr(distributed_c10d, "_maybe_attach_flight_recorder", None)
    if stock is None:
        return

    @wraps(stock)
    def attach(group: dist.ProcessGroup, *arguments: Any, **options: Any) -> None:
        if not isinstance(group, ProcessGroupZshard):
            stock(group, *arguments, **options)

    vars(distributed_c10d)["_maybe_attach_flight_recorder"] = attach
