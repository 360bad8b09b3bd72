"""One of compare.py's jobs: mpirun python job.py BACKEND STEPS TOKENS WIDTH.

Whole steps are timed as the trainer runs them. Collectives are timed in further steps, each from
the moment that all ranks have arrived until it is complete, so that none hides behind compute and
none is charged for a late rank.
"""

import gc
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

WORDS, BLOCKS, WARM_UP = 4096, 4, 3
BUILT_IN = "gloo", "mpi"
# The last four are two calls, under their old and new names.
COLLECTIVES = ["all_reduce", "all_gather_into_tensor", "reduce_scatter_tensor"]
COLLECTIVES += ["all_gather_single", "reduce_scatter_single"]


def join(backend: str) -> None:
    if backend in ("zshard", "stock"):
        importlib.import_module("zshard_torch" if backend == "zshard" else "stock")
    if backend in ("zshard", "mpi"):
        dist.init_process_group(backend)
        return
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    store = dist.FileStore(f"{tempfile.gettempdir()}/zshard-compare-{os.getppid()}", ranks)
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)


def make_model(trainer: str, width: int) -> nn.Module:
    torch.manual_seed(0)
    blocks = [
        nn.TransformerEncoderLayer(width, 8, 4 * width, 0.0, batch_first=True, norm_first=True)
        for _ in range(BLOCKS)
    ]
    model = nn.Sequential(nn.Embedding(WORDS, width), *blocks, nn.Linear(width, WORDS))
    if trainer == "DDP":
        return DistributedDataParallel(model, gradient_as_bucket_view=True)
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for module in *blocks, model:
        fully_shard(module, mesh=mesh)
    return model


def reduce_bucket(_: object, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """DDP's own reduction is in C++, out of the stopwatch's reach."""
    dist.all_reduce(bucket.buffer().div_(dist.get_world_size()))
    future: torch.futures.Future[Tensor] = torch.futures.Future()
    future.set_result(bucket.buffer())
    return future


@contextmanager
def stopwatch(seconds: list[float]) -> Iterator[None]:
    """Adds the time of each collective to the list."""

    def timed(collective: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            # The first may wake a rank from a sleep, and so let the ranks go at different times.
            dist.barrier()
            dist.barrier()
            start = time.perf_counter()
            if work := collective(*arguments, **options):
                work.wait()
            seconds.append(time.perf_counter() - start)
            return work

        return call

    with ExitStack() as patches:
        for name in COLLECTIVES:
            if hasattr(dist, name):
                patches.enter_context(patch.object(dist, name, timed(getattr(dist, name))))
        yield


def measure(trainer: str, steps: int, tokens: int, width: int) -> dict[str, float]:
    model = make_model(trainer, width)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    generator = torch.Generator().manual_seed(dist.get_rank())
    losses: list[float] = []

    def time_step() -> float:
        text = torch.randint(WORDS, (1, tokens), generator=generator)
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(text)[0], text[0])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        return time.perf_counter() - start

    def time_collectives() -> float:
        seconds: list[float] = []
        with stopwatch(seconds):
            time_step()
        assert seconds, "The trainer's collectives are not among COLLECTIVES."
        return sum(seconds)

    for _ in range(WARM_UP):
        time_step()
    step = statistics.median(time_step() for _ in range(steps))
    if isinstance(model, DistributedDataParallel):
        model.register_comm_hook(None, reduce_bucket)
    collectives = statistics.median(time_collectives() for _ in range(steps))

    by_rank = [torch.empty(2) for _ in range(dist.get_world_size())]
    dist.all_gather(by_rank, torch.tensor([step, collectives]))
    step, collectives = torch.stack(by_rank).amax(0).tolist()
    return {"step": 1e3 * step, "collectives": 1e3 * collectives, "loss": losses[-1]}


def main() -> None:
    backend, sizes = sys.argv[1], [int(number) for number in sys.argv[2:]]
    contrib = Path(__file__).resolve().parent.parent
    sys.path += [str(contrib), str(contrib / "examples")]
    importlib.import_module("fsdp2_on_cpu")
    warnings.simplefilter("ignore")
    join(backend)
    trainers = ["DDP"] if backend == "mpi" else ["DDP", "FSDP2"]
    report = {trainer: measure(trainer, *sizes) for trainer in trainers}
    if dist.get_rank() == 0:
        print(json.dumps(report))
    # The backend mpi can deadlock if a model outlives it.
    gc.collect()
    dist.barrier()
    # A backend must outlive its group: see "Limits" in docs/pytorch.md.
    kept = dist.group.WORLD._get_backend(torch.device("cpu")) if backend in BUILT_IN else None
    dist.destroy_process_group()
    del kept


if __name__ == "__main__":
    main()
