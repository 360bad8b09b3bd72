"""MPI's start and end, and the communicators that live between the two."""

import atexit
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_uint8, c_void_p

from torch.distributed import DistBackendError

from . import _futures, _library, _mpi
from ._blocking import Errand
from ._call import Call
from ._communicator import Communicator

# A copy of MPI_COMM_WORLD, so that the program's own MPI calls meet none of ours.
_world: Communicator | None = None
_communicators: list[Communicator] = []
_owns_mpi = False
_is_stuck = False
_pid = 0


def _create(name: str, timeout: float, function: _mpi.Function, *arguments: object) -> Communicator:
    global _is_stuck
    if _is_stuck:
        raise DistBackendError(f"zshard: cannot create {name}, since an earlier group timed out.")
    handle = c_void_p()
    errand = Errand(function, *arguments, byref(handle))
    errand.start()
    if not errand.ends_within(timeout):
        _is_stuck = True
        raise DistBackendError(
            f"zshard: creating {name} timed out after {timeout:g} s. All of its ranks must create "
            "it, and all groups in one order."
        )
    _mpi.check(errand.error_code())
    return Communicator(handle, name, timeout)


def _start_mpi() -> None:
    global _owns_mpi
    if _mpi.get_int(_mpi.finalized):
        raise DistBackendError("zshard: MPI has been finalized, and cannot start again.")
    if not _mpi.get_int(_mpi.initialized):
        if not _library.has_component():
            raise DistBackendError(
                f"zshard: {_library.COMPONENT} is neither in {_library.folder / 'openmpi'} "
                f"nor on {_library.SEARCH_PATH}. Install zshard whole, with 'make install'."
            )
        _mpi.get_int(_mpi.init_thread, None, None, _mpi.THREAD_MULTIPLE)
        _owns_mpi = True
    if not _mpi.get_int(_mpi.serves, _mpi.WORLD):
        raise DistBackendError(
            "zshard: MPI runs without the component. Import zshard_torch before anything starts "
            f"MPI, and let the parameter coll (now '{os.environ.get('OMPI_MCA_coll')}') name "
            "zshard. zshard-info checks the installation."
        )
    if _mpi.get_int(_mpi.query_thread) != _mpi.THREAD_MULTIPLE:
        raise DistBackendError("zshard: MPI was started without MPI_THREAD_MULTIPLE.")


def has_started() -> bool:
    return _world is not None


def world(timeout: float) -> Communicator:
    """All ranks of the job make the first call together."""
    global _world, _pid
    if _world is None:
        _pid = os.getpid()
        _start_mpi()
        _world = _create("torch job", timeout, _mpi.comm_dup, _mpi.WORLD)
    return _world


def check_place(rank: int, size: int) -> None:
    assert _world is not None
    if (rank, size) != (_world.rank, _world.size):
        raise ValueError(
            f"zshard: this is rank {rank} of {size} for PyTorch, but {_world.rank} of "
            f"{_world.size} for MPI. Start the job with mpirun, and let it number the ranks."
        )


def open_communicator(ranks: Sequence[int], name: str, timeout: float) -> Communicator:
    _free_closed()
    parent = world(timeout).handle
    everyone = _mpi.get_handle(_mpi.comm_group, parent)
    members = _mpi.get_handle(_mpi.group_incl, everyone, len(ranks), _mpi.array(c_int, list(ranks)))
    comm = _create(name, timeout, _mpi.comm_create_group, parent, members, 0)
    _mpi.check(_mpi.group_free(byref(members)) or _mpi.group_free(byref(everyone)))
    _communicators.append(comm)
    return comm


def close_communicator(comm: Communicator) -> None:
    """Posts a last call, which matches no other. Ranks that go on get a mismatch, not a hang."""
    if comm.is_closed or os.getpid() != _pid or _mpi.get_int(_mpi.finalized):
        return
    with Call(comm, "the end of the group", is_last=True) as call:
        comm.is_closed = True
        byte = c_uint8()
        call.kept.append(byte)
        farewell = 1, _mpi.handle("uint8_t"), _mpi.handle("op_lxor")
        call.post(_mpi.iallreduce, _mpi.IN_PLACE, byref(byte), *farewell)


def _free_closed() -> None:
    for comm in [comm for comm in _communicators if comm.is_closed]:
        for call in list(comm.pending):
            call.advance(0)
        if not comm.pending:
            _communicators.remove(comm)
            comm.free()


def _abort(reason: str) -> None:
    rank = _mpi.get_int(_mpi.comm_rank, _mpi.WORLD)
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    with suppress(OSError, ValueError):
        print(f"zshard: rank {rank} ends the job: {reason}", file=sys.stderr, flush=True)
    _mpi.abort(_mpi.WORLD, 1)


def _leave() -> str | None:
    """Waits for the other ranks to end too. Returns why that cannot be."""
    if getattr(sys, "last_value", None) is not None:
        return "an exception was not caught."
    if _is_stuck:
        return "a group could not be created."
    for comm in _communicators:
        for call in comm.collectives():
            if call.is_overdue and not call.advance(0):
                return f"{call.name} on {comm.name} timed out, and is still pending."
        close_communicator(comm)
    calls = [call for comm in _communicators for call in comm.collectives()]
    while calls:
        calls[0].advance(0.01)
        done = [call for call in calls if call.advance(0)]
        for call in done:
            if error := call.take_error():
                return f"it has ended, but {call.name} failed. {error}"
        calls = [call for call in calls if call not in done]
    _futures.stop()
    return None


# Registered on import, so that it runs after the program's own handlers.
@atexit.register
def _end() -> None:
    if os.getpid() != _pid or not _mpi.get_int(_mpi.initialized) or _mpi.get_int(_mpi.finalized):
        return
    try:
        reason = _leave()
    except BaseException as error:
        reason = repr(error)
    if reason:
        # MPI_Finalize would wait for ranks that are waiting for this one.
        _abort(reason)
    elif _owns_mpi:
        _mpi.finalize()
