"""The one rule for most operators: the language has them by the same name and parameters."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch

from gpucg import _native
from gpucg._torch import private
from gpucg._torch.call import Call, Rule, Spelled

_RENAMED = {
    "__lshift__": "bitwise_left_shift",
    "__rshift__": "bitwise_right_shift",
    "_unsafe_index": "index",
    "_unsafe_index_put": "index_put",
}

_COARSE = {"exp": "coarse_exp", "native_dropout": "coarse_dropout"}

# These say where and how a result is stored, or what its gradient is, and never change a value.
_IRRELEVANT = frozenset(
    ["device", "implicit", "layout", "memory_format", "non_blocking", "pin_memory", "sparse_grad"]
)

_signatures = functools.cache(_native.operators)


def name_in_language(op: Any) -> str | None:
    name = private.name_of(op)
    name = _RENAMED.get(name, name.lstrip("_"))
    return name if name in _signatures() else None


def fits(op: Any, given: Iterable[str]) -> bool:
    """Whether the language's operator takes these arguments, and needs no others."""
    name = name_in_language(op)
    if name is None:
        return False
    parameters, _ = _signatures()[name]
    keys = {_parameter(key) for key in private.defaults_of(op)}
    if is_random(op):
        given, keys = [*given, "seed"], keys | {"seed"}
    return all(_parameter(key) in parameters or key in _IRRELEVANT for key in given) and all(
        key in keys for key, default in parameters.items() if default is None
    )


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def rule_for(call: Call) -> Rule | None:
    defaults = private.defaults_of(call.op)
    given = [key for key, value in call.arguments.items() if not _is_same(value, defaults[key])]
    return spell if fits(call.op, given) else None


def _parameter(key: str) -> str:
    return "input" if key == "self" else key


def _is_same(value: Any, default: Any) -> bool:
    if any(isinstance(v, (torch.Tensor, *private.SYMBOLIC)) for v in private.leaves_of(value)):
        return False
    return bool((list(value) if isinstance(value, tuple) else value) == default)


def spell(call: Call) -> Spelled:
    name = name_in_language(call.op)
    assert name is not None
    if call.writer.is_coarse:
        name = _COARSE.get(name, name)
    parameters, is_elementwise = _signatures()[name]
    texts = _argument_texts(call, parameters, is_elementwise)
    items, is_positional = [], True
    for key, default in parameters.items():
        is_positional = is_positional and default is None
        if key in texts and texts[key] != default:
            items.append(texts[key] if is_positional else f"{key}={texts[key]}")
    expression = f"{name}({', '.join(items)})"
    if not isinstance(call.result, (list, tuple)):
        if call.result is None:
            call.writer.emit(expression)
        return expression
    if len(call.result) == 1:
        return [f"{expression}[0]"]
    names = call.writer.let(expression, len(call.result))
    return [names[0], *map(functools.partial(_conformed, call), names[1:], call.result[1:])]


def _argument_texts(
    call: Call, parameters: dict[str, str | None], is_elementwise: bool
) -> dict[str, str]:
    tensors = [v for v in private.leaves_of(call.arguments) if isinstance(v, torch.Tensor)]
    # The language turns integers into f32, where PyTorch's default type may be another.
    widens = (
        is_elementwise
        and call.result.dtype in (torch.float16, torch.bfloat16, torch.float64)
        and not any(tensor.dtype.is_floating_point for tensor in tensors)
    )
    texts = {}
    for key, value in call.arguments.items():
        parameter = _parameter(key)
        if parameter in parameters and (value is not None or parameters[parameter] is None):
            is_cast = widens and isinstance(value, torch.Tensor)
            texts[parameter] = call.cast(key) if is_cast else call[key]
            if key == "index" and call.writer.is_empty(value):  # It may have any type then.
                texts[parameter] = f"i64({call[key]})"
    if "dtype" in parameters and not tensors:
        texts["dtype"] = call["out_type"]
    if is_random(call.op):
        texts["seed"] = call["seed"]
    if "tf32" in parameters and _may_use_tf32(call):
        texts["tf32"] = "true"
    return texts


def _may_use_tf32(call: Call) -> bool:
    """Dynamo compiles again when this setting changes."""
    is_allowed = torch.backends.cuda.matmul.fp32_precision == "tf32"
    is_on_gpu = call.result.is_cuda or call.writer.context.is_exported
    return bool(is_allowed and is_on_gpu and call.result.dtype == torch.float32)


def _conformed(call: Call, name: str, result: Any) -> str | None:
    """The language saves statistics as CUDA does. On the CPU they are narrower, or left empty."""
    if not call.writer.is_used(result):
        return None
    dtype = call.writer.text(result.dtype)
    if call.writer.is_empty(result):
        return f"zeros({call.writer.text(result.shape)}, dtype={dtype})"
    if result.is_cpu and result.dtype in (torch.float16, torch.bfloat16):
        return f"convert_element_type({name}, {dtype})"
    return name
