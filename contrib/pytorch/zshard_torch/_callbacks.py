"""Keeps the collectives of futures' callbacks, as in PowerSGD, in one order on all ranks.

The order is the one that they would have if each callback ran when it was attached. So a thread
waits for its last callbacks before it posts a collective, or attaches one to another future.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torch.distributed import DistBackendError


@dataclass
class Chain:
    """The callbacks of one call's future, and of the futures that those make."""

    is_ordered: bool = False
    has_run: threading.Event = field(default_factory=threading.Event)


class _Own(threading.local):
    attached: Chain | None = None
    running: Chain | None = None


_own = _Own()


def _await_attached() -> None:
    if _own.attached is not None:
        _own.attached.has_run.wait()
        _own.attached = None


def attach(chain: Chain) -> None:
    if _own.attached is not chain:
        _await_attached()
    chain.is_ordered = True
    if _own.running is not chain:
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
