"""Checks that a call's inputs share memory as they did when traced, which no guard does."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from gpucg import BadInput
from gpucg._torch import private, sizes

_SEARCH_STEPS = 10_000


@dataclass
class Mutations:
    """Places among the inputs of Dynamo's graph."""

    updated: set[int] = field(default_factory=set)
    # Each stands for all the inputs in its storage, which AOTAutograd has made views of one base.
    merged: set[int] = field(default_factory=set)


def checked(
    function: Callable[..., Any],
    mutations: Mutations,
    examples: Sequence[Any],
    names: Sequence[str],
    free_offsets: set[int],
) -> Callable[..., Any]:
    """`free_offsets` has the inputs whose storage offsets the graph takes as symbols."""
    is_nested = any(isinstance(example, (list, tuple, dict)) for example in examples)
    if is_nested:  # As compiled autograd passes them.
        examples = private.leaves_of(examples)
        names, free_offsets = [f"input {i}" for i in range(len(examples))], set()
    check = _Check(mutations, examples, names, free_offsets)

    def call(*inputs: Any) -> Any:
        check(private.leaves_of(inputs) if is_nested else inputs)
        return function(*inputs)

    return call


class _Check:
    def __init__(
        self,
        mutations: Mutations,
        examples: Sequence[Any],
        names: Sequence[str],
        free_offsets: set[int],
    ) -> None:
        self._names = names
        tensors = {i: t for i, t in enumerate(examples) if isinstance(t, torch.Tensor)}
        self._wrappers = [i for i, t in tensors.items() if private.is_wrapper(t)]
        self._plain = [i for i, t in tensors.items() if i not in self._wrappers and _has_memory(t)]
        storages = {i: private.storage_of(tensors[i]) for i in self._plain}
        firsts = {storages[i]: i for i in mutations.merged if i in storages}
        self._leaders = {i: firsts[storage] for i, storage in storages.items() if storage in firsts}
        self._offsets = {
            i: tensors[i].storage_offset() for i in self._leaders.keys() - free_offsets
        }
        self._updated = mutations.updated | self._leaders.keys()

    def __call__(self, inputs: Sequence[Any]) -> None:
        for place, leader in self._leaders.items():
            self._check_merged(inputs, place, leader)
        places, tensors = self._plain.copy(), [inputs[i] for i in self._plain]
        for place in self._wrappers:
            for inner in filter(_has_memory, private.inner_tensors(inputs[place])):
                places.append(place)
                tensors.append(inner)
        for i, j in _neighbours(tensors):
            a, b = places[i], places[j]
            is_known = self._leaders.get(a, a) == self._leaders.get(b, b)
            is_written = a in self._updated or b in self._updated
            if is_written and not is_known and may_overlap(tensors[i], tensors[j]):
                raise BadInput(
                    f"the inputs '{self._names[a]}' and '{self._names[b]}' overlap and one is "
                    "updated, but they did not overlap when the function was traced"
                )

    def _check_merged(self, inputs: Sequence[Any], place: int, leader: int) -> None:
        name, offset = self._names[place], inputs[place].storage_offset()
        if private.storage_of(inputs[place]) != private.storage_of(inputs[leader]):
            raise BadInput(
                f"the inputs '{name}' and '{self._names[leader]}' were traced as overlapping "
                "views of one tensor, but are now views of two"
            )
        if offset != self._offsets.get(place, offset):
            raise BadInput(
                f"the input '{name}' was traced as overlapping another, at the storage offset "
                f"{self._offsets[place]}, but is now at {offset}"
            )


def _has_memory(tensor: torch.Tensor) -> bool:
    return sizes.is_strided(tensor) and not tensor.is_meta and not private.is_fake(tensor)


def _span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last. An empty tensor is contiguous."""
    if tensor.is_contiguous():
        return tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return (1 + sum((size - 1) * stride for size, stride in steps)) * tensor.itemsize


def _neighbours(tensors: Sequence[torch.Tensor]) -> Iterator[tuple[int, int]]:
    """The pairs whose spans meet, by a sweep in the order of addresses."""
    starts, spans = [tensor.data_ptr() for tensor in tensors], list(map(_span, tensors))
    unfinished: list[int] = []
    reach = 0
    for i in sorted(range(len(tensors)), key=starts.__getitem__):
        start, end = starts[i], starts[i] + spans[i]
        if start >= reach:
            unfinished, reach = [i], end
        elif end > start:
            unfinished = [j for j in unfinished if starts[j] + spans[j] > start]
            yield from ((j, i) for j in unfinished)
            unfinished.append(i)
            reach = max(reach, end)


def may_overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Counting up from the first byte of `a` must meet counting down from the last of `b`."""
    lasts = Counter({1: a.itemsize + b.itemsize - 2})
    for tensor in (a, b):
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
            lasts[stride * tensor.itemsize] += size - 1
    terms = sorted(((step, last) for step, last in lasts.items() if step and last), reverse=True)
    return _may_sum_to(tuple(terms), b.data_ptr() + _span(b) - 1 - a.data_ptr())


@functools.lru_cache(maxsize=4096)
def _may_sum_to(terms: tuple[tuple[int, int], ...], total: int) -> bool:
    """Each term is a step, taken from 0 to `last` times. A search that is too long says yes."""
    remainders, budget = {total}, _SEARCH_STEPS
    reach = sum(step * last for step, last in terms)
    for step, last in terms:
        reach -= step * last
        before, remainders = remainders, set()
        for rest in before:
            counts = range(max(0, -((reach - rest) // step)), min(last, rest // step) + 1)
            budget -= len(counts)
            if budget < 0:
                return True
            remainders.update(rest - count * step for count in counts)
    return 0 in remainders
