"""PyTorch on a device. Each trainer must end with the weights that one process gets there."""

import argparse
import importlib
import os
import statistics
import time
from collections.abc import Iterable
from datetime import timedelta

import fsdp2_on_cpu  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel

import zshard_torch  # noqa: F401

STEPS = 6

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("device", choices=["cpu", "cuda"])
parser.add_argument("cases", nargs="+", choices=["ddp", "fsdp2", "streams", "step_times"])
arguments = parser.parse_args()

ON_GPU = arguments.device == "cuda"
DEVICE = torch.device("cpu")
if ON_GPU:
    local_rank = int(os.environ["OMPI_COMM_WORLD_LOCAL_RANK"])
    DEVICE = torch.device("cuda", local_rank % torch.cuda.device_count())
    torch.cuda.set_device(DEVICE)
accelerator = torch.get_device_module(DEVICE)

dist.init_process_group("zshard", timeout=timedelta(seconds=50))
harness = importlib.import_module("harness")
RANK, RANKS = dist.get_rank(), dist.get_world_size()


def make_model(seed: int = 0) -> nn.Sequential:
    """Shards are padded, and are large enough to stay on the device."""
    torch.manual_seed(seed)
    layers = nn.Linear(67, 1021), nn.Tanh(), nn.Linear(1021, 509), nn.Linear(509, 5)
    return nn.Sequential(*layers).to(DEVICE)


BYTES = sum(parameter.nbytes for parameter in make_model().parameters())


def loss_of(model: nn.Module, step: int, rank: int) -> torch.Tensor:
    x = torch.randn(16, 67, generator=torch.Generator().manual_seed(100 * step + rank)).to(DEVICE)
    return (model(x).float() - x[:, :5].sin()).square().mean()


def train(model: nn.Module, ranks: Iterable[int] = (RANK,)) -> torch.Tensor:
    """Returns how far each weight has moved."""
    before = weights(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for step in range(STEPS):
        optimizer.zero_grad()
        torch.stack([loss_of(model, step, rank) for rank in ranks]).mean().backward()
        optimizer.step()
    return weights(model) - before


def weights(model: nn.Module) -> torch.Tensor:
    whole = (p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters())
    return torch.cat([parameter.detach().flatten() for parameter in whole])


def check(model: nn.Module, tolerance: float = 1e-4) -> None:
    moved, expected = train(model), train(make_model(), range(RANKS))
    error = ((moved - expected).norm() / expected.norm()).item()
    assert error < tolerance, f"the weights are off by {error:.2g} of the way that they moved"
    dist.broadcast(first := moved.clone(), 0)
    assert torch.equal(moved, first), "the ranks' weights differ"


def ddp() -> None:
    for as_views in False, True:
        with harness.served(allreduce=STEPS * BYTES, bcast=BYTES):
            options = {"bucket_cap_mb": 0.1, "gradient_as_bucket_view": as_views}
            check(DistributedDataParallel(make_model(RANK), **options))


def fsdp2() -> None:
    mesh = init_device_mesh(DEVICE.type, (RANKS,))
    for dtype, tolerance in (torch.float32, 1e-4), (torch.bfloat16, 5e-2):
        model, least = make_model(), STEPS * BYTES * dtype.itemsize // 4
        for module in model[0], model[2], model:
            fully_shard(module, mesh=mesh, mp_policy=MixedPrecisionPolicy(dtype, dtype))
        with harness.served(allgather=least, reduce_scatter=least):
            check(model, tolerance)


def streams() -> None:
    """Each stream writes its tensor only behind a long product, after the post has returned."""
    width, count = 4096 if ON_GPU else 64, 100_003
    ballast = torch.ones(width, width, device=DEVICE)
    side_streams = [accelerator.Stream() for _ in range(4)]
    for step in range(STEPS):
        tensors = [torch.zeros(count, device=DEVICE) for _ in side_streams]
        accelerator.synchronize()
        works = []
        for number, (stream, tensor) in enumerate(zip(side_streams, tensors, strict=True)):
            with accelerator.stream(stream):
                for _ in range(1 + (number + RANK + step) % 4):
                    one = (ballast @ ballast)[0, 0] / width
                tensor += one * (number + step + RANK)
                works.append(dist.all_reduce(tensor, async_op=True))
        for number, (work, tensor) in enumerate(zip(works, tensors, strict=True)):
            work.wait()
            expected = sum(number + step + rank for rank in range(RANKS))
            assert bool((tensor == expected).all()), f"stream {number}, step {step}"


def step_times() -> None:
    """NCCL refuses ranks that share a GPU."""
    width = 2048 if ON_GPU else 64
    batch = torch.randn(256, width, device=DEVICE)
    has_nccl = ON_GPU and dist.is_nccl_available() and torch.cuda.device_count() >= RANKS
    for backend in ["zshard", "gloo"] + ["nccl"] * has_nccl:
        layers = nn.Sequential(*(nn.Linear(width, width) for _ in range(8))).to(DEVICE)
        model = DistributedDataParallel(layers, process_group=dist.new_group(backend=backend))
        times = []
        for _ in range(15):
            accelerator.synchronize()
            start = time.perf_counter()
            model.zero_grad()
            model(batch).square().mean().backward()
            accelerator.synchronize()
            times.append(time.perf_counter() - start)
        if RANK == 0:
            print(
                f"timing: A DDP step of 8 layers of {width} x {width} on {RANKS} ranks takes "
                f"{statistics.median(times[4:]) * 1e3:.1f} ms with {backend}.",
                flush=True,
            )


for name in arguments.cases:
    calls, device_calls = harness.served_calls(), harness.counter("device_calls")
    globals()[name]()
    assert harness.served_calls() > calls, f"zshard served no call of {name}"
    assert (harness.counter("device_calls") > device_calls) == ON_GPU, f"{name} took another path"
    dist.barrier()
    if RANK == 0:
        print(f"{name} passed on {DEVICE.type} with PyTorch {torch.__version__}", flush=True)
dist.destroy_process_group()
