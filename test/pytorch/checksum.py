"""Trains on two ranks, and prints a hash of the weights: checksum.py BACKEND TRAINER..."""

import gc
import hashlib
import importlib
import sys

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

if sys.argv[1] != "mpi":
    importlib.import_module("zshard_torch")
dist.init_process_group(sys.argv[1])
training = importlib.import_module("cases.training")
for name in sys.argv[2:]:
    wrap = {"ddp": DistributedDataParallel, "fsdp2": training.shard}[name]
    weights = training.weights(training.train(wrap(training.make_model())))
    if dist.get_rank() == 0:
        print("checksum", hashlib.sha256(repr(weights.tolist()).encode()).hexdigest())
# The backend mpi can deadlock if a model outlives it.
gc.collect()
# A backend must outlive its group: see "Limits" in docs/pytorch.md.
backend = None if sys.argv[1] == "zshard" else dist.group.WORLD._get_backend(weights.device)
dist.destroy_process_group()
del backend
