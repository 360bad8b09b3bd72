"""One call of the program: its MPI requests, and the tensors that they use."""

import math
import threading
import time
from collections import deque
from ctypes import byref, c_int, c_void_p
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.distributed import DistBackendError

from . import _callbacks, _guard, _mpi, _tensors, _types
from ._communicator import Communicator

# Python handles signals only between C calls.
SLICE = 0.1

_Self = TypeVar("_Self", bound="Call")
# A signal handler may raise anywhere, and must not free tensors that MPI has been given.
_posting: "set[Call]" = set()


class Call:
    """Post within a `with` block. Afterwards any thread may advance it."""

    is_collective = True
    is_served = True

    def __init__(self, comm: Communicator, name: str, is_last: bool = False) -> None:
        if self.is_collective and not is_last:
            _callbacks.before_collective(name)
        if comm.is_closed:
            raise DistBackendError(f"zshard: {name} on {comm.name}, which has been destroyed.")
        if comm.pending:
            comm.reap()
        self.comm = comm
        self.name = name
        self.error: str | None = None
        self.is_done = False
        self.is_overdue = False
        self.number = next(comm.numbers)
        self.earlier: list[Call] = []
        self.kept: list[object] = []
        self._requests: deque[Any] = deque()
        self._copies: list[tuple[Tensor, Tensor]] = []
        # The ranges that copies and messages use, which the guard cannot see by itself.
        self._reads: list[tuple[int, int]] = []
        self._writes: list[tuple[int, int]] = []
        self._stream: torch.cuda.Stream | None = None
        self._lock = threading.Lock()

    def __enter__(self: _Self) -> _Self:
        _posting.add(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self.kept += self._copies
            self._copies.clear()
        if kind is None or self._requests:
            if self.is_collective:
                self._enter_guard()
            self.comm.enlist(self)
        _posting.discard(self)

    def _enter_guard(self) -> None:
        """After the posts, which would otherwise wait for the call's own claims."""
        if self._reads or self._writes:
            with self._lock:  # another thread may finish the call as soon as it can find it
                _guard.pending[self] = None
                _guard.claim(self, self._reads, is_written=False)
                _guard.claim(self, self._writes, is_written=True)
        else:
            _guard.pending[self] = None

    def names(self) -> list[int | None]:
        """How the guard knows the call's posts."""
        return [request._obj.value for request in self._requests.copy()] if self.is_served else []

    def device_for(self, tensor: Tensor) -> torch.device:
        """Where MPI is to see the tensor's data."""
        _tensors.check(tensor, self.name)
        if tensor.is_cuda and self._stream is None:
            self._stream = torch.cuda.current_stream(tensor.device)
        return tensor.device

    def is_usable(self, tensor: Tensor) -> bool:
        """Whether MPI can work on the tensor's own memory."""
        return (
            self.device_for(tensor) == tensor.device
            and tensor.is_contiguous()
            and not (_tensors.is_wrapper(tensor) or tensor.is_conj() or tensor.is_neg())
        )

    def touch(self, tensor: Tensor, is_written: bool, is_served: bool = False) -> tuple[int, int]:
        """Waits for the calls that conflict with an access. Returns its start and size."""
        if _tensors.is_wrapper(tensor):
            return 0, 0
        start, size = tensor.data_ptr(), _tensors.extent(tensor)
        for call in _guard.in_the_way(start, size, is_written, is_served):
            call.finish(call.comm.timeout)
        return start, size

    def fill(self, buffer: Tensor, tensor: Tensor) -> None:
        self.device_for(tensor)
        self.touch(tensor, is_written=False)
        buffer.view(tensor.shape).copy_(tensor.detach())

    def scratch(self, like: Tensor, count: int, dtype: torch.dtype | None = None) -> Tensor:
        buffer = torch.empty(count, dtype=dtype or like.dtype, device=self.device_for(like))
        self.kept.append(buffer)
        return buffer

    def copy_of(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        buffer = self.scratch(tensor, tensor.numel(), dtype)
        self.fill(buffer, tensor)
        return buffer

    def deliver(self, buffer: Tensor, tensor: Tensor) -> None:
        """Has the buffer copied to the tensor when the call completes."""
        self.device_for(tensor)
        self._writes.append(self.touch(tensor, is_written=True))
        # As in other backends, a collective does not count as a change for autograd.
        self._copies.append((buffer.view(tensor.shape), tensor.data))

    def _borrow(self, tensor: Tensor, is_written: bool) -> Tensor:
        if not self.is_served:
            (self._writes if is_written else self._reads).append(self.touch(tensor, is_written))
        elif _guard.claims:
            self.touch(tensor, is_written, is_served=True)
        # An alias holds the memory even if the program assigns to tensor.data.
        alias = tensor.data
        self.kept.append(alias)
        return alias

    def source(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        if self.is_usable(tensor) and dtype in (None, tensor.dtype):
            return self._borrow(tensor, is_written=False)
        return self.copy_of(tensor, dtype)

    def target(
        self, tensor: Tensor, dtype: torch.dtype | None = None, load: bool = False
    ) -> Tensor:
        if self.is_usable(tensor) and dtype in (None, tensor.dtype):
            return self._borrow(tensor, is_written=True)
        buffer = (
            self.copy_of(tensor, dtype) if load else self.scratch(tensor, tensor.numel(), dtype)
        )
        self.deliver(buffer, tensor)
        return buffer

    def agree_on(self, dtype: torch.dtype) -> None:
        """Makes another dtype on another rank a mismatch, in the posts that follow."""
        self.comm.set_type_tag(_types.tag_of(dtype))

    def post(
        self, function: _mpi.Function, *arguments: object, comm: Communicator | None = None
    ) -> None:
        """Adds the last two arguments, the communicator and the request."""
        request = byref(c_void_p(_mpi.REQUEST_NULL))
        self._requests.append(request)
        try:
            if self._stream is not None:
                _mpi.check(_mpi.set_stream(self._stream.cuda_stream))
            code = function(*arguments, (comm or self.comm).handle, request)
        finally:
            if self._stream is not None:
                _mpi.set_stream(_mpi.NO_STREAM)
        if code:
            self._requests.pop()
            raise DistBackendError(self.explain(code))

    def explain(self, code: int) -> str:
        return self.comm.explain(code)

    def _await(self, request: Any, seconds: float) -> bool:
        flag = c_int()
        code = _mpi.wait_for(request, seconds, byref(flag))
        if code:
            self.error = self.error or self.explain(code)
        return bool(code or flag.value)

    def advance(self, seconds: float, may_use_cuda: bool = True) -> bool:
        """Whether the call is done, after waiting that long for each of its parts.

        Without `may_use_cuda`, a copy to a GPU is left for a later caller, and does not count.
        """
        if self.is_done:
            return True
        if not self._lock.acquire(timeout=seconds):
            return False
        try:
            while self.earlier:
                call = self.earlier[-1]
                if not call.advance(seconds, may_use_cuda):
                    return False
                self.error = self.error or call.take_error()
                self.earlier.pop()
            while self._requests:
                if not self._await(self._requests[0], seconds):
                    if seconds:
                        _guard.advance_claimants()
                    return False
                self._requests.popleft()
            if not self.is_done and (may_use_cuda or self._stream is None or not self._copies):
                self._finish()
            return True
        finally:
            self._lock.release()

    def _finish(self) -> None:
        if self._copies and self.error is None:
            try:
                self._copy_back()
            except RuntimeError as error:  # it belongs to this call's waiter, not to a reaper
                self.error = f"zshard: {self.name} cannot write its output: {error}"
        _guard.release(self)
        self._copies.clear()
        self.kept.clear()
        self.is_done = True
        if self.error is None:
            self.comm.pending.pop(self, None)

    def _copy_back(self) -> None:
        # This may be another thread than the caller's, whose tensors may be inference tensors.
        with torch.inference_mode():
            if self._stream is None:
                for buffer, tensor in self._copies:
                    tensor.copy_(buffer)
                return
            # Alone, stream() would make a context on the thread's current device.
            with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
                for buffer, tensor in self._copies:
                    tensor.copy_(buffer)
                self._stream.synchronize()

    def take_error(self) -> str | None:
        """The error of a finished call, unless somebody has seen it."""
        return self.error if self.comm.pending.pop(self, True) is None else None

    def finish(self, timeout: float) -> None:
        """Leaves an error to the call's own waiter."""
        if not self.advance(min(SLICE, timeout)):
            deadline = time.monotonic() + timeout - SLICE
            while not self.advance(max(0.0, min(SLICE, deadline - time.monotonic()))):
                if time.monotonic() >= deadline:
                    raise self.overdue(timeout)

    def wait(self, timeout: float = math.inf) -> None:
        self.finish(timeout)
        if self.error is not None:
            self.take_error()
            raise DistBackendError(self.error)

    def overdue(self, timeout: float) -> Exception:
        self.is_overdue = True
        # A program that gives up on one call does not wait for the group's others.
        for call in list(self.comm.pending):
            if not call.is_done:
                call.is_overdue = True
        return DistBackendError(
            f"zshard: {self.name} on {self.comm.name} timed out after {timeout:g} s on its rank "
            f"{self.comm.rank}. The call is still pending, and may yet write its output. Set "
            "coll_zshard_warn_after below the timeout to learn who is missing from a collective."
        )
