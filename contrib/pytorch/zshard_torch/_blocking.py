"""MPI's blocking calls know no timeout, so they run in a thread that the caller can leave."""

import threading
from concurrent.futures import Future, wait
from typing import Any

from . import _mpi
from ._call import Call


def start(code: Future[int], function: _mpi.Function, *arguments: object) -> None:
    """The future's result is the function's error code."""

    def run() -> None:
        try:
            code.set_result(function(*arguments))
        except Exception as error:
            code.set_exception(error)

    threading.Thread(target=run, name="zshard blocking call", daemon=True).start()


def ends_within(code: Future[int], seconds: float) -> bool:
    return bool(wait([code], min(seconds, threading.TIMEOUT_MAX)).done)


class BlockingCall(Call):
    """Spares zshard the copy into a bucket. zshard matches it with other ranks' nonblocking calls.

    Wait for it before the group's next call, which could otherwise overtake it.
    """

    def post(self, function: _mpi.Function, *arguments: object) -> None:
        self._requests.append(Future())
        start(self._requests[-1], function, *arguments, self.comm.handle)

    def _await(self, request: Any, seconds: float) -> bool:
        if not ends_within(request, seconds):
            return False
        if code := request.result():
            self.error = self.explain(code)
        return True
