#!/usr/bin/env python3
"""Trains a small model with DeepSpeed's ZeRO, beside a plain copy that sees all ranks' batches.

mpirun -np 2 python deepspeed_zero.py [--bf16] STAGE...
"""

import argparse

import deepspeed
import torch
import torch.distributed as dist
from torch import Tensor, nn

import zshard_torch  # noqa: F401

WORDS, WIDTH, TOKENS, STEPS = 101, 64, 32, 10


def make_model() -> nn.Module:
    torch.manual_seed(0)
    embedding, head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
    embedding.weight = head.weight
    return nn.Sequential(embedding, nn.Linear(WIDTH, 301), nn.GELU(), nn.Linear(301, WIDTH), head)


def loss_of(model: nn.Module, tokens: Tensor) -> Tensor:
    return nn.functional.cross_entropy(model(tokens).float(), (7 * tokens + 1) % WORDS)


def train(stage: int, is_bf16: bool) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    model, plain = make_model(), make_model()
    plain_optimizer = torch.optim.Adam(plain.parameters(), lr=0.01)
    # Small buckets, and no parameter kept whole, so that even this model is really sharded.
    zero = {"stage": stage, "reduce_bucket_size": 20_000, "stage3_param_persistence_threshold": 0}
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.Adam(model.parameters(), lr=0.01),
        config={
            "train_micro_batch_size_per_gpu": TOKENS,
            "zero_optimization": zero,
            "bf16": {"enabled": is_bf16},
            "gradient_clipping": 0,
        },
    )
    for step in range(1, STEPS + 1):
        tokens = torch.randint(WORDS, [ranks * TOKENS], generator=torch.manual_seed(step))
        loss = loss_of(engine, tokens.chunk(ranks)[rank])
        engine.backward(loss)
        engine.step()
        dist.all_reduce(mean := loss.detach().clone(), dist.ReduceOp.AVG)

        plain_optimizer.zero_grad()
        plain_loss = loss_of(plain, tokens)
        plain_loss.backward()
        plain_optimizer.step()
        if rank == 0:
            print(f"ZeRO-{stage} step {step} loss {mean:.5f} plain {plain_loss:.5f}", flush=True)
    engine.destroy()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", metavar="STAGE", type=int, choices=[1, 2, 3], nargs="+")
    parser.add_argument("--bf16", action="store_true", help="the plain copy stays in fp32")
    options = parser.parse_args()

    # DeepSpeed uses the backend that is already up.
    dist.init_process_group("zshard")
    # Spares DeepSpeed a minute of compiling an allreduce of its own, which only inference uses.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    for stage in options.stages:
        train(stage, options.bf16)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
