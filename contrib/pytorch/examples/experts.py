#!/usr/bin/env python3
"""Trains a small mixture of experts, each of which lives on one rank.

    mpirun -np 2 python experts.py
    python experts.py --single

The second is the reference: one process with all experts and no zshard, on the same batches.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

WIDTH, HIDDEN, TOKENS = 32, 64, 480

# Takes tokens that are sorted by expert, and how many each expert has.
Dispatch = Callable[[Tensor, Tensor], Tensor]


class AllToAll(torch.autograd.Function):
    """Gradients go back the way that their tokens came."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, received: list[int], sent: list[int]) -> Tensor:
        context.rows = sent, received
        output = tokens.new_empty(sum(received), WIDTH)
        dist.all_to_all_single(output, tokens, received, sent)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return AllToAll.apply(gradient, *context.rows), None, None


def run_experts(experts: nn.ModuleList, tokens: Tensor, counts: Tensor) -> Tensor:
    """The tokens are in runs, for the experts in turn and then over again."""
    runs = tokens.split(counts.tolist())
    return torch.cat([experts[i % len(experts)](run) for i, run in enumerate(runs)])


def run_everywhere(own: nn.ModuleList, tokens: Tensor, counts: Tensor) -> Tensor:
    dist.all_to_all_single(incoming := torch.empty_like(counts), counts)
    sent, received = (each.view(-1, len(own)).sum(1).tolist() for each in (counts, incoming))
    results = run_experts(own, AllToAll.apply(tokens, received, sent), incoming)
    return AllToAll.apply(results, sent, received)


def route(router: nn.Linear, dispatch: Dispatch, tokens: Tensor) -> Tensor:
    weights, choices = router(tokens).softmax(1).max(1)
    order = choices.argsort(stable=True)
    results = dispatch(tokens[order], choices.bincount(minlength=router.out_features))
    return results[order.argsort()] * weights[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--single", action="store_true", help="run the reference")
    parser.add_argument("--experts", type=int, default=12)
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    rank, ranks = 0, 1
    if not options.single:
        import zshard_torch  # noqa: F401, PLC0415

        dist.init_process_group("zshard")
        rank, ranks = dist.get_rank(), dist.get_world_size()
    if options.experts < 1 or options.experts % ranks:
        parser.error(f"--experts must be a multiple of the {ranks} ranks")

    # In double precision no token lies so near a tie that rounding would reroute it.
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    teacher, router = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, options.experts)
    experts = [
        nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))
        for _ in range(options.experts)
    ]
    share = options.experts // ranks
    own = nn.ModuleList(experts[rank * share : (rank + 1) * share])
    run = run_experts if options.single else run_everywhere
    optimizer = torch.optim.Adam([*router.parameters(), *own.parameters()], 0.01)

    for step in range(1, options.steps + 1):
        tokens = torch.randn(TOKENS, WIDTH).tensor_split(ranks)[rank]
        outputs = route(router, lambda tokens, counts: run(own, tokens, counts), tokens)
        loss = (outputs - teacher(tokens).detach()).square().sum() / TOKENS
        optimizer.zero_grad()
        loss.backward()
        loss = loss.detach()
        # Each expert has had the gradients of all its tokens. The router is on every rank.
        if not options.single:
            for parameter in router.parameters():
                dist.all_reduce(parameter.grad)
            dist.reduce(loss, 0)
        optimizer.step()
        if rank == 0:
            print(f"step {step} loss {loss:.8f}")
    if not options.single:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
