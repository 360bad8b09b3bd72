"""Importing this lets FSDP2 run on the CPU in PyTorch 2.6, where it fails on every backend."""

import torch

if torch.__version__ < "2.7":
    _split_copy = torch.split_with_sizes_copy

    def _split_copy_unseen(*arguments, **options):
        # Autograd would take the gather before backward for a change of the parameters.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return _split_copy(*arguments, **options)

    torch.split_with_sizes_copy = _split_copy_unseen
    torch.cpu.Stream.record_event = torch.cpu.Stream.wait_event = lambda *_: torch.cpu.Event()
