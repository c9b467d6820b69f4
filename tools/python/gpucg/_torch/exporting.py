"""`gpucg.export`: an exported program as one graph, its weights, and how Python calls it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from gpucg import BadInput, Options, Unsupported, _native, _programs
from gpucg._structure import NOTE, Structure
from gpucg._torch import export_text, private
from gpucg._torch.compiler import describe_refusal
from gpucg._torch.placement import Placement, device_of
from gpucg._torch.spelling import refuse
from gpucg._torch.writer import Context

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def export(
    program: ExportedProgram, path: bytes, archs: Sequence[str], options: Options, name: str
) -> None:
    if options.fallback_random:
        raise Unsupported(
            "the option fallback_random is unsupported in export: a compiled file has no PyTorch"
        )
    if options.check_passes or options.save_failures:
        _programs.warn_once(
            "export runs nothing, so it checks nothing: use `gpucg run` on the file"
        )
    if torch.are_deterministic_algorithms_enabled():
        options = options.replace(deterministic=True)
    with private.without_autocast():
        functional = _functional(program)
        structure = _structure_of(functional)
        weights = _take_weights(functional)
        outputs = _take_outputs(functional)
        notes = {NOTE: json.dumps(dataclasses.asdict(structure))}

        refused: dict[Hashable, str] = {}
        while True:
            placement = _place(functional.graph_module, options, refused, dict(outputs))
            lines = export_text.lines_of(name, placement, outputs)
            text = "".join(f"{line.text}\n" for line in lines)
            named = {placement.names[node]: weight for node, weight in weights.items()}
            try:
                _native.export(text, options, archs, named, notes, path)
                return
            except Unsupported as error:
                # The operator's decomposition may do.
                form = lines[error.line - 1].form if error.line else None
                if form is None or form in refused:
                    raise
                refused[form] = error.reason


def _values_of(graph: fx.Graph) -> list[Any]:
    return private.leaves_of([node.meta.get("val") for node in graph.nodes])


def _functional(program: ExportedProgram) -> ExportedProgram:
    """A copy with no mutation and no autocast region, and the same types."""
    traced = device_of(_values_of(program.graph)).type
    for region in private.enabled_autocast_regions(program.graph_module):
        if region != traced:
            raise Unsupported(
                f"an autocast region for {region} is unsupported in a program traced on {traced}: "
                f"it cast nothing there. Trace on {region}, or write the casts"
            )
    hint = "a program exported under autocast must have the region inside its forward"
    try:
        functional: ExportedProgram = program.run_decompositions({})
    except AssertionError as error:
        # So PyTorch fails when it has had to merge inputs that share memory.
        if "expected compiled_fn to be GraphModule" not in str(error):
            raise
        raise refuse("an update of a tensor that shares memory with another input") from error
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        if "dtype" not in reason and "type" not in reason:
            raise
        raise Unsupported(
            f"a decomposition that would change a type is unsupported ({reason}); {hint}"
        ) from error
    for before, after in zip(_results_of(program), _results_of(functional), strict=True):
        old, new = (getattr(_value_of(each), "dtype", None) for each in (before, after))
        if old != new:
            raise Unsupported(
                f"a decomposition that would change the type of the result {before} "
                f"from {old} to {new} is unsupported; {hint}"
            )
    return functional


def _value_of(result: Any) -> Any:
    return result.meta.get("val") if isinstance(result, fx.Node) else result


def _results_of(program: ExportedProgram) -> list[Any]:
    pairs = zip(program.graph_signature.output_specs, _all_results_of(program), strict=True)
    return [result for spec, result in pairs if spec.kind is OutputKind.USER_OUTPUT]


def _all_results_of(program: ExportedProgram) -> list[Any]:
    results: Any = program.graph.output_node().args[0]
    return list(results)


def _structure_of(program: ExportedProgram) -> Structure:
    specs = [s for s in program.graph_signature.input_specs if s.kind is InputKind.USER_INPUT]
    names, trees, keywords = private.parameters_of(program)
    try:
        inputs = [private.tree_text(tree) for tree in trees]
    except NotImplementedError as error:
        _programs.warn_once(f"the loaded file will take its tensors one by one: {error}")
        names, inputs, keywords = [spec.arg.name for spec in specs], [None] * len(specs), 0

    tree, results = program.call_spec.out_spec, _results_of(program)
    is_tuple = private.is_flat_tuple(tree)
    try:
        outputs = None if is_tuple else private.tree_text(tree)
    except NotImplementedError as error:
        _programs.warn_once(f"the loaded file will give its results as one tuple: {error}")
        outputs, is_tuple = None, True
    return Structure(
        parameters=names,
        input_trees=inputs,
        keywords=keywords,
        fixed_inputs=[
            (i, spec.arg.value)
            for i, spec in enumerate(specs)
            if isinstance(spec.arg, ConstantArgument)
        ],
        output_tree=outputs,
        gives_tuple=is_tuple,
        fixed_outputs=[(i, r) for i, r in enumerate(results) if not isinstance(r, fx.Node)],
        number_outputs=[
            i
            for i, result in enumerate(results)
            if isinstance(result, fx.Node) and not isinstance(_value_of(result), torch.Tensor)
        ],
    )


def _take_weights(program: ExportedProgram) -> dict[fx.Node, torch.Tensor]:
    """Leaves one placeholder for each distinct weight that is used, and none for a fixed input."""
    graph, held = program.graph, {**program.state_dict, **program.constants}
    updated = {spec.target for spec in program.graph_signature.output_specs}
    firsts: dict[Hashable, fx.Node] = {}
    weights = {}
    placeholders = list(graph.find_nodes(op="placeholder"))
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        if isinstance(spec.arg, ConstantArgument):
            value: Any = spec.arg.value
            node.replace_all_uses_with(value)
            graph.erase_node(node)
        elif spec.kind in _WEIGHTS:
            tensor = held[str(spec.target)]
            if not node.users and spec.target not in updated:
                graph.erase_node(node)
                continue
            _check_weight(str(spec.target), tensor)
            identity = (
                tensor.device,
                tensor.data_ptr(),
                tensor.dtype,
                tensor.shape,
                tensor.stride(),
            )
            first = node if spec.target in updated else firsts.setdefault(identity, node)
            if first is node:
                weights[node] = _on_host(tensor)
            else:
                node.replace_all_uses_with(first)
                graph.erase_node(node)
        elif spec.kind is not InputKind.USER_INPUT:
            raise refuse(f"the input {node.name}, a {spec.kind.name.lower().replace('_', ' ')},")
    return weights


def _check_weight(name: str, tensor: torch.Tensor) -> None:
    if private.is_fake(tensor) or tensor.is_meta:
        raise BadInput(f"the weight {name} has no values: it is a fake or a meta tensor")
    if private.is_wrapper(tensor) or tensor.layout != torch.strided:
        raise refuse(f"the weight {name}, which is no plain strided tensor,")


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides, whatever they are."""
    tensor = tensor.detach()
    if tensor.is_cpu or tensor.numel() == 0:
        return tensor.cpu()
    span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided([span], [1]).cpu().as_strided(tensor.shape, tensor.stride())


def _take_outputs(program: ExportedProgram) -> list[tuple[str, fx.Node]]:
    """Turns the new values of inputs into updates, and gives a wish for each result's name."""
    graph, signature = program.graph, program.graph_signature
    placeholders = {node.name: node for node in graph.find_nodes(op="placeholder")}
    owners = {
        (s.kind in _WEIGHTS, s.target or s.arg.name): s.arg.name for s in signature.input_specs
    }
    for spec, result in zip(signature.output_specs, _all_results_of(program), strict=True):
        if spec.kind is OutputKind.USER_OUTPUT:
            continue
        if not spec.kind.name.endswith("_MUTATION"):
            raise refuse(f"a result that is a {spec.kind.name.lower().replace('_', ' ')}")
        is_weight = spec.kind is not OutputKind.USER_INPUT_MUTATION
        target = placeholders[owners[is_weight, str(spec.target)]]
        with graph.inserting_before(graph.output_node()):
            update = graph.call_function(torch.ops.aten.copy_.default, (target, result))
        update.meta["val"] = target.meta["val"]

    results = _results_of(program)
    names = private.keys_of(program.call_spec.out_spec) or (
        ["output"] if len(results) == 1 else [f"output_{i}" for i in range(len(results))]
    )
    return [pair for pair in zip(names, results, strict=True) if isinstance(pair[1], fx.Node)]


def _place(
    module: fx.GraphModule,
    options: Options,
    refused: dict[Hashable, str],
    reserved: Collection[str],
) -> Placement:
    """The `reserved` names are left for the results."""
    values = _values_of(module.graph)
    context = Context(options, private.fake_mode_of(values), refused, is_exported=True)
    context.names.fresh(export_text.SEED)
    steps = [node.name for node in module.graph.nodes if node.op != "placeholder"]
    wishes = {name: f"{name}_value" for name in steps if name in reserved}
    placement = Placement(module, context, device_of(values), wishes)
    for node, reason in placement.fallbacks.items():
        raise Unsupported(f"{describe_refusal(node, reason)}, and a compiled file has no fallback")
    return placement
