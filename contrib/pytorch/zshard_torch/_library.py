"""Finds libzshard, and tells Open MPI to use the component that was installed with it."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

SONAME = "libzshard.so.1"
COMPONENT = "mca_coll_zshard.so"
SEARCH_PATH = "OMPI_MCA_opal_mca_base_component_path"


def _folders(variable: str) -> list[str]:
    return list(filter(None, os.environ.get(variable, "").split(":")))


def _candidates() -> Iterator[str]:
    folders = [Path(f).parent for f in _folders(SEARCH_PATH) if Path(f, COMPONENT).exists()]
    prefixes = [Path(sys.prefix)]
    if tool := shutil.which("zshard-info"):
        prefixes.append(Path(tool).resolve().parent.parent)
    folders += [prefix / name for prefix in prefixes for name in ("lib", "lib64")]
    yield from (str(f / SONAME) for f in folders if (f / SONAME).exists())
    yield SONAME


def _load(name: str) -> ctypes.CDLL:
    try:
        # Open MPI's plugins look for symbols among the global ones.
        return ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise ImportError(
            f"zshard: cannot load libzshard ({error}). Install zshard, and put its bin folder on "
            f"PATH or set ZSHARD_LIBRARY to PREFIX/lib/{SONAME}."
        ) from None


def _folder_of(function: object) -> Path:
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the file's name
    ctypes.CDLL(None).dladdr(function, info)
    return Path(os.fsdecode(info[0] or b"")).absolute().parent


# Its handle also finds the symbols of the libmpi that it was built for.
zshard = _load(os.environ.get("ZSHARD_LIBRARY") or next(_candidates()))
folder = _folder_of(zshard.MPIX_Zshard_serves)
if not hasattr(zshard, "zshard_backend"):
    raise ImportError(
        f"zshard: the libzshard in {folder} is older than zshard_torch. Install both from one "
        "release."
    )


def select_component() -> None:
    """Leaves alone what the environment, and so mpirun's command line, has set."""
    os.environ.setdefault("OMPI_MCA_coll", "zshard")
    os.environ.setdefault("OMPI_MCA_coll_zshard_progress_thread", "1")

    chosen = _folders(SEARCH_PATH)
    ours = folder / "openmpi"
    if (ours / COMPONENT).exists() and not any(Path(f, COMPONENT).exists() for f in chosen):
        rest = chosen or _folders("OMPI_MCA_mca_base_component_path")
        os.environ[SEARCH_PATH] = ":".join(
            [str(ours), *(rest or ["SYSTEM_DEFAULT", "USER_DEFAULT"])]
        )


def has_component() -> bool:
    return any(Path(f, COMPONENT).exists() for f in _folders(SEARCH_PATH))
