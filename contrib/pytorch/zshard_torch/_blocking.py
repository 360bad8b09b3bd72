"""MPI's blocking calls know no timeout, so they run in a thread that the caller can leave."""

import os
import threading
from queue import SimpleQueue
from typing import Any

import torch
from torch import Tensor

from . import _mpi
from ._call import Call
from ._communicator import Communicator


class Errand:
    """One call of an MPI function. One thread at a time may wait for it."""

    def __init__(self, function: _mpi.Function, *arguments: object) -> None:
        self._function = function
        self._arguments = arguments
        self._outcome: int | Exception | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def start(self) -> None:
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="zshard calls", daemon=True).start()
        inbox.put(self)

    def run(self, inbox: "SimpleQueue[Errand]") -> None:
        outcome: int | Exception
        try:
            outcome = self._function(*self._arguments)
        except Exception as error:
            outcome = error
        # First, so that the waiter's next errand finds this thread.
        _idle.append(inbox)
        self._outcome = outcome
        self._running.release()

    def ends_within(self, seconds: float) -> bool:
        return self._outcome is not None or self._running.acquire(
            timeout=min(seconds, threading.TIMEOUT_MAX)
        )

    def error_code(self) -> int:
        if isinstance(self._outcome, Exception):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome


# Threads are kept, since starting one costs a fifth of a 12 MB reduce-scatter.
_idle: "list[SimpleQueue[Errand]]" = []
os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: "SimpleQueue[Errand]") -> None:
    while True:
        inbox.get().run(inbox)


class BlockingCall(Call):
    """Spares zshard the copy into a bucket. zshard matches it with other ranks' nonblocking calls.

    Wait for it before the group's next call, which could otherwise overtake it.
    """

    def names(self) -> list[int | None]:
        return [self.comm.handle.value]

    def source(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        buffer = super().source(tensor, dtype)
        # The thread may post after the call has claimed its output, and would wait for that claim.
        for start, size in self._writes:
            if -buffer.nbytes < buffer.data_ptr() - start < size:
                return self.copy_of(buffer)
        return buffer

    def post(
        self, function: _mpi.Function, *arguments: object, comm: Communicator | None = None
    ) -> None:
        errand = Errand(function, *arguments, (comm or self.comm).handle)
        self._requests.append(errand)
        errand.start()

    def _await(self, request: Any, seconds: float) -> bool:
        if not request.ends_within(seconds):
            return False
        if code := request.error_code():
            self.error = self.explain(code)
        return True
