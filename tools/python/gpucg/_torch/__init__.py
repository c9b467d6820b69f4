"""The backend of `torch.compile`. It prints FX graphs as `.ir` text; all compiling is in C++.

compiler   the whole way, for one function's forward and backward graphs
placement  which nodes are compiled, which run in eager, and which cost nothing
parts      runs of compiled nodes, with their inputs and results
printer    a node's statements, by `writer` and its `rules`
text       a part's `.ir` text
origins    the model's lines, for the report
host       the FX graph around the compiled parts
freezing   what is computed once from parameters
masks      attention's masks, kept in a form that can be skipped
scores     written-out attention in training, which saves no scores; `score_patterns` finds it
updates    when inputs are overwritten
overlap    the check of a call whose inputs may share memory
exporting  an exported program as a compiled file, with its `export_text`
private    all that uses PyTorch's private names
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from gpucg import Options
from gpucg._torch import attention, freezing, masks, overlap, private, scores, seeds, updates
from gpucg._torch.compiler import Compiler

_ACCESSORS = frozenset(["L", "G", "_modules", "_parameters", "_buffers", "___as_tensor"])


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Callable[..., Any]:
    settings = Options(mode, **(options or {}))
    settings = settings.replace(dump=settings.dump or os.environ.get("GPUCG_DUMP", ""))
    if torch.are_deterministic_algorithms_enabled():
        settings = settings.replace(deterministic=True)
    return compile_with(Compiler(settings, input_names(module)), module, inputs)


def compile_with(
    compiler: Compiler, module: fx.GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    compiler.freezer = freezing.freezer_for(module, inputs, compiler.options)
    if compiler.freezer is None:
        compiler.options = compiler.options.replace(freeze=False)

    def prepare(joint: fx.Graph) -> None:
        attention.correct_types(joint)
        masks.restore_infinities(joint)
        written_out = scores.recompute(joint, may_redraw=not compiler.options.fallback_random)
        masks.recompute_from_positions(joint, written_out)
        if not compiler.options.fallback_random:
            seeds.share_seeds(joint)

    function = private.differentiate(
        module, inputs, compiler.forward, compiler.backward, prepare, updates.save_copies
    )
    if compiler.freezer is not None:
        function = compiler.freezer.watched(function)
    if not compiler.unchecked.updated:
        return function
    placeholders = enumerate(module.graph.find_nodes(op="placeholder"))
    free_offsets = {i for i, node in placeholders if private.has_symbolic_offset(node)}
    return overlap.checked(function, compiler.unchecked, inputs, input_names(module), free_offsets)


def input_names(module: fx.GraphModule) -> list[str]:
    return [_source_name(node) for node in module.graph.find_nodes(op="placeholder")]


def _source_name(placeholder: fx.Node) -> str:
    """`self_fc_weight` for `L['self']._modules['fc']._parameters['weight']`."""
    words = re.findall(r"\w+", private.source_of(placeholder) or placeholder.name)
    return "_".join(word for word in words if word not in _ACCESSORS)
