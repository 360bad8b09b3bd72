"""Times collectives of 4 bytes a rank on zshard and on gloo: mpirun -np 2 python small_calls.py.

The two take turns in one job. A figure is the median over the rounds of the slowest rank's mean.
Most of that time is Python's, and lists and tensors that need a copy take longer.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist


def calls_on(group: Any) -> dict[str, Callable[[], object]]:
    one, other, whole, other_whole = (torch.zeros(n) for n in (1, 1, group.size(), group.size()))
    parts = [torch.zeros(1) for _ in range(group.size())]

    def all_reduce_and_wait() -> None:
        work: Any = dist.all_reduce(one, group=group, async_op=True)
        work.wait()

    return {
        "all_reduce": lambda: dist.all_reduce(one, group=group),
        "all_reduce, async": all_reduce_and_wait,
        "broadcast": lambda: dist.broadcast(one, 0, group),
        "reduce": lambda: dist.reduce(one, 0, group=group),
        "all_gather": lambda: dist.all_gather(parts, one, group),
        "all_gather_into_tensor": lambda: dist.all_gather_into_tensor(whole, one, group),
        "reduce_scatter_tensor": lambda: dist.reduce_scatter_tensor(other, whole, group=group),
        "all_to_all_single": lambda: dist.all_to_all_single(other_whole, whole, group=group),
        "barrier": lambda: dist.barrier(group),
    }


def microseconds(call: Callable[[], object], count: int) -> float:
    call()
    dist.barrier()
    start = time.perf_counter()
    for _ in range(count):
        call()
    seconds = torch.tensor(time.perf_counter() - start)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return 1e6 * float(seconds) / count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=9, help="turns of each backend")
    parser.add_argument("--calls", type=int, default=500, help="calls in a turn")
    options = parser.parse_args()
    if min(options.rounds, options.calls) < 1:
        parser.error("--rounds and --calls must be at least 1")

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    importlib.import_module("zshard_torch")
    warnings.simplefilter("ignore")
    dist.init_process_group("zshard")
    gloo: Any = dist.new_group(backend="gloo")
    contenders = calls_on(dist.group.WORLD), calls_on(gloo)

    lines = [f"PyTorch {torch.__version__}, {dist.get_world_size()} ranks, microseconds a call"]
    lines.append(f"{'':24} {'zshard':>8} {'gloo':>8} {'zshard/gloo':>12}")
    for name in contenders[0]:
        rounds = [
            [microseconds(calls[name], options.calls) for calls in contenders]
            for _ in range(options.rounds)
        ]
        ours, gloos = map(statistics.median, zip(*rounds, strict=True))
        lines.append(f"{name:24} {ours:8.1f} {gloos:8.1f} {ours / gloos:12.2f}")
    if dist.get_rank() == 0:
        print("\n".join(lines))

    # A backend must outlive its group: see "Limits" in docs/pytorch.md.
    kept = gloo._get_backend(torch.device("cpu"))
    dist.destroy_process_group()
    del contenders, gloo, kept


if __name__ == "__main__":
    main()
