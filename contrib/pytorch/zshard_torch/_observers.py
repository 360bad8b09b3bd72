"""Shows calls to the profiler and to dispatch modes, such as CommDebugMode.

Other backends' calls pass through PyTorch's dispatcher, where both watch. A Python group's do not.
"""

import inspect
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _len_torch_dispatch_stack as _count_modes
from torch._C._profiler import _RecordFunctionFast
from torch.autograd import profiler
from torch.utils import _python_dispatch
from torch.utils._pytree import tree_leaves

from ._work import Work

_Method = TypeVar("_Method", bound=Callable[..., Any])


class _Own(threading.local):
    # A method may call another.
    is_in_call = False


_own = _Own()


def observed(title: str, operator: str) -> Callable[[_Method], _Method]:
    """For a method of the group, with its names in the profiler and in torch.ops.c10d."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def call(*arguments: Any, **options: Any) -> Any:
            if (profiler._is_profiler_enabled or _count_modes()) and not _own.is_in_call:
                bound = inspect.signature(method).bind(*arguments, **options)
                bound.apply_defaults()
                return _observe(method, bound.arguments, f"zshard:{title}", operator)
            return method(*arguments, **options)

        return cast(_Method, call)

    return decorate


def _observe(method: Callable[..., Any], given: dict[str, Any], title: str, name: str) -> Any:
    operator = getattr(torch.ops.c10d, name).default
    # The method and the operator both begin with their tensors, of which the inputs come last.
    keys = [key for key in given if key in ("tensors", "output", "outputs", "input", "inputs")]
    tensors = [
        _nested(given[key], str(parameter.type).count("List"))
        for key, parameter in zip(keys, operator._schema.arguments, strict=False)
    ]
    inputs = [leaf for leaf in tree_leaves(tensors[-1:]) if isinstance(leaf, Tensor)]
    _own.is_in_call = True
    try:
        with _RecordFunctionFast(title, inputs):
            work = method(**given)
    finally:
        _own.is_in_call = False
    if profiler._is_profiler_enabled and type(work) is Work:
        work.__class__ = _ProfiledWork
    # PyTorch's own modes, for tracing, have keys.
    modes = _python_dispatch._get_current_dispatch_mode_stack()
    if not all(hasattr(mode, "_mode_key") for mode in modes):
        _show_to_modes(operator, tensors, given, work)
    return work


class _ProfiledWork(Work):
    """An event cannot last from the post to the end of a call: the profile may end first."""

    __slots__ = ()

    def wait(self, timeout: timedelta | None = None) -> bool:
        with _RecordFunctionFast("zshard:wait"):
            return super().wait(timeout)


def _nested(tensors: Any, depth: int) -> Any:
    """In as many lists as the operator has them. The methods also take fewer."""
    inner = tensors
    while depth and isinstance(inner, list | tuple):
        depth, inner = (depth - 1, inner[0]) if inner else (0, None)
    for _ in range(depth):
        tensors = [tensors]
    return tensors


def _other_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """By their names in the operators' schemas."""
    opts = given.get("opts")
    op = given.get("op") or getattr(opts, "reduceOp", opts)
    if not isinstance(op, dist.ReduceOp):
        op = dist.ReduceOp(op if isinstance(op, dist.ReduceOp.RedOpType) else dist.ReduceOp.SUM)
    timeout = getattr(opts, "timeout", None)
    return {
        "tensor": torch.empty(1, dtype=torch.uint8, device="cpu"),
        "process_group": given["self"].boxed(),
        # PyTorch 2.6 can make only a SUM for the dispatcher.
        "reduce_op": op.boxed() if hasattr(op, "boxed") else torch.classes.c10d.ReduceOp(),
        "root_rank": opts if isinstance(opts, int) else getattr(opts, "rootRank", 0),
        "root_tensor": 0,
        "sparse_indices": None,
        "config": None,
        "output_split_sizes": given.get("output_rows"),
        "input_split_sizes": given.get("input_rows"),
        "device_ids": getattr(opts, "device_ids", []),
        "tag": given.get("tag"),
        "timeout": timeout // timedelta(milliseconds=1) if timeout else -1,
        **dict.fromkeys(["src", "dst"], given.get("peer")),
        **dict.fromkeys(["async_op", "asyncOp"], getattr(opts, "asyncOp", True)),
    }


class _Kernel(_python_dispatch.TorchDispatchMode):
    """It lies below the program's modes, in place of the kernel that needs a backend in C++."""

    supports_higher_order_operators = True

    def __init__(self, operator: Any, work: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._operator, self._work = operator, work.boxed()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not self._operator:
            return func(*args, **kwargs or {})
        return (args[0], self._work) if len(func._schema.returns) > 1 else self._work


def _show_to_modes(operator: Any, tensors: list[Any], given: dict[str, Any], work: Any) -> None:
    with _python_dispatch._disable_current_modes():
        others = _other_arguments(given)
    rest = [others[parameter.name] for parameter in operator._schema.arguments[len(tensors) :]]
    modes, kernel = _python_dispatch._get_current_dispatch_mode_stack(), _Kernel(operator, work)
    try:
        _replace_modes([kernel, *modes])
        # The call has been made, and must not count as a change for autograd.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            operator(*tensors, *rest)
    finally:
        _replace_modes(modes)


def _replace_modes(modes: list[Any]) -> None:
    """The caller holds the old ones, since PyTorch 2.6 would free one as it returns it."""
    for _ in range(_count_modes()):
        _python_dispatch._pop_mode()
    for mode in modes:
        _python_dispatch._push_mode(mode)
