"""Finds the pending collectives that a call must wait for, because zshard's guard cannot.

The guard orders served calls on the tensors' own memory. It sees neither messages, nor the copies
that this package makes.
"""

from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from . import _tensors

if TYPE_CHECKING:
    from ._call import Call


class Span(NamedTuple):
    start: int
    end: int
    is_written: bool
    is_guarded: bool

    def conflicts_with(self, other: "Span") -> bool:
        return (
            self.start < other.end
            and other.start < self.end
            and (self.is_written or other.is_written)
            and not (self.is_guarded and other.is_guarded)
        )


_all: "dict[Call, list[Span]]" = {}
# Those with a span that is not guarded. Usually there are none.
_unguarded: "dict[Call, list[Span]]" = {}


def span_of(tensor: Tensor, is_written: bool, is_guarded: bool) -> Span:
    start = tensor.data_ptr()
    return Span(start, start + _tensors.extent(tensor), is_written, is_guarded)


def in_the_way(span: Span) -> "list[Call]":
    pending = _unguarded if span.is_guarded else _all
    return [call for call, spans in pending.copy().items() if any(map(span.conflicts_with, spans))]


def add(call: "Call", spans: list[Span]) -> None:
    _all[call] = spans
    if not all(span.is_guarded for span in spans):
        _unguarded[call] = spans


def remove(call: "Call") -> None:
    _all.pop(call, None)
    _unguarded.pop(call, None)
