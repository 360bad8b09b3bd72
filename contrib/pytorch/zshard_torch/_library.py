"""Finds libzshard, and tells Open MPI to use the component that was installed with it.

It takes the first library that it finds: ZSHARD_LIBRARY, the wheel's, one beside Open MPI's
component path, in Python's prefix, in the prefix of zshard-info on PATH, or through the linker.
"""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from . import _one_mpi

SONAME = "libzshard.so.1"
COMPONENT = "mca_coll_zshard.so"
SEARCH_PATH = "OMPI_MCA_opal_mca_base_component_path"
# contrib/bundle puts it into a wheel.
_WHEELS_FOLDER = Path(__file__).resolve().parent.parent / "_zshard_bundle" / "lib"


def _folders(variable: str) -> list[str]:
    return list(filter(None, os.environ.get(variable, "").split(":")))


def _candidates() -> Iterator[str]:
    folders = [_WHEELS_FOLDER]
    folders += [Path(f).parent for f in _folders(SEARCH_PATH) if Path(f, COMPONENT).exists()]
    prefixes = [Path(sys.prefix)]
    if tool := shutil.which("zshard-info"):
        prefixes.append(Path(tool).resolve().parent.parent)
    folders += [prefix / name for prefix in prefixes for name in ("lib", "lib64")]
    yield from (str(f / SONAME) for f in folders if (f / SONAME).exists())
    yield SONAME


def _mpi_for(name: str) -> Path | None:
    """A bundle has its own. Any other libzshard takes an Open MPI that is already loaded."""
    beside = Path(name).resolve().parent
    if (beside / "private" / "libzshard_relocate.so").exists():
        return beside / _one_mpi.SONAME
    return _one_mpi.loaded_as(_one_mpi.SONAME)


def _load(name: str) -> ctypes.CDLL:
    _one_mpi.refuse_others(_mpi_for(name))
    try:
        # Open MPI's plugins look for symbols among the global ones.
        return ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise ImportError(
            f"zshard: cannot load libzshard ({error}). Install zshard, and put its bin folder on "
            f"PATH or set ZSHARD_LIBRARY to PREFIX/lib/{SONAME}."
        ) from None


# Its handle also finds the symbols of the libmpi that it was built for.
zshard = _load(os.environ.get("ZSHARD_LIBRARY") or next(_candidates()))
folder = _one_mpi.file_of(zshard.MPIX_Zshard_serves).parent
if not hasattr(zshard, "zshard_backend"):
    raise ImportError(
        f"zshard: the libzshard in {folder} is older than zshard_torch. Install both from one "
        "release."
    )
_one_mpi.watch_mpi4py()


def refuse_other_mpi() -> None:
    """The program may have loaded one since the import."""
    _one_mpi.refuse_others(_one_mpi.loaded_as(_one_mpi.SONAME))


def select_component() -> None:
    """Leaves alone what the environment, and so mpirun's command line, has set.

    The exception is a wheel's search path, since other components are for another Open MPI.
    """
    os.environ.setdefault("OMPI_MCA_coll", "zshard")
    os.environ.setdefault("OMPI_MCA_coll_zshard_progress_thread", "1")

    chosen = _folders(SEARCH_PATH)
    ours = folder / "openmpi"
    if folder.resolve() == _WHEELS_FOLDER:
        os.environ[SEARCH_PATH] = str(ours)
    elif (ours / COMPONENT).exists() and not any(Path(f, COMPONENT).exists() for f in chosen):
        rest = chosen or _folders("OMPI_MCA_mca_base_component_path")
        os.environ[SEARCH_PATH] = ":".join(
            [str(ours), *(rest or ["SYSTEM_DEFAULT", "USER_DEFAULT"])]
        )


def has_component() -> bool:
    return any(Path(f, COMPONENT).exists() for f in _folders(SEARCH_PATH))
