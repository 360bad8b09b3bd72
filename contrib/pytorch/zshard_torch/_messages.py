"""What zshard does not serve, as Open MPI's point-to-point messages between host buffers."""

import os
import time
from collections.abc import Sequence
from ctypes import byref, c_int
from typing import Any

import torch
from torch import Tensor
from torch.distributed import DistBackendError

from . import _mpi, _types
from ._call import Call
from ._communicator import Communicator

# The program's tags follow the one of gather, scatter and all-to-all.
_COLLECTIVE_TAG = -1
_SPIN_SECONDS = 0.05
_CPU = torch.device("cpu")
# The buffers of messages that will never be matched.
_abandoned: list[object] = []


class Messages(Call):
    is_served = False

    def __init__(self, comm: Communicator, name: str, is_collective: bool = False) -> None:
        self.is_collective = is_collective
        super().__init__(comm, name)
        self.sender: int | None = None
        self._expected: dict[int, int] = {}
        self._spin_until = 0.0
        self._barrier: object = None

    def device_for(self, tensor: Tensor) -> torch.device:
        # Open MPI need not have been built for CUDA.
        super().device_for(tensor)
        return _CPU

    def _post(self, function: _mpi.Function, buffer: Tensor, peer: int, tag: int) -> None:
        with _types.countable(buffer.nbytes, torch.uint8) as (count, datatype):
            self.post(function, buffer.data_ptr(), count, datatype, peer, tag + 1)

    def meet(self) -> None:
        """Lets zshard notice a rank that is late, has left, or is in another collective."""
        if self.comm.has_stray_messages:
            raise DistBackendError(
                f"zshard: {self.name} on {self.comm.name} could get the messages of an earlier "
                "call that failed. Make a new group."
            )
        self.post(_mpi.ibarrier)
        self._barrier = self._requests[-1]

    def _abandon(self, code: int) -> None:
        self.error = self.comm.explain(code)
        self.comm.has_stray_messages = True
        _abandoned.extend(self.kept)
        self._requests[:] = [self._barrier]

    def send(self, buffer: Tensor, peer: int, tag: int) -> None:
        self._post(_mpi.isend, buffer, peer, tag)

    def receive(self, buffer: Tensor, peer: int, tag: int) -> None:
        self._post(_mpi.irecv, buffer, peer, tag)
        self._expected[id(self._requests[-1])] = buffer.nbytes

    def explain(self, code: int) -> str:
        return f"{_mpi.explain(code)}, in {self.name} on {self.comm.name}."

    # MPIX_Zshard_wait_for gives no status, and so neither the sender nor the size.
    def _await(self, request: Any, seconds: float) -> bool:
        flag, status = c_int(), _mpi.Status()
        deadline = time.monotonic() + seconds
        while not (code := _mpi.test(request, byref(flag), byref(status))) and not flag.value:
            now = time.monotonic()
            if now >= deadline:
                return False
            self._spin_until = self._spin_until or now + _SPIN_SECONDS
            if now < self._spin_until:
                os.sched_yield()
            else:
                time.sleep(50e-6)

        expected = self._expected.get(id(request))
        if code and request is self._barrier:
            self._abandon(code)
        elif code:
            self.error = self.error or self.explain(code)
        elif expected is not None:
            self.sender = status.source
            if status.bytes != expected:
                self.error = self.error or (
                    f"zshard: {self.name} on {self.comm.name}: rank {status.source} sent "
                    f"{status.bytes} bytes, but rank {self.comm.rank} expected {expected}."
                )
        return True


def _check_tag(tag: int) -> None:
    if not 0 <= tag < _mpi.INT_MAX:
        raise ValueError(f"zshard: the tag is {tag}, and must be from 0 to {_mpi.INT_MAX - 1}.")


def send(comm: Communicator, tensor: Tensor, peer: int, tag: int) -> Call:
    _check_tag(tag)
    with Messages(comm, "send") as call:
        call.send(call.source(tensor), peer, tag)
    return call


def receive(comm: Communicator, tensor: Tensor, peer: int, tag: int) -> Call:
    _check_tag(tag)
    with Messages(comm, "recv") as call:
        call.receive(call.target(tensor), peer, tag)
    return call


def _exchange(call: Messages, targets: dict[int, Tensor], sources: dict[int, Tensor]) -> None:
    written = {target.untyped_storage().data_ptr() for target in targets.values()}
    # Copied before any receive is posted, which could overwrite them.
    sources = {
        peer: call.copy_of(source) if source.untyped_storage().data_ptr() in written else source
        for peer, source in sources.items()
    }
    call.meet()
    for peer, target in targets.items():
        call.receive(target, peer, _COLLECTIVE_TAG)
    # Each rank starts with a different peer.
    for peer in sorted(sources, key=lambda peer: (peer - call.comm.rank) % call.comm.size):
        call.send(sources[peer], peer, _COLLECTIVE_TAG)


def exchange(
    comm: Communicator, name: str, outputs: dict[int, Tensor], inputs: dict[int, Tensor]
) -> Call:
    """Both tables are by peer."""
    with Messages(comm, name, is_collective=True) as call:
        targets = {peer: call.target(tensor) for peer, tensor in outputs.items()}
        _exchange(call, targets, {peer: call.source(tensor) for peer, tensor in inputs.items()})
    return call


def _split(buffer: Tensor, like: Tensor, rows: Sequence[int], ranks: int) -> dict[int, Tensor]:
    length = like.size(0)
    rows = rows or [length // ranks] * ranks
    if len(rows) != ranks or sum(rows) != length:
        raise ValueError(
            f"zshard: all_to_all cannot split {length} rows as {rows} for {ranks} ranks."
        )
    return dict(enumerate(buffer.view(like.shape).split_with_sizes(rows)))


def all_to_all(
    comm: Communicator,
    output: Tensor,
    input: Tensor,
    output_rows: Sequence[int],
    input_rows: Sequence[int],
) -> Call:
    with Messages(comm, "all_to_all", is_collective=True) as call:
        targets = _split(call.target(output), output, output_rows, comm.size)
        _exchange(call, targets, _split(call.source(input), input, input_rows, comm.size))
    return call
