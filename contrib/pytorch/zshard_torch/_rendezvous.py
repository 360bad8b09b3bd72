"""Lets init_process_group take the ranks, and the address of its store, from MPI."""

import os
import socket
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch
from torch._C._distributed_c10d import Store, TCPStore
from torch.distributed.constants import default_pg_timeout
from torch.distributed.rendezvous import _rendezvous_handlers

from . import _collectives, _job
from ._communicator import Communicator


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.client, name)(*arguments)


class _LazyStore(Store):
    """Connects on first use. Only groups of other backends need a store."""

    def __init__(self, host: str, port: int, timeout: timedelta) -> None:
        super().__init__()
        self._address = host, port
        self._timeout = timeout

    @cached_property
    def client(self) -> TCPStore:
        return TCPStore(*self._address, timeout=self._timeout, use_libuv=False)

    add = _forward("add")
    check = _forward("check")
    compare_set = _forward("compare_set")
    delete_key = _forward("delete_key")
    get = _forward("get")
    num_keys = _forward("num_keys")
    set = _forward("set")
    wait = _forward("wait")

    def clone(self) -> "_LazyStore":
        return self


# C++ does not keep the Python half of a store alive.
_stores: list[Store] = []


def _serve(world: Communicator, timeout: timedelta) -> str:
    """Starts the store on a free port. A job on one machine keeps it on loopback."""
    is_local = os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == str(world.size)
    listener = socket.create_server(("127.0.0.1" if is_local else "", 0), backlog=socket.SOMAXCONN)
    port = listener.getsockname()[1]
    _stores.append(
        TCPStore(
            "127.0.0.1",
            port,
            is_master=True,
            timeout=timeout,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
            use_libuv=False,
        )
    )
    host = "127.0.0.1" if is_local else os.environ.get("MASTER_ADDR") or socket.gethostname()
    return f"{host} {port}"


def _meet(timeout: timedelta) -> tuple[Store, int, int]:
    world = _job.world(timeout.total_seconds())
    address = bytearray((_serve(world, timeout) if world.rank == 0 else "").encode().ljust(512))
    text = torch.frombuffer(address, dtype=torch.uint8)
    _collectives.broadcast(world, text, 0).wait(timeout.total_seconds())
    host, port = address.decode().split()
    _stores.append(_LazyStore(host, int(port), timeout))
    return _stores[-1], world.rank, world.size


def register() -> None:
    """Takes over env:// only in an MPI job, and only where PyTorch's own handler would fail."""
    stock = _rendezvous_handlers["env"]

    def handler(
        url: str, timeout: timedelta = default_pg_timeout, **options: Any
    ) -> Iterator[tuple[Store, int, int]]:
        given = dict(parse_qsl(urlparse(url).query))
        known = {name.upper() for name in given} | {name for name in os.environ if os.environ[name]}
        if known >= {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}:
            yield from stock(url, timeout=timeout, **options)
        elif "PMIX_RANK" in known:
            store, rank, size = _meet(timeout)
            _job.check_place(int(given.get("rank", rank)), int(given.get("world_size", size)))
            yield store, rank, size
        else:
            try:
                yield from stock(url, timeout=timeout, **options)
            except ValueError as error:
                raise ValueError(f'{error}. For the backend "zshard", use mpirun.') from None

    _rendezvous_handlers["env"] = handler
