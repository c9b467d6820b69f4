"""Every use of a name that PyTorch may change without notice. Each has a test."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._functorch import config as functorch_config
from torch._functorch import partitioners
from torch._functorch._aot_autograd.descriptors import (
    ForwardTokenAOTInput,
    InputMutationAOTOutput,
    PlainAOTInput,
)
from torch._functorch.partitioners import min_cut_rematerialization_partition, must_recompute
from torch._guards import TracingContext, detect_fake_mode
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import (
    FakeTensor,
    FakeTensorMode,
    get_plain_tensors,
    unset_fake_temporarily,
)
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

Compiler = Callable[[fx.GraphModule, Sequence[Any]], Callable[..., Any]]
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# AOTAutograd.


def differentiate(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    forward: Compiler,
    backward: Compiler,
    prepare_joint: Callable[[fx.Graph], None],
    finish_halves: Callable[[fx.Graph, fx.Graph, int], None],
) -> Callable[..., Any]:
    """Traces to functional ATen graphs, which keep their mutations of inputs, and compiles them."""

    def partition(joint: fx.GraphModule, joint_inputs: Any, **keywords: Any) -> Any:
        prepare_joint(joint.graph)
        # The other way passes generators around, which only Inductor's CUDA graphs know about.
        with functorch_config.patch(graphsafe_rng_functionalization=False), _knowing_what_fuses():
            halves = min_cut_rematerialization_partition(joint, joint_inputs, **keywords)
        finish_halves(halves[0].graph, halves[1].graph, keywords["num_fwd_outputs"])
        for half in halves:
            half.recompile()
        return halves

    def boxed_backward(module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        # Dynamo wraps the result, and passes on only the attributes that it has of its own.
        function = functools.partial(backward(module, inputs))
        vars(function)["_boxed_call"] = True
        return function

    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=forward,
        bw_compiler=boxed_backward,
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )(module, inputs)
    return compiled


@contextlib.contextmanager
def _knowing_what_fuses() -> Iterator[None]:
    """The partitioner's lists lack what Inductor decomposes first, so it would save too much."""
    aten, original = torch.ops.aten, partitioners.get_default_op_list
    views = [aten.detach, aten.transpose, aten.split_with_sizes, aten.unbind]
    cheap = [*views, aten._softmax, aten._safe_softmax, aten._log_softmax]
    readers = [
        aten._softmax_backward_data,
        aten._log_softmax_backward_data,
        aten.nll_loss_forward,
        aten.nll_loss_backward,
        aten.native_layer_norm_backward,
        aten._fused_rms_norm_backward,
    ]
    lists = original()
    lists.view_ops.update(views)
    lists.recomputable_ops.update(cheap)
    lists.fusible_ops.update(cheap + readers)
    vars(partitioners)["get_default_op_list"] = lambda: lists
    try:
        yield
    finally:
        vars(partitioners)["get_default_op_list"] = original


def source_of(placeholder: fx.Node) -> str | None:
    """How the user's code reaches an input of Dynamo's graph, such as `L['x']`."""
    source = getattr(placeholder, "_dynamo_source", None)
    return None if source is None else str(source.name)


def is_module_state(placeholder: fx.Node, value: Any) -> bool:
    """Whether an input of Dynamo's graph is a parameter, or a module's buffer."""
    source = source_of(placeholder)
    return source is not None and (isinstance(value, torch.nn.Parameter) or "._buffers[" in source)


def guard_identity(placeholder: fx.Node) -> None:
    """A call with another object for this input of Dynamo's graph is compiled anew."""
    source = vars(placeholder)["_dynamo_source"]
    install_guard(source.make_guard(GuardBuilder.ID_MATCH))


def place_before_autograd(placeholder: fx.Node) -> int | None:
    """Which input of Dynamo's graph an input of AOTAutograd's is, if it is one."""
    description = placeholder.meta.get("desc")
    return description.idx if isinstance(description, PlainAOTInput) else None


def updated_after(forward: fx.Graph) -> list[fx.Node]:
    """The inputs that AOTAutograd itself overwrites, with results of the graph."""
    results = forward.output_node().meta.get("desc", ())
    updated = {r.mutated_input for r in results if isinstance(r, InputMutationAOTOutput)}
    return [n for n in forward.find_nodes(op="placeholder") if n.meta.get("desc") in updated]


def updated_inputs(forward: fx.Graph) -> Iterator[tuple[fx.Node, int, bool]]:
    """Each with its place in Dynamo's graph, and whether it is the base of several there."""
    context = TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return
    described = [n for n in forward.find_nodes(op="placeholder") if "desc" in n.meta]
    inputs = [n for n in described if not isinstance(n.meta["desc"], ForwardTokenAOTInput)]
    for node, info in zip(inputs, context.fw_metadata.input_info, strict=False):
        origin, is_base = node.meta["desc"], False
        while inner := getattr(origin, "base_of", None) or getattr(origin, "base", None):
            origin, is_base = inner, is_base or hasattr(origin, "base_of")
        if info.mutates_data and isinstance(origin, PlainAOTInput):
            yield node, origin.idx, is_base


def has_symbolic_offset(placeholder: fx.Node) -> bool:
    """Of an input of Dynamo's graph."""
    value = placeholder.meta.get("example_value")
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    return not expression_of(value.storage_offset()).is_number


def static_inputs() -> list[int]:
    """The places of the forward graph's parameters and buffers."""
    context = TracingContext.try_get()
    metadata = context and context.fw_metadata
    return list(metadata.static_input_indices) if metadata else []


def is_checkpointed(node: fx.Node) -> bool:
    return bool(must_recompute(node))


def is_tangent(node: fx.Node) -> bool:
    return bool(vars(partitioners)["_is_tangent"](node))


def forward_nodes(joint: fx.Graph) -> set[fx.Node]:
    """The output, and all that the forward graph computes for it."""
    output = joint.output_node()
    pending = [
        node
        for node in joint.nodes
        if node.meta.get("partitioner_tag") != "is_backward"
        and (output in node.users or node.is_impure(impure_random=False))
        and node is not output
    ]
    found = {output}
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += node.all_input_nodes
    return found


def mark_written(cast: fx.Node) -> None:
    cast.meta["original_aten"] = cast.target


def cast_was_written(node: fx.Node) -> bool:
    """Whether a cast is the user's own, and not part of an operator that arrived written out."""
    origin = node.meta.get("original_aten", node.target)
    return name_of(origin) in ("_to_copy", "copy", "copy_", "to")


# Operators.


def is_operator(target: object) -> bool:
    return isinstance(target, OpOverload)


def name_of(target: Any) -> str:
    """`add` for `aten.add.Tensor`, `prims.iota` for `prims.iota.default`, `cond` for `cond`."""
    if is_operator(target):
        return str(target._schema.name).removeprefix("aten::").replace("::", ".")
    return str(getattr(target, "__name__", target))


def overload_of(operator: Any) -> str:
    return str(operator._overloadname)


def arguments_of(
    operator: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """A value for each parameter of the schema, in its order."""
    given = dict(zip(defaults_of(operator), args, strict=False))
    return defaults_of(operator) | given | dict(kwargs)


@functools.cache
def defaults_of(operator: OpOverload) -> dict[str, Any]:
    """`...` stands for no default."""
    return {
        argument.name: argument.default_value if argument.has_default_value() else ...
        for argument in operator._schema.arguments
    }


def is_mutating(target: Any) -> bool:
    return is_operator(target) and bool(target._schema.is_mutable)


def is_view(target: Any) -> bool:
    return is_operator(target) and (target.is_view or name_of(target) == "_unsafe_view")


def decomposition_of(operator: OpOverload) -> Callable[..., Any] | None:
    decomposition: Callable[..., Any] | None = decomposition_table.get(operator)
    if decomposition is None and operator._can_decompose():
        decomposition = operator.decompose
    return decomposition


def aten_operators() -> list[OpOverload]:
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    parts = (name.partition(".") for space, _, name in names if space == "aten")
    return [getattr(getattr(torch.ops.aten, name), form or "default") for name, _, form in parts]


def leaves_of(value: Any) -> list[Any]:
    return list(tree_leaves(value))


# Symbolic numbers. `int()` or a comparison of one would add a guard.


def expression_of(number: Any) -> sympy.Basic:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def hinted(size: Any) -> Any:
    """Its value in the call that is traced, or None if that depends on data."""
    return size if isinstance(size, int) else size.node.hint


def hint_of(shape_env: Any, symbol: sympy.Symbol) -> sympy.Basic | None:
    """None for a symbol that depends on data."""
    return shape_env.backed_var_to_val.get(symbol)


def guarded_facts(shape_env: Any) -> list[sympy.Basic]:
    """What Dynamo's guards make sure of before each call."""
    facts = []
    for symbol, bounds in shape_env.var_to_range.items():
        if symbol.is_integer and hint_of(shape_env, symbol) is not None:
            sides = ((sympy.Ge, bounds.lower), (sympy.Le, bounds.upper))
            facts += [rel(symbol, end, evaluate=False) for rel, end in sides if end.is_Integer]
    return facts + [shape_env.replace(guard.expr) for guard in shape_env.guards]


def exported_facts(
    shape_env: Any, symbols: set[sympy.Symbol], sizes: set[sympy.Symbol]
) -> list[sympy.Basic]:
    """What an exported program needs of the symbols. Tracing takes the `sizes` to be at least 2,
    but PyTorch runs the program for 0 and 1 too."""
    facts = []
    for fact in (f for each in guarded_facts(shape_env) for f in sympy.And.make_args(each)):
        if not fact.free_symbols or not fact.free_symbols <= symbols:
            continue
        is_least = isinstance(fact, sympy.Ge) and fact.rhs in (0, 1, 2)
        is_not_small = isinstance(fact, sympy.Ne) and fact.rhs in (0, 1)
        if not ((is_least or is_not_small) and fact.lhs in sizes):
            facts.append(fact)
    return facts


# Exported programs.


def without_autocast() -> contextlib.AbstractContextManager[Any]:
    """A region that the program itself enters still casts."""
    return torch._C._DisableAutocast()


def enabled_autocast_regions(module: fx.GraphModule) -> Iterator[str]:
    """The type of device of each."""
    for inner in module.modules():
        for node in inner.graph.nodes if isinstance(inner, fx.GraphModule) else ():
            is_region = name_of(node.target) in ("wrap_with_autocast", "_enter_autocast")
            if is_region and (len(node.args) < 3 or node.args[2]):
                yield node.args[0]


def parameters_of(program: torch.export.ExportedProgram) -> tuple[list[str], list[Any], int]:
    """The name and the tree of each argument that it was exported with, and how many of the last
    were keywords."""
    args, kwargs = program.call_spec.in_spec.children()
    signature = program.module_call_graph[0].signature
    known = list(signature.forward_arg_names or []) if signature else []
    names = [known[i] if i < len(known) else f"arg{i}" for i in range(args.num_children)]
    trees = [*args.children(), *kwargs.children()]
    return names + list(kwargs.context), trees, kwargs.num_children


def is_flat_tuple(tree: Any) -> bool:
    return tree.type is tuple and all(child.is_leaf() for child in tree.children())


def keys_of(tree: Any) -> list[str] | None:
    """Those of a dictionary of leaves, or of what is like one."""
    keys = None if tree.is_leaf() else tree.context
    is_named = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
    return keys if is_named and keys and len(keys) == tree.num_leaves == tree.num_children else None


def tree_text(tree: Any) -> str | None:
    """None for a leaf. A container that PyTorch cannot name raises `NotImplementedError`."""
    return None if tree.is_leaf() else str(_pytree.treespec_dumps(tree))


def tree_of(text: str) -> Any:
    return _pytree.treespec_loads(text)


# Real tensors.


def versions_of(tensors: Sequence[torch.Tensor], places: Sequence[int]) -> list[int]:
    """How often PyTorch has updated each of those."""
    return [tensors[place]._version for place in places]


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether it is of a subclass that keeps its elements in other tensors."""
    return bool(is_traceable_wrapper_subclass(tensor))


def inner_tensors(wrapper: torch.Tensor) -> list[torch.Tensor]:
    return [t for t in get_plain_tensors(wrapper, out=[]) if isinstance(t, torch.Tensor)]


# Fake tensors.


def is_fake(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, FakeTensor)


def fake_mode_of(values: Sequence[Any]) -> Any:
    fake = next(filter(is_fake, values), None)
    return detect_fake_mode() or FakeTensorMode() if fake is None else fake.fake_mode


def fresh_fake(fake_mode: Any, tensor: torch.Tensor) -> torch.Tensor:
    """A new object that stands for the same tensor."""
    if not is_fake(tensor):
        tensor = fake_mode.from_tensor(tensor, static_shapes=True)
    with faking(fake_mode):
        return tensor.detach()


def elements_of(tensor: torch.Tensor) -> Any:
    """The nested list of a constant's values, or None if it is no constant."""
    constant = tensor.constant if isinstance(tensor, FakeTensor) else tensor
    with unset_fake_temporarily():
        return None if constant is None else constant.tolist()


@contextlib.contextmanager
def really() -> Iterator[None]:
    """Operators run on real tensors, though something is being compiled."""
    with unset_fake_temporarily():
        yield


class NeedsGuardError(RuntimeError):
    """Some Python code branched on a size."""


@contextlib.contextmanager
def faking(fake_mode: Any) -> Iterator[None]:
    """Operators run on fake tensors, and leave no guard or pending symbol behind."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(fake_mode)
        stack.enter_context(enable_python_dispatcher())
        stack.enter_context(torch._C._DisableAutocast())
        stack.enter_context(torch.no_grad())
        if fake_mode.shape_env is not None:
            stack.enter_context(fake_mode.shape_env.suppress_guards())
            stack.enter_context(fake_mode.shape_env.ignore_fresh_unbacked_symbols())
        yield


@contextlib.contextmanager
def _deciding(shape_env: Any, strictly: bool) -> Iterator[None]:
    """While strict, a question about sizes gets only an answer that holds for every call."""
    if shape_env is None:
        yield
        return
    lenient = functools.partial(type(shape_env).evaluate_expr, shape_env)

    def strict(
        expr: sympy.Basic,
        hint: Any = None,
        fx_node: Any = None,
        size_oblivious: bool = False,
        fallback_value: bool | None = None,
        **_: Any,
    ) -> Any:
        answer = expr if expr.is_number else shape_env._maybe_evaluate_static(expr)
        if answer is None and fallback_value is None:
            raise NeedsGuardError(f"it would need a guard on {expr}")
        return fallback_value if answer is None else answer

    previous = vars(shape_env).get("evaluate_expr")
    shape_env.evaluate_expr = strict if strictly else lenient
    try:
        yield
    finally:
        del shape_env.evaluate_expr
        if previous is not None:
            shape_env.evaluate_expr = previous


Observer = Callable[[OpOverload, Sequence[Any], Mapping[str, Any], Any], None]


class _Observing(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __init__(self, shape_env: Any, observer: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shape_env = shape_env
        self._observer = observer

    def __torch_dispatch__(
        self, operator: OpOverload, _: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        # The hints may pick a result's strides, on which no value depends.
        with _deciding(self._shape_env, strictly=False):
            result = operator(*args, **(kwargs or {}))
        self._observer(operator, args, kwargs or {}, result)
        return result


def observe(fake_mode: Any, function: Callable[[], Any], observer: Observer) -> Any:
    """Runs `function` on fake tensors, and shows each operator that it calls to `observer`."""
    shape_env = fake_mode.shape_env
    with faking(fake_mode), _deciding(shape_env, strictly=True), _Observing(shape_env, observer):
        return function()
