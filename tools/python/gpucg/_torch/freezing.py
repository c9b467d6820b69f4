"""The option `freeze`: what a part computes from parameters and buffers alone is computed once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from gpucg import _native, _programs
from gpucg._native import Program
from gpucg._torch import private, sizes
from gpucg._torch.parts import Part
from gpucg._torch.placement import Placement


@dataclass
class Frozen:
    """Its program takes the part's arguments without `dropped`, and then `kept`."""

    program: Program
    dropped: set[fx.Node]
    kept: dict[str, torch.Tensor]


class _Folding:
    """The work on some inputs of Dynamo's graph, and its results."""

    def __init__(self, program: Program, places: list[int], inputs: Sequence[Any]) -> None:
        self._program, self._places = program, places
        # Tensors that were made in inference mode do not count their updates.
        self._watched = [place for place in places if not inputs[place].is_inference()]
        self._versions = private.versions_of(inputs, self._watched)
        with private.really():
            self.results = self._compute(inputs)
        self._wait()

    def refresh(self, inputs: Sequence[Any]) -> None:
        versions = private.versions_of(inputs, self._watched)
        if versions == self._versions:
            return
        self._wait()
        with torch.inference_mode(self.results[0].is_inference()):
            for kept, fresh in zip(self.results, self._compute(inputs), strict=True):
                kept.copy_(fresh)
        self._wait()
        self._versions = versions

    def _wait(self) -> None:
        """Calls may come on any stream."""
        if self.results[0].is_cuda and not torch.cuda.is_current_stream_capturing():
            _native.synchronize()

    def _compute(self, inputs: Sequence[Any]) -> Sequence[torch.Tensor]:
        return list(self._program([inputs[place].detach() for place in self._places]))


class Freezer:
    """Knows the inputs of Dynamo's graph, with the real tensors of the call that is compiled."""

    def __init__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> None:
        self._placeholders = list(module.graph.find_nodes(op="placeholder"))
        self._inputs = inputs
        self._foldings: list[_Folding] = []

    def watched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Computes the results again if PyTorch has counted an update of what they came from."""
        foldings = self._foldings

        def call(*inputs: Any) -> Any:
            for folding in foldings:
                folding.refresh(inputs)
            return function(*inputs)

        return call if foldings else function

    def freeze(
        self, part: Part, placement: Placement, build: Callable[[_programs.Part], Program]
    ) -> Frozen | None:
        """None if nothing is gained."""
        constants = {placement.names[n]: n for n in part.inputs if self._is_constant(n, placement)}
        once = build((list(constants), True)) if constants else None
        if once is None or once.result_count == 0:
            return None
        rest = build((list(constants), False))

        places = [self._place_of(constants[name]) for name in once.input_names]
        for place in places:
            # Instances of a module share their compiled code, unless a guard tells them apart.
            private.guard_identity(self._placeholders[place])
        self._foldings.append(_Folding(once, places, self._inputs))
        results = self._foldings[-1].results
        names = rest.input_names
        dropped = {constants[name] for name in constants.keys() - set(names)}
        return Frozen(rest, dropped, dict(zip(names[-len(results) :], results, strict=True)))

    def _is_constant(self, node: fx.Node, placement: Placement) -> bool:
        place, value = private.place_before_autograd(node), placement.values[node]
        if place is None or node in placement.updated or not isinstance(value, torch.Tensor):
            return False
        return (
            private.is_module_state(self._placeholders[place], self._inputs[place])
            and value.device == placement.device
            and not sizes.symbols_of(value)
        )

    @staticmethod
    def _place_of(node: fx.Node) -> int:
        place = private.place_before_autograd(node)
        assert place is not None
        return place


def freezer_for(
    module: fx.GraphModule, inputs: Sequence[Any], options: _native.Options
) -> Freezer | None:
    if not options.freeze:
        return None
    obstacle = _obstacle([each for each in inputs if isinstance(each, torch.Tensor)], options)
    if obstacle:
        _programs.warn_once(f"the option freeze has no effect {obstacle}")
    return None if obstacle else Freezer(module, inputs)


def _obstacle(tensors: Sequence[torch.Tensor], options: _native.Options) -> str | None:
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        return "where gradients are needed: call the function under torch.no_grad()"
    if options.check_passes or options.save_failures:
        return "with check_passes or save_failures"
    if any(map(private.is_fake, tensors)):
        return "on fake tensors"
    if any(each.is_cuda for each in tensors) and torch.cuda.is_current_stream_capturing():
        return "while a CUDA graph is being captured"
    return None
