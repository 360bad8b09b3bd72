"""Lets init_process_group take the ranks and the store from MPI."""

import inspect
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlparse

from torch._C._distributed_c10d import Store
from torch.distributed import distributed_c10d
from torch.distributed.constants import default_pg_timeout
from torch.distributed.rendezvous import _rendezvous_handlers

from . import _job, _launcher, _store

_Meeting = Iterator[tuple[Store, int, int]]


def _is_for_zshard() -> bool:
    """PyTorch does not tell a handler the backend, so this reads the caller's argument."""
    frame = inspect.currentframe()
    while frame and not (
        frame.f_globals is distributed_c10d.__dict__
        and frame.f_code.co_name == "init_process_group"
    ):
        frame = frame.f_back
    return frame is not None and "zshard" in str(frame.f_locals["backend"])


def _meet(
    stock: Callable[..., _Meeting],
    url: str,
    timeout: timedelta = default_pg_timeout,
    **options: Any,
) -> _Meeting:
    """Another backend gets MPI's store unless the user gave all that PyTorch's handler needs."""
    parts = urlparse(url)
    given = {name.upper(): value for name, value in parse_qsl(parts.query)}
    if parts.scheme == "env":
        given = _launcher.users_variables() | given
    if _is_for_zshard():
        if not _launcher.is_present() and given.get("WORLD_SIZE") != "1":
            raise ValueError(
                'zshard: this process is not part of an MPI job. For the backend "zshard", use '
                "mpirun, or pass world_size=1 to run alone."
            )
    elif (
        parts.scheme != "env"
        or given.keys() >= {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
        or not _launcher.has_pmix()
    ):
        yield from stock(url, timeout=timeout, **options)
        return
    job = _job.world(timeout.total_seconds())
    _job.check_place(int(given.get("RANK", job.rank)), int(given.get("WORLD_SIZE", job.size)))
    yield _store.create(job), job.rank, job.size


def register() -> None:
    """These are the schemes for which PyTorch opens a TCPStore on all interfaces."""
    for scheme in "env", "tcp":
        _rendezvous_handlers[scheme] = partial(_meet, _rendezvous_handlers[scheme])
