"""Without bf16 instructions, PyTorch multiplies such matrices up to 50 times as slowly as fp32."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_PRODUCTS = torch.ops.aten.mm.default, torch.ops.aten.addmm.default


class _WideProducts(TorchDispatchMode):
    """Sums in fp32 and rounds once, as those instructions do."""

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None):
        if function in _PRODUCTS and args[0].dtype == torch.bfloat16:
            return function(*(matrix.float() for matrix in args), **kwargs or {}).bfloat16()
        return function(*args, **kwargs or {})


def fast_products() -> AbstractContextManager[object]:
    return nullcontext() if torch.ops.mkldnn._is_mkldnn_bf16_supported() else _WideProducts()
