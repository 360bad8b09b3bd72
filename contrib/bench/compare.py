#!/usr/bin/env python3
"""Times zshard beside its peers on this host, and prints the tables of docs/performance.md.

Run it without mpirun. Contenders take turns in random order, round after round, and a cell keeps
its best round, since a shared machine has slow spells.
"""

import argparse
import csv
import importlib.util
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

Command = list[str]
# Microseconds by contender, for a series (a form or a situation), a collective and a size.
Times = dict[tuple[str, str, int], dict[str, float]]

COLLECTIVES = ["allgather", "reduce_scatter_block", "allreduce", "bcast"]
TITLES = ["allgather", "reduce-scatter", "allreduce", "broadcast"]
FORMS = ["blocking", "nonblocking"]
# coll/tuned's numbers for the four collectives, and libnbc's for allreduce.
ALGORITHMS = {"ring": (6, 3, 4, 1, 1), "halving": (4, 4, 6, 3, 3), "doubling": (3, 2, 3, 8, 4)}
NOT_IN_BENCH = {"coalesced.c", "gpu.c"}


def mca(**parameters: object) -> Command:
    return [word for name, value in parameters.items() for word in ("--mca", name, str(value))]


def run(command: Command, **settings: str) -> str:
    try:
        job = subprocess.run(
            command,
            env=os.environ | settings,
            input="",
            capture_output=True,
            text=True,
            timeout=900,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"compare.py: {error}")
    if job.returncode:
        sys.exit(f"{job.stdout}{job.stderr}compare.py: this failed: {shlex.join(command)}")
    return job.stdout


def launch(ranks: int, mpirun: str = "mpirun", is_bound: bool = True) -> Command:
    binding = ["--bind-to", "core"] if is_bound else ["--bind-to", "none", "--oversubscribe"]
    return [mpirun, "-n", str(ranks), *binding, *mca(pml="ob1")]


def with_zshard(build: Path, command: Command) -> Command:
    path = f"OMPI_MCA_opal_mca_base_component_path={build / 'plugin'}:SYSTEM_DEFAULT"
    return ["env", path, command[0], *mca(coll="zshard"), *command[1:]]


def build_bench(prefix: Path, program: Path) -> str:
    """zshard-bench for the MPI library in that prefix."""
    sources = [
        str(file) for file in Path(__file__).parent.glob("*.c") if file.name not in NOT_IN_BENCH
    ]
    options = ["-O2", '-DPACKAGE_VERSION=""', f"-Wl,-rpath,{prefix / 'lib'}", "-o", str(program)]
    run([str(prefix / "bin/mpicc"), *options, *sources, "-lm"], OMPI_CC="cc", MPICH_CC="cc")
    return str(program)


def contenders(options: argparse.Namespace, scratch: Path) -> dict[str, Command]:
    start, bench = launch(options.ranks), str(options.build / "contrib/bench/zshard-bench")
    found = {
        "zshard": with_zshard(options.build, [*start, bench]),
        "stock": [*start, bench],
        "coll/sm": [*start, *mca(coll_sm_priority=90), bench],
    }
    names = [f"coll_tuned_{name}_algorithm" for name in COLLECTIVES]
    for name, numbers in ALGORITHMS.items():
        forced = dict(zip([*names, "coll_libnbc_iallreduce_algorithm"], numbers, strict=True))
        found[f"forced {name}"] = [*start, *mca(coll_tuned_use_dynamic_rules=1, **forced), bench]
    if options.ucc:
        start = launch(options.ranks, str(options.ucc / "bin/mpirun"))
        bench = build_bench(options.ucc, scratch / "ucc")
        found["Open MPI 5"] = [*start, bench]
        found["UCC"] = [*start, *mca(coll_ucc_enable=1, coll_ucc_priority=100), bench]
    if options.mpich:
        start = [str(options.mpich / "bin/mpiexec"), "-n", str(options.ranks), "-bind-to", "core"]
        found["MPICH"] = [*start, build_bench(options.mpich, scratch / "mpich")]
    return found


def turns(jobs: list[tuple[str, Command]], rounds: int) -> Iterable[tuple[str, Command]]:
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        yield from random.sample(jobs, len(jobs))


def keep_best(cell: dict[str, float], name: str, microseconds: str) -> None:
    cell[name] = min(float(microseconds), cell.get(name, float("inf")))


def require_served_by(name: str, by_zshard: bool) -> None:
    if by_zshard != (name == "zshard"):
        sys.exit(f"compare.py: the wrong component served {name}. Unset Open MPI's 'coll'.")


def time_peers(options: argparse.Namespace) -> Times:
    times: Times = defaultdict(dict)
    arguments = [
        "--csv",
        "-c",
        ",".join(COLLECTIVES),
        "-m",
        ",".join(FORMS),
        "-e",
        options.max_bytes,
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in turns(
            list(contenders(options, Path(scratch)).items()), options.rounds
        ):
            for row in csv.DictReader(run(command + arguments).splitlines()):
                require_served_by(name, row["zshard"] == "yes")
                keep_best(
                    times[row["form"], row["collective"], int(row["bytes"])], name, row["time_us"]
                )
    return times


def time_situations(options: argparse.Namespace) -> Times:
    program = str(options.build / "contrib/bench/situations/situations")
    cores = len(os.sched_getaffinity(0))
    crowded = mca(mpi_yield_when_idle=1)
    starts: dict[str, tuple[Command, list[str]]] = {"": (launch(options.ranks), [])}
    starts["two-threads"] = launch(options.ranks, is_bound=False) + crowded, ["two-threads"]
    for ranks in 2 * cores, 4 * cores:
        starts[f"{ranks} ranks"] = launch(ranks, is_bound=False) + crowded, ["plain"]
    jobs = []
    for series, (start, names) in starts.items():
        jobs.append((f"stock/{series}", [*start, program, *names]))
        jobs.append((f"zshard/{series}", with_zshard(options.build, [*start, program, *names])))
    times: Times = defaultdict(dict)
    for label, command in turns(jobs, options.rounds):
        name, series = label.split("/")
        lines = run(command).splitlines()
        require_served_by(name, "# served by: zshard" in lines)
        for situation, what, size, microseconds in csv.reader(x for x in lines if x[0] != "#"):
            keep_best(times[series or situation, what, int(size)], name, microseconds)
    return times


def size_text(size: int) -> str:
    units = [(unit, shift) for unit, shift in (("MiB", 20), ("KiB", 10)) if size >> shift]
    unit, shift = units[0] if units else ("B", 0)
    return f"{size >> shift} {unit}"


def time_text(microseconds: float) -> str:
    return f"{microseconds:,.{(microseconds < 10) + (microseconds < 100)}f}"


def best_peer(cell: dict[str, float]) -> str:
    return min((name for name in cell if name != "zshard"), key=lambda name: cell[name])


def lead(cell: dict[str, float], peer: str = "") -> float:
    return cell[peer or best_peer(cell)] / cell["zshard"]


def print_table(heads: list[str], rows: Iterable[list[str]]) -> None:
    for row in heads, ["---"] + ["--:"] * (len(heads) - 1), *rows:
        print("|", " | ".join(row), "|")
    print()


def print_losses(times: Times) -> None:
    losses = [
        [series, what, size_text(size), best_peer(cell), f"{lead(cell):.2f}"]
        for (series, what, size), cell in times.items()
        if lead(cell) < 1 and series != "start"
    ]
    print_table(["Where a peer wins", "Collective", "Size", "Peer", "zshard's speed"], losses)


def print_peers(times: Times) -> None:
    def mean(form: str, peer: str) -> str:
        cells = [cell for key, cell in times.items() if key[0] == form]
        return f"{geometric_mean(lead(cell, peer) for cell in cells):.1f}"

    def cell_text(cell: dict[str, float]) -> str:
        return f"{time_text(cell['zshard'])} ({lead(cell, 'stock'):.1f}x, {lead(cell):.1f}x)"

    peers = sorted({name for cell in times.values() for name in cell} - {"zshard"}, key=str.lower)
    means = [
        [peer or "The best of each cell", *(mean(form, peer) for form in FORMS)]
        for peer in [*peers, ""]
    ]
    print_table(["Peer", *FORMS], means)
    sizes = sorted({size for _, _, size in times})
    for form in FORMS:
        rows = [
            [size_text(size), *(cell_text(times[form, what, size]) for what in COLLECTIVES)]
            for size in sizes
            if all((form, what, size) in times for what in COLLECTIVES)
        ]
        print_table([form.title(), *TITLES], rows)
    print_losses(times)


def print_situations(times: Times) -> None:
    def cell_text(series: str, what: str) -> str:
        leads = [lead(cell) for key, cell in times.items() if key[:2] == (series, what)]
        return f"{geometric_mean(leads):.1f}x ({min(leads):.1f}x)" if leads else ""

    names = sorted({series for series, _, _ in times} - {"start"})
    rows = [[series, *(cell_text(series, what) for what in COLLECTIVES)] for series in names]
    print_table(["Situation", *TITLES], rows)
    starts = [
        [what, time_text(cell["zshard"]), time_text(cell["stock"])]
        for (series, what, _), cell in times.items()
        if series == "start"
    ]
    print_table(["Microseconds", "zshard", "Stock"], starts)
    print_losses(times)


def plot(times: Times, file: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "zshard"})
    figure, grid = pyplot.subplots(
        2, 4, figsize=(13, 6.5), sharex=True, sharey="col", layout="constrained"
    )
    speeds: dict[tuple[str, str], dict[str, dict[int, float]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for (form, what, size), cell in sorted(times.items()):
        for name, microseconds in sorted(
            cell.items(), key=lambda item: item[0].lower(), reverse=True
        ):
            curve = speeds[form, what][
                "best forced algorithm" if name.startswith("forced") else name
            ]
            curve[size] = max(curve.get(size, 0), size / microseconds / 1e3)
    ticks = sorted({size for _, _, size in times})[::-3]
    for (form, what), curves in speeds.items():
        axes = grid[FORMS.index(form)][COLLECTIVES.index(what)]
        for name, curve in curves.items():
            style = {"color": "black", "linewidth": 2.5, "zorder": 3} if name == "zshard" else {}
            axes.plot(list(curve), list(curve.values()), label=name, **style)
        axes.set(title=f"{form} {TITLES[COLLECTIVES.index(what)]}", xscale="log")
        axes.set_xticks(ticks, [size_text(size) for size in ticks])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.supylabel("GB/s: the whole tensor over the time")
    figure.get_layout_engine().set(rect=(0, 0.06, 1, 0.94))
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="lower center", ncol=7)
    figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)


def parse_options() -> argparse.Namespace:
    def folder(text: str) -> Path:
        if not Path(text).is_dir():
            raise argparse.ArgumentTypeError(f"{text!r} is no folder")
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["peers", "situations"], help="situations are beside stock")
    parser.add_argument("build", type=folder, help="zshard's build folder")
    parser.add_argument("--ranks", type=int, default=2, help="a core each (default: 2)")
    parser.add_argument(
        "--rounds", type=int, default=5, help="jobs for each contender (default: 5)"
    )
    parser.add_argument("--max-bytes", default="64M", help="the last size of peers (default: 64M)")
    parser.add_argument("--ucc", type=folder, help="the prefix of an Open MPI 5 with UCC")
    parser.add_argument("--mpich", type=folder, help="the prefix of an MPICH")
    parser.add_argument("--plot", type=Path, help="a picture of peers to write, with Matplotlib")
    options = parser.parse_args()
    if options.ranks < 2 or options.rounds < 1:
        parser.error("--ranks must be at least 2, and --rounds at least 1")
    if options.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs Matplotlib: on Debian, install python3-matplotlib")
    return options


def main() -> None:
    options = parse_options()
    if options.what == "situations":
        print_situations(time_situations(options))
        return
    times = time_peers(options)
    print_peers(times)
    if options.plot:
        plot(times, options.plot)


if __name__ == "__main__":
    main()
