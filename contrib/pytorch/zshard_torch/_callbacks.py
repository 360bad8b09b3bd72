"""Keeps the collectives of futures' callbacks, as in PowerSGD, in one order on all ranks.

The order is the one that they would have if each callback ran when it was attached. So a thread
waits for its last callbacks before it posts a collective, or attaches another.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torch.distributed import DistBackendError


@dataclass
class Chain:
    """The callbacks of one call's future, and of the futures that those make."""

    timeout: float
    is_ordered: bool = False
    has_run: threading.Event = field(default_factory=threading.Event)


class _Own(threading.local):
    attached: Chain | None = None
    running: Chain | None = None


_own = _Own()


def _await_attached() -> None:
    chain = _own.attached
    if chain is not None and not chain.has_run.wait(min(chain.timeout, threading.TIMEOUT_MAX)):
        raise DistBackendError(
            f"zshard: timed out after {chain.timeout:g} s, waiting for the callbacks of an earlier "
            "collective. They must be able to end before this thread's next one."
        )
    _own.attached = None


def attach(chain: Chain) -> None:
    # A callback's thread cannot wait for a future that it is itself to complete.
    if _own.running is None:
        _await_attached()
        chain.is_ordered = True
        _own.attached = chain


@contextmanager
def running(chain: Chain) -> Iterator[None]:
    outer, _own.running = _own.running, chain
    try:
        yield
    finally:
        _own.running = outer
        chain.has_run.set()


def before_collective(name: str) -> None:
    if _own.running is not None and not _own.running.is_ordered:
        raise DistBackendError(
            f"zshard: {name} in this callback could be posted in a different order on each rank. "
            "Attach the callback to the future of a collective function of torch.distributed."
        )
    _await_attached()
