"""What zshard does not serve, as Open MPI's point-to-point messages between host buffers.

Open MPI writes a long message past the end of a short buffer. So a call has two rounds, and
receives no data until the first has told it what will come.
"""

import os
import time
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_int64, create_string_buffer
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor

from . import _background, _mpi, _types
from ._call import Call
from ._communicator import Communicator, JobTag

# On a group's communicator, the program's tags follow the one of gather, scatter and all-to-all.
_EXCHANGE_TAG = 0
_EXCHANGES = "gather", "scatter", "all_to_all"
_MOST_PEERS_NAMED = 8
_SPIN_SECONDS = 0.05
_CPU = torch.device("cpu")
# It stands among a call's requests, after those of the first round.
_SECOND_ROUND = object()

# The bytes of a send's data, their type tag, and their message's tag on the job's communicator.
_Header = c_int64 * 3
_sends = count()


def _contents(buffer: Tensor) -> tuple[int, int]:
    """What the two ends of a message must agree on."""
    return (buffer.nbytes, _types.tag_of(buffer.dtype)) if buffer.nbytes else (0, 0)


def _describe(size: int, type_tag: int) -> str:
    return f"{size} bytes of {_types.name_of(type_tag)}" if size else "nothing"


class _Messages(Call):
    is_collective = False
    is_served = False

    def __init__(self, comm: Communicator, name: str) -> None:
        super().__init__(comm, name)
        self.has_posted_all = False
        self._spin_until = 0.0
        self._status = _mpi.Status()

    def device_for(self, tensor: Tensor) -> torch.device:
        # Open MPI need not have been built for CUDA.
        super().device_for(tensor)
        return _CPU

    def _post_bytes(
        self,
        function: _mpi.Function,
        address: object,
        size: int,
        peer: int,
        tag: int,
        comm: Communicator,
    ) -> None:
        if size:
            with _types.countable(size, torch.uint8) as shape:
                self.post(function, address, *shape, peer, tag, comm=comm)

    def _may_post_second_round(self) -> bool:
        return True

    def _post_second_round(self) -> None:
        raise NotImplementedError

    def _poll(self, is_over: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not is_over():
            now = time.monotonic()
            if now >= deadline:
                return False
            # The peer may be waiting for the second round of another call.
            _background.advance_calls()
            self._spin_until = self._spin_until or now + _SPIN_SECONDS
            if now < self._spin_until:
                os.sched_yield()
            else:
                time.sleep(50e-6)
        return True

    # MPIX_Zshard_wait_for gives no status, and so no sender.
    def _test(self, request: Any) -> bool:
        flag = c_int()
        if code := _mpi.test(request, byref(flag), byref(self._status)):
            self.error = self.error or self.explain(code)
        return bool(code or flag.value)

    def _try_second_round(self) -> bool:
        if not self._may_post_second_round():
            return False
        try:
            if self.error is None and not self.has_posted_all:
                self._post_second_round()
        except BaseException as error:
            # It belongs to this call's waiter. An interrupted round must not be posted twice.
            self.error = f"zshard: {self.name} on {self.comm.name} failed: {error!r}"
            if not isinstance(error, Exception):
                raise
        finally:
            self.has_posted_all = True
        return True

    def _await(self, request: Any, seconds: float) -> bool:
        if request is _SECOND_ROUND:
            return self._poll(self._try_second_round, seconds)
        return self._poll(partial(self._test, request), seconds)

    def explain(self, code: int) -> str:
        return f"{_mpi.explain(code)}, in {self.name} on {self.comm.name}."


def _check_tag(tag: int) -> None:
    most = _mpi.largest_tag() - 1
    if not 0 <= tag <= most:
        raise ValueError(f"zshard: the tag is {tag}, and must be from 0 to {most}.")


class _Send(_Messages):
    def begin(self, tensor: Tensor, peer: int, tag: int) -> None:
        comm, buffer = self.comm, self.source(tensor)
        data_tag = JobTag.FIRST_DATA + next(_sends) % (_mpi.largest_tag() - JobTag.FIRST_DATA)
        header = _Header(*_contents(buffer), data_tag)
        self.kept.append(header)
        self.post(_mpi.isend, header, len(header), _mpi.INT64, peer, tag + 1)
        peer = comm.job_ranks[peer]
        self._post_bytes(_mpi.isend, buffer.data_ptr(), buffer.nbytes, peer, data_tag, comm.job)


class Receive(_Messages):
    sender: int | None = None

    def begin(self, tensor: Tensor, peer: int, tag: int) -> None:
        buffer = self.target(tensor)
        self._address, self._expected = buffer.data_ptr(), _contents(buffer)
        self._header = _Header()
        self.post(_mpi.irecv, self._header, len(self._header), _mpi.INT64, peer, tag + 1)
        self._requests.append(_SECOND_ROUND)

    def _post_second_round(self) -> None:
        comm, (size, type_tag, data_tag) = self.comm, self._header
        self.sender = sender = self._status.source
        address: object = self._address
        if (size, type_tag) != self._expected:
            self.error = (
                f"zshard: mismatch in recv on {comm.name}: rank {sender} sent "
                f"{_describe(size, type_tag)}, but rank {comm.rank} expected "
                f"{_describe(*self._expected)}. Pass a tensor of the sender's size and dtype."
            )
            # The sender waits until its data has been taken.
            address = create_string_buffer(size)
            self.kept.append(address)
        self._post_bytes(_mpi.irecv, address, size, comm.job_ranks[sender], data_tag, comm.job)


def send(comm: Communicator, tensor: Tensor, peer: int, tag: int) -> Call:
    comm.check_rank("receiver", peer)
    _check_tag(tag)
    with _Send(comm, "send") as call:
        call.begin(tensor, peer, tag)
    return _background.watch(call)


def receive(comm: Communicator, tensor: Tensor, peer: int | None, tag: int) -> Call:
    if peer is not None:
        comm.check_rank("sender", peer)
    _check_tag(tag)
    with Receive(comm, "recv") as call:
        call.begin(tensor, _mpi.ANY_SOURCE if peer is None else peer, tag)
    return _background.watch(call)


def _describe_all(buffers: dict[int, Tensor], preposition: str) -> str:
    texts = [
        f"{_describe(*_contents(buffer))} {preposition} rank {peer}"
        for peer, buffer in list(buffers.items())[:_MOST_PEERS_NAMED]
    ]
    return ", ".join(texts + ["..."] * (len(buffers) > len(texts))) or "nothing"


class _Exchange(_Messages):
    """Its first round is an allreduce, in which each message's hash cancels out if both ends agree.

    That also lets zshard notice a rank that is late, has left, or is in another collective.
    """

    is_collective = True

    def begin(self, targets: dict[int, Tensor], sources: dict[int, Tensor]) -> None:
        """Both tables are by peer."""
        written = {target.untyped_storage().data_ptr() for target in targets.values()}
        self._targets = targets
        # A receive could overwrite these before they are sent.
        self._sources = {
            peer: self.copy_of(source) if source.untyped_storage().data_ptr() in written else source
            for peer, source in sources.items()
        }
        comm, kind = self.comm, _EXCHANGES.index(self.name)
        self._hash = c_int64()
        # Python hashes tuples of integers alike in all processes.
        for peer, target in targets.items():
            self._hash.value ^= hash((kind, peer, comm.rank, *_contents(target)))
        for peer, source in sources.items():
            self._hash.value ^= hash((kind, comm.rank, peer, *_contents(source)))
        self._previous = comm.last_exchange
        comm.set_type_tag(_types.EXCHANGE_TAG)
        self.post(_mpi.iallreduce, _mpi.IN_PLACE, byref(self._hash), 1, _mpi.INT64, _mpi.BXOR)
        self._requests.append(_SECOND_ROUND)
        comm.last_exchange = self

    # Exchanges share one tag, so their messages match by their order.
    def _may_post_second_round(self) -> bool:
        return not isinstance(self._previous, _Exchange) or self._previous.has_posted_all

    def _post_second_round(self) -> None:
        comm = self.comm
        if self._hash.value:
            self.error = (
                f"zshard: mismatch in {self.name} on {comm.name}: the ranks disagree on the call, "
                f"the root, a size or a dtype. Rank {comm.rank} sends "
                f"{_describe_all(self._sources, 'to')}, and expects "
                f"{_describe_all(self._targets, 'from')}. Compare that with the others' errors."
            )
            return
        # Each rank starts with a different peer.
        peers = sorted(self._sources, key=lambda peer: (peer - comm.rank) % comm.size)
        messages = [(_mpi.irecv, peer, target) for peer, target in self._targets.items()]
        messages += [(_mpi.isend, peer, self._sources[peer]) for peer in peers]
        for function, peer, buffer in messages:
            self._post_bytes(function, buffer.data_ptr(), buffer.nbytes, peer, _EXCHANGE_TAG, comm)

    def _finish(self) -> None:
        self._targets, self._sources, self._previous = {}, {}, None
        super()._finish()

    def explain(self, code: int) -> str:
        is_from_zshard = not self.has_posted_all
        return self.comm.explain(code) if is_from_zshard else super().explain(code)


def exchange(
    comm: Communicator, name: str, outputs: dict[int, Tensor], inputs: dict[int, Tensor]
) -> Call:
    """Both tables are by peer."""
    with _Exchange(comm, name) as call:
        targets = {peer: call.target(tensor) for peer, tensor in outputs.items()}
        call.begin(targets, {peer: call.source(tensor) for peer, tensor in inputs.items()})
    return _background.watch(call)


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
    with _Exchange(comm, "all_to_all") as call:
        targets = _split(call.target(output), output, output_rows, comm.size)
        call.begin(targets, _split(call.source(input), input, input_rows, comm.size))
    return _background.watch(call)
