"""Runs every test_ function of the modules named, or MODULE.FUNCTION. A failure ends the job.

zshard must serve a call in each case, unless its module says `IS_SERVED = False`.
"""

import importlib
import sys
import time
from datetime import timedelta

import torch.distributed as dist

import zshard_torch  # noqa: F401

dist.init_process_group("zshard", timeout=timedelta(seconds=90))
harness = importlib.import_module("harness")
for argument in sys.argv[1:]:
    module, _, only = argument.partition(".")
    cases = vars(importlib.import_module(f"cases.{module}"))
    for name in [only] if only else [name for name in cases if name.startswith("test_")]:
        start, calls = time.monotonic(), harness.served_calls()
        cases[name]()
        assert harness.served_calls() > calls or not cases.get("IS_SERVED", True), name
        dist.barrier()
        if dist.get_rank() == 0:
            print(f"{module}.{name}: {time.monotonic() - start:.1f} s", flush=True)
if dist.get_rank() == 0:
    print("all cases passed")
dist.destroy_process_group()
