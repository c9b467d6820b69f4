"""Compiles the functional ATen graphs of one function: its forward, and later its backward."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import fx

from gpucg import Options, Unsupported, _programs, _wrappers
from gpucg._native import Program
from gpucg._torch import masks, parts, private, seeds, updates
from gpucg._torch.freezing import Freezer, Frozen
from gpucg._torch.host import Host
from gpucg._torch.nodes import is_update, operand
from gpucg._torch.origins import origin_of
from gpucg._torch.overlap import Mutations
from gpucg._torch.parts import Part, Step
from gpucg._torch.placement import Place, Placement, device_of
from gpucg._torch.text import Text, can_be_input, text_of
from gpucg._torch.writer import Context

log = logging.getLogger("gpucg")

Build = Callable[..., Program]  # As `_programs.build`.


class Compiler:
    def __init__(
        self, options: Options, input_names: Sequence[str] = (), build: Build = _programs.build
    ) -> None:
        self.options = options
        self.unchecked = Mutations()  # Empty if the forward program itself finds any overlap.
        self.freezer: Freezer | None = None
        self._input_names = input_names
        self._build = build
        self._programs: dict[str, Program] = {}
        self._frozen: dict[Part, Frozen] = {}
        # What the backward graph learns from the forward, by the names of nodes.
        self._wishes: dict[str, str] = {}
        self._static: set[str] = set()
        self._from_eager: set[str] = set()
        self._seed_is_ours: dict[str, bool] = {}

    def forward(self, module: fx.GraphModule, _: Sequence[Any] = ()) -> _wrappers.Boxed:
        inputs = module.graph.find_nodes(op="placeholder")
        for node in inputs:
            place = private.place_before_autograd(node)
            if place is not None and place < len(self._input_names):
                self._wishes[node.name] = self._input_names[place]
        self._static = {inputs[i].name for i in private.static_inputs() if i < len(inputs)}
        updated = list(private.updated_inputs(module.graph))
        function, steps = self._compile(module, "forward")
        self._static -= {node.name for node, _, _ in updated}  # The backward gets copies.
        if not _sees_all_overlap(steps, updated):
            merged = {place for _, place, is_base in updated if is_base}
            self.unchecked = Mutations({place for _, place, _ in updated}, merged)
        return function

    def backward(self, module: fx.GraphModule, _: Sequence[Any] = ()) -> _wrappers.Boxed:
        return self._compile(module, "backward")[0]

    def _compile(self, module: fx.GraphModule, name: str) -> tuple[_wrappers.Boxed, list[Step]]:
        seeds.complete_replays(module.graph)
        masks.restore_infinities(module.graph)
        updates.schedule(module.graph, device_of(_values_of(module)))
        refused: dict[Hashable, str] = {}
        while True:
            self._frozen.clear()
            placement = self._place(module, refused)
            steps = parts.cut(module.graph, placement)
            _pass_inputs_straight(module.graph, steps, placement)
            texts = {s: text_of(name, s, placement) for s in steps if isinstance(s, Part)}
            if self._seeds_agree(placement, refused) and all(
                self._try_to_build(part, text, placement, refused) for part, text in texts.items()
            ):
                break
        self._note_eager_nodes(placement)

        host = Host(module, placement, self._from_eager)
        for step in steps:
            if isinstance(step, Part) and step in self._frozen:
                host.run_compiled(step, texts[step], self._frozen.pop(step))
            elif isinstance(step, Part):
                host.run_compiled(step, texts[step], self._programs[str(texts[step])])
            else:
                host.run_in_eager(step)
        inputs = list(enumerate(module.graph.find_nodes(op="placeholder")))
        function = _wrappers.wrap(
            host.finish(),
            self.options,
            static_inputs=[i for i, node in inputs if node.name in self._static],
            updated_inputs=[i for i, node in inputs if node in placement.updated],
        )
        return function, steps

    def _place(self, module: fx.GraphModule, refused: dict[Hashable, str]) -> Placement:
        values = _values_of(module)
        context = Context(self.options, private.fake_mode_of(values), refused)
        placement = Placement(module, context, device_of(values), self._wishes)
        if not self.options.fallback:
            for node, reason in placement.fallbacks.items():
                message = f"{describe_refusal(node, reason)}, and the option 'fallback' is off"
                origin = origin_of(node)
                raise Unsupported(f"{message}\n  {origin}" if origin else message, message)
        return placement

    def _try_to_build(
        self, part: Part, text: Text, placement: Placement, refused: dict[Hashable, str]
    ) -> bool:
        """If the compiler finds something unsupported, adds that to `refused`."""
        source = str(text)
        try:
            if source not in self._programs:
                log.debug("gpucg: compiling\n%s", source)
                build = functools.partial(self._build, source, self.options, placement.device)
                if self.freezer and (frozen := self.freezer.freeze(part, placement, build)):
                    self._frozen[part] = frozen
                else:
                    self._programs[source] = build()
        except Unsupported as error:
            form = text.lines[error.line - 1].form if error.line else None
            if form is not None and form not in refused:
                refused[form] = error.reason
            elif self.options.fallback:
                refused |= {placement.names[node]: error.reason for node in part.nodes}
            else:
                raise
            return False
        return True

    def _seeds_agree(self, placement: Placement, refused: dict[Hashable, str]) -> bool:
        """A seed gives other numbers in eager, so a backward must run where its forward did."""
        for node, seed in seeds.users(placement.printer.module.graph):
            is_ours = placement.places[node] is not Place.EAGER
            was_ours = self._seed_is_ours.get(seed.name, is_ours)
            if is_ours and not was_ours:
                refused[placement.names[node]] = "its forward is unsupported"
                return False
            if was_ours and not is_ours:
                reason = describe_refusal(node, placement.fallbacks[node])
                raise Unsupported(f"{reason}; it cannot fall back, as its forward was compiled")
        return True

    def _note_eager_nodes(self, placement: Placement) -> None:
        self._from_eager |= {
            node.name
            for node in placement.places
            if placement.places[base := placement.base_of(node)] is Place.EAGER
            and not private.is_view(base.target)
        }
        for node, seed in seeds.users(placement.printer.module.graph):
            self._seed_is_ours[seed.name] = placement.places[node] is not Place.EAGER
        for node, reason in placement.fallbacks.items():
            log.info("gpucg: %s", describe_refusal(node, reason))
            _programs.warn_once(f"{_title(node)} is unsupported, and runs in eager")


def _values_of(module: fx.GraphModule) -> list[Any]:
    return private.leaves_of([node.meta.get("val") for node in module.graph.nodes])


def _sees_all_overlap(steps: list[Step], updated: list[tuple[fx.Node, int, bool]]) -> bool:
    """Whether one program does all the reading and writing, on the caller's own tensors."""
    if len(steps) != 1 or not isinstance(steps[0], Part):
        return False
    written = {operand(node) for node in steps[0].nodes if is_update(node)}
    return all(node in written and not is_base for node, _, is_base in updated)


def _title(node: fx.Node) -> str:
    op = seeds.operator_of(node)
    if not private.is_operator(op):  # Such as the wrapper of a custom operator that mutates.
        op = next(filter(private.is_operator, node.args), op)
    return str(op) if private.is_operator(op) else private.name_of(op)


def describe_refusal(node: fx.Node, reason: str) -> str:
    title = _title(node)
    plain = f"the operator {title} is unsupported"
    return plain if reason == plain else f"{plain}: {reason}"


def _pass_inputs_straight(graph: fx.Graph, steps: list[Step], placement: Placement) -> None:
    """A lone part takes the graph's own inputs, so that no Python need stand before it."""
    if len(steps) != 1 or not isinstance(steps[0], Part):
        return
    part, inputs = steps[0], list(graph.find_nodes(op="placeholder"))
    unused = [placement.values[node] for node in inputs if node not in part.inputs]
    # A call checks that an updated input overlaps no other, used or not.
    if any(map(is_update, part.nodes)) and any(isinstance(v, torch.Tensor) for v in unused):
        return
    if set(part.inputs) <= set(inputs) and all(can_be_input(v, placement) for v in unused):
        part.inputs = inputs
        outputs = private.leaves_of(graph.output_node().args)
        part.results.sort(key=lambda node: outputs.index(node) if node in outputs else 0)
