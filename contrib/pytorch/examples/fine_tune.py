#!/usr/bin/env python3
"""Fine-tunes a language model with tied weights, under FSDP2 in bf16.

    mpirun -np 2 python fine_tune.py
    python fine_tune.py --single

The second is the reference: one process with no FSDP and no zshard, on the same batches. Both keep
fp32 weights for the optimizer, and compute with a bf16 copy.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics

import fsdp2_on_cpu  # noqa: F401
import torch
import torch.distributed as dist
from bf16_on_cpu import fast_products
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoModelForCausalLM, AutoTokenizer

# Sets the model's gradients for a batch, and returns the loss.
Backward = Callable[[Tensor], float]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--single", action="store_true", help="run the reference")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub's name or a folder")
    parser.add_argument("--text", type=Path, help="a file (default: Python's language reference)")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=4, help="sequences a step, over all ranks")
    parser.add_argument("--length", type=int, default=64, help="tokens a sequence")
    parser.add_argument("--rate", type=float, default=5e-5, help="AdamW's learning rate")
    options = parser.parse_args()
    if min(options.steps, options.batch, options.length - 1) < 1:
        parser.error("--steps and --batch must be at least 1, and --length at least 2")
    if options.text and not options.text.is_file():
        parser.error(f"--text: {options.text} is no file")
    return options


def batches(options: argparse.Namespace) -> Iterator[Tensor]:
    text = options.text.read_text(errors="replace") if options.text else topics["specialnames"]
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
    if len(tokens) < options.length:
        raise SystemExit(f"The text has {len(tokens)} tokens. Give a longer one, or less --length.")
    windows = tokens.unfold(0, options.length, 1)
    generator = torch.Generator().manual_seed(0)
    for _ in range(options.steps):
        yield windows[torch.randint(len(windows), [options.batch], generator=generator)]


def loss_of(model: nn.Module, batch: Tensor) -> Tensor:
    logits = model(batch[:, :-1], use_cache=False).logits
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), batch[:, 1:].flatten())


def sharded(model: nn.Module) -> Backward:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    mesh = init_device_mesh("cpu", (ranks,))
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.bfloat16)
    blocks = max((m for m in model.modules() if isinstance(m, nn.ModuleList)), key=len)
    # The embedding and the head share a weight, so both must be in one unit: the root.
    for module in *blocks, model:
        fully_shard(module, mesh=mesh, mp_policy=policy)

    def backward(batch: Tensor) -> float:
        loss = loss_of(model, batch.chunk(ranks)[rank])
        loss.backward()
        dist.all_reduce(mean := loss.detach(), dist.ReduceOp.AVG)
        return mean.item()

    return backward


def single(model: nn.Module) -> Backward:
    half = copy.deepcopy(model).bfloat16()

    def backward(batch: Tensor) -> float:
        half.load_state_dict(model.state_dict())
        loss = loss_of(half, batch)
        gradients = torch.autograd.grad(loss, list(half.parameters()))
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.grad = gradient.float()
        return loss.item()

    return backward


def main() -> None:
    options = parse_options()
    if not options.single:
        import zshard_torch  # noqa: F401

        dist.init_process_group("zshard")
        if options.batch % dist.get_world_size():
            raise SystemExit(f"--batch must be a multiple of the {dist.get_world_size()} ranks.")
    is_first = options.single or dist.get_rank() == 0

    # Without dropout, which would differ between the two runs.
    model = AutoModelForCausalLM.from_pretrained(options.model).float().eval()
    backward = single(model) if options.single else sharded(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.rate)
    for step, batch in enumerate(batches(options), 1):
        optimizer.zero_grad()
        with fast_products():
            loss = backward(batch)
        optimizer.step()
        if is_first:
            print(f"step {step} loss {loss:.4f}", flush=True)
    if is_first:
        is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
        print(f"the head and the embedding are {'tied' if is_tied else 'not tied'}")
    if not options.single:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
