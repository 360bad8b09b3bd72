"""The store through which groups of other backends meet. Rank 0 keeps it, and MPI carries it.

A TCPStore has no authentication, and needs an address that all ranks reach. This opens no socket.
"""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from ctypes import byref, c_int, c_void_p, create_string_buffer
from datetime import timedelta
from itertools import count
from typing import Any

from torch._C._distributed_c10d import HashStore, Store
from torch.distributed import DistStoreError

from . import _background, _mpi
from ._communicator import Communicator, JobTag

_KEEPER = 0
_SHORTEST_PAUSE = 50e-6
_LONGEST_PAUSE = 0.1


class _Channel:
    """Objects as messages, for one thread at a time."""

    def __init__(self, job: Communicator, outgoing: JobTag, incoming: JobTag) -> None:
        self._job, self._outgoing, self._incoming = job, outgoing, incoming
        self._sends: list[tuple[c_void_p, bytes]] = []

    def send(self, value: object, peer: int) -> None:
        data, request = pickle.dumps(value), c_void_p(_mpi.REQUEST_NULL)
        self._sends.append((request, data))
        envelope = peer, self._outgoing, self._job.handle
        _mpi.check(_mpi.isend(data, len(data), _mpi.BYTE, *envelope, byref(request)))

    def _is_sent(self, request: c_void_p) -> bool:
        flag = c_int()
        return bool(_mpi.test(byref(request), byref(flag), None) or flag.value)

    def poll(self) -> tuple[Any, int] | None:
        """An object and its sender, if one has come."""
        self._sends = [send for send in self._sends if not self._is_sent(send[0])]
        flag, message, status = c_int(), c_void_p(), _mpi.Status()
        envelope = _mpi.ANY_SOURCE, self._incoming, self._job.handle
        _mpi.check(_mpi.improbe(*envelope, byref(flag), byref(message), byref(status)))
        if not flag.value:
            return None
        data = create_string_buffer(_mpi.get_int(_mpi.get_count, byref(status), _mpi.BYTE))
        _mpi.check(_mpi.mrecv(data, len(data), _mpi.BYTE, byref(message), None))
        return pickle.loads(data.raw), status.source


class _Server:
    def __init__(self, job: Communicator) -> None:
        self._channel = _Channel(job, JobTag.STORE_REPLY, JobTag.STORE_REQUEST)
        self._stores: defaultdict[int, Store] = defaultdict(HashStore)

    def _answer(self, store: Store, name: str, arguments: tuple[Any, ...]) -> object:
        if name == "get" and not store.check(list(arguments)):
            return None
        try:
            return getattr(store, name)(*arguments)
        except Exception as error:
            return DistStoreError(f"zshard: the store's {name} failed: {error}")

    def serve(self) -> bool:
        had_work = False
        while received := self._channel.poll():
            (serial, store, name, arguments), peer = received
            self._channel.send((serial, self._answer(self._stores[store], name, arguments)), peer)
            had_work = True
        return had_work


def _retry(attempt: Callable[[], Any], timeout: timedelta, awaited: str) -> Any:
    """Until the attempt gives something other than None."""
    start = time.monotonic()
    while (result := attempt()) is None:
        waited = time.monotonic() - start
        if waited >= timeout.total_seconds() > 0:
            raise DistStoreError(
                f"zshard: the store timed out after {timeout.total_seconds():g} s, waiting for "
                f"{awaited}."
            )
        time.sleep(min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))
    return result


class _Client:
    def __init__(self, job: Communicator) -> None:
        self._job = job
        self._channel = _Channel(job, JobTag.STORE_REQUEST, JobTag.STORE_REPLY)
        self._serials = count()
        self._lock = threading.Lock()

    def _poll(self, serial: int) -> tuple[Any] | None:
        if self._job.is_closed:
            raise DistStoreError("zshard: the store has ended with the job.")
        received = self._channel.poll()
        # Any other is the answer to a request that has timed out.
        return received[0][1:] if received and received[0][0] == serial else None

    def ask(self, timeout: timedelta, *request: object) -> Any:
        with self._lock:
            serial = next(self._serials)
            self._poll(serial)
            self._channel.send((serial, *request), _KEEPER)
            (answer,) = _retry(lambda: self._poll(serial), timeout, f"rank {_KEEPER}")
        if isinstance(answer, DistStoreError):
            raise answer
        return answer


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: self._ask(name, *arguments)


class _JobStore(Store):
    timeout: timedelta  # the base class's, which set_timeout changes

    def __init__(self, client: _Client, number: int) -> None:
        super().__init__()
        self._client, self._number = client, number

    def _ask(self, name: str, *arguments: object) -> Any:
        return self._client.ask(self.timeout, self._number, name, arguments)

    add = _forward("add")
    check = _forward("check")
    compare_set = _forward("compare_set")
    set = _forward("set")
    # C++ looks these two up by its own names.
    delete_key = deleteKey = _forward("delete_key")
    num_keys = getNumKeys = _forward("num_keys")

    def get(self, key: str) -> Any:
        return _retry(lambda: self._ask("get", key), self.timeout, f"the key {key}")

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        timeout = self.timeout if timeout is None else timeout
        _retry(lambda: self._ask("check", keys) or None, timeout, f"the keys {keys}")

    def clone(self) -> "_JobStore":
        return self


# C++ does not keep the Python half of a store alive.
_stores: list[_JobStore] = []


def create(job: Communicator) -> Store:
    """A new, empty store. All ranks create theirs in one order."""
    if not _stores and job.rank == _KEEPER:
        _background.add_service(_Server(job).serve)
    _stores.append(_JobStore(_stores[0]._client if _stores else _Client(job), len(_stores)))
    return _stores[-1]
