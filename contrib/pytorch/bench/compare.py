#!/usr/bin/env python3
"""Times a training step, and the collectives in it, on zshard, stock Open MPI and gloo.

Run it without mpirun: it starts a job on this host for each contender, in turn, round after round.
A figure is the best round's median, since a shared machine has slow spells.

The contender "stock" makes blocking calls to stock Open MPI, with no copy or check. All contenders
run with malloc's mmap and trim turned off, which helps stock the most. Collectives are timed in
separate steps, from the moment that all ranks have arrived. There DDP uses a synchronous hook, so
the cost of its futures shows only in the whole step. Gloo's FSDP2 loss differs on PyTorch 2.6,
where it sums when asked to average.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

import torch

# What a job reports: milliseconds for "step" and "collectives", and the last "loss", by trainer.
Report = dict[str, dict[str, float]]

# Freed memory stays with the process. Stock takes a large buffer in each call, and gains the most.
MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
# coll/tuned's numbers for allgather, allreduce and reduce_scatter_block.
ALGORITHMS = {"ring": (4, 4, 1), "halving": (3, 6, 3), "pairwise": (6, 3, 4)}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--ranks", type=positive, default=2, help="ranks of each job")
    parser.add_argument("--rounds", type=positive, default=5, help="jobs for each contender")
    parser.add_argument("--steps", type=positive, default=10, help="timed steps for each figure")
    parser.add_argument("--tokens", type=positive, default=32, help="tokens a rank and step")
    parser.add_argument("--width", type=positive, default=512, help="the model's, a multiple of 8")
    parser.add_argument("--quick", action="store_true", help="only stock's default algorithms")
    parser.add_argument("--plain-malloc", action="store_true", help="leave malloc as it comes")
    parser.add_argument("--mpirun", default="mpirun --bind-to core", help="the launcher")
    options = parser.parse_args()
    if options.width % 8:
        parser.error("--width must be a multiple of 8")
    return options


def contenders(is_quick: bool) -> dict[str, tuple[str, dict[str, str]]]:
    """Each one's backend, and its settings for Open MPI."""
    stock = {"coll": "^zshard"}
    found = {"zshard": ("zshard", {"coll": "zshard"}), "gloo": ("gloo", {})}
    found["stock"] = "stock", stock
    if is_quick:
        return found
    for name, numbers in ALGORITHMS.items():
        calls = zip(("allgather", "allreduce", "reduce_scatter_block"), numbers, strict=True)
        forced = {f"coll_tuned_{call}_algorithm": str(number) for call, number in calls}
        found[f"stock, {name}"] = "stock", stock | forced | {"coll_tuned_use_dynamic_rules": "1"}
    if torch.distributed.is_mpi_available():
        found["stock, backend mpi"] = "mpi", stock
    return found


def run_job(options: argparse.Namespace, backend: str, settings: dict[str, str]) -> Report:
    command = [*shlex.split(options.mpirun), "-n", str(options.ranks), sys.executable]
    command += [str(Path(__file__).with_name("job.py")), backend]
    command += [str(options.steps), str(options.tokens), str(options.width)]
    environment = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    environment |= ({} if options.plain_malloc else MALLOC) | dict(os.environ)
    environment |= {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    try:
        job = subprocess.run(command, env=environment, stdin=DEVNULL, stdout=PIPE, text=True)
    except OSError as error:
        sys.exit(f"Cannot start a job: {error}. Name Open MPI's launcher with --mpirun.")
    reports = [line for line in job.stdout.splitlines() if line.startswith("{")]
    if job.returncode or not reports:
        sys.exit(f"{job.stdout}This job failed: {shlex.join(command)}")
    report: Report = json.loads(reports[0])
    return report


def print_table(trainer: str, reports: dict[str, list[Report]]) -> None:
    def best(name: str, figure: str) -> float:
        return min(report[trainer][figure] for report in reports[name])

    print(f"\n{trainer:20} {'collectives ms':>14} {'zshard/this':>12} {'step ms':>8} {'loss':>9}")
    for name in reports:
        if trainer in reports[name][0]:
            collectives = best(name, "collectives")
            print(
                f"{name:20} {collectives:14.1f} {best('zshard', 'collectives') / collectives:12.2f}"
                f" {best(name, 'step'):8.1f} {best(name, 'loss'):9.5f}"
            )


def main() -> None:
    options = parse_options()
    jobs = contenders(options.quick)
    reports: dict[str, list[Report]] = {name: [] for name in jobs}
    for number in range(1, options.rounds + 1):
        print(f"round {number} of {options.rounds}", file=sys.stderr)
        for name, (backend, settings) in jobs.items():
            reports[name].append(run_job(options, backend, settings))
    print(f"PyTorch {torch.__version__}, {options.ranks} ranks, {options.tokens} tokens a rank")
    for trainer in reports["zshard"][0]:
        print_table(trainer, reports)


if __name__ == "__main__":
    main()
