"""The torch.distributed backend "zshard". Importing this package registers it.

Call `torch.distributed.init_process_group("zshard")`, and run the program with torchrun or mpirun.
"""

import torch.distributed as dist

from . import _group, _launcher, _library, _rendezvous
from ._group import ProcessGroupZshard
from ._nonfinite import Nonfinite, last_nonfinite

__all__ = ["Nonfinite", "ProcessGroupZshard", "last_nonfinite"]

_library.select_component()
_launcher.export_ranks()
_rendezvous.register()
_group.extend_set_pg_timeout()
_group.skip_flight_recorder()
dist.Backend.register_backend("zshard", _group.create, extended_api=True, devices=["cpu", "cuda"])
