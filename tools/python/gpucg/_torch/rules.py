"""The operators that the language spells in another way than ATen.

A row is a template over the names of the operator's schema, or a function. A key is an operator's
name, or its name and overload.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import sympy
import torch

from gpucg._torch import attention, private, sizes, whole
from gpucg._torch.call import Call, Rule, Spelled
from gpucg._torch.spelling import refuse

ZEROS = "zeros({out_sizes}, dtype={out_type})"
ALLOCATIONS = [
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
]


def _slice(call: Call) -> str:
    end = call.arguments["end"]
    is_open = isinstance(end, int) and end >= 2**62
    bounds = f"{call['start']}, {'none' if is_open else call['end']}"
    return f"slice({call['self']}, {call['dim']}, {bounds}, {call['step']})"


def _split(call: Call) -> Spelled:
    """PyTorch has settled how many pieces there are, and their sizes."""
    pieces: list[str | None] = []
    start = sympy.Integer(0)
    for piece in call.result:
        length = sizes.sizes_of(piece)[call.arguments["dim"]]
        extent = f"{call.writer.text(start)}, {call.writer.text(length)}"
        pieces.append(f"narrow({call['self']}, {call['dim']}, {extent})")
        start += length
    return pieces


def _unbind(call: Call) -> Spelled:
    return [f"select({call['self']}, {call['dim']}, {i})" for i in range(len(call.result))]


def _window(call: Call, source: torch.Tensor) -> str:
    """The last arguments of `as_strided`, which count from the first element of `source`."""
    offset = call.arguments["storage_offset"]
    if offset is None:
        offset = call.arguments["self"].storage_offset()
    else:
        call.writer.trust_offset(source)
    relative = private.expression_of(offset) - private.expression_of(source.storage_offset())
    texts = map(call.writer.text, (relative, sizes.strides_of(source)))
    return f"{call['size']}, {call['stride']}, {', '.join(texts)}"


def _as_strided(call: Call) -> str:
    base = call.writer.base_of(call.arguments["self"])
    if base.dtype != call.result.dtype:
        raise refuse("as_strided of a view with another type")
    return f"as_strided({call.writer.text(base)}, {_window(call, base)})"


def _as_strided_scatter(call: Call) -> str:
    window = _window(call, call.arguments["self"])
    return f"as_strided_scatter({call['self']}, {call['src']}, {window})"


def _resize(call: Call) -> str:
    """Elements past the old end are undefined."""
    source = call.arguments["self"]
    if sizes.strides_of(source) or sizes.strides_of(call.result):
        raise refuse("resizing a tensor that is not contiguous")
    growth = sympy.prod(sizes.sizes_of(call.result)) - sympy.prod(sizes.sizes_of(source))
    line = f"constant_pad_nd(flatten({call['self']}), [0, {call.writer.text(growth)}])"
    return f"reshape({line}, {call['out_sizes']})"


def _embedding_bag(call: Call) -> Spelled:
    """The language has CUDA's shapes for what the backward reads, and the CPU's differ."""
    results = whole.spell(call)
    assert isinstance(results, list)
    bag_sizes, maxima = call.result[2:]
    if results[2] and bag_sizes.is_cpu:
        results[2] = f"narrow({results[2]}, 0, 0, {call.writer.text(bag_sizes.shape[0])})"
    if maxima.dim() == 1:
        results[3] = (
            f"zeros({call.writer.text(maxima.shape)}, dtype={call.writer.text(maxima.dtype)})"
        )
    return results


def _batch_norm(call: Call) -> Spelled:
    if call.arguments["training"] and call.arguments["running_mean"] is not None:
        raise refuse("an update of running statistics that the schema does not declare")
    return whole.spell(call)


def _fused_rms_norm(call: Call) -> Spelled:
    """Its schema has no symbolic sizes, so PyTorch passes their addresses, which are negative."""
    given = call.arguments["normalized_shape"]
    own = call.arguments["input"].shape[-len(given) :]
    call.arguments["normalized_shape"] = [
        size if isinstance(number, int) and number < 0 else number
        for number, size in zip(given, own, strict=True)
    ]
    return whole.spell(call)


def _broadcast_in_dim(call: Call) -> str:
    source = dict(
        zip(call.arguments["broadcast_dimensions"], call.arguments["a"].shape, strict=True)
    )
    shape = call.writer.text([source.get(dim, 1) for dim in range(call.result.dim())])
    return f"expand(reshape({call['a']}, {shape}), {call['out_sizes']})"


def _rearranged(call: Call, kept: int, split: list[Any], order: list[int]) -> str:
    """Splits all but the first `kept` dimensions, permutes the pieces, and joins them again."""
    shape = call.writer.text([*call.arguments["self"].shape[:kept], *split])
    dims = [*range(kept), *(kept + dim for dim in order)]
    return f"reshape(permute(reshape({call['self']}, {shape}), {dims}), {call['out_sizes']})"


def _pixel_shuffle(call: Call) -> str:
    source, factor = call.arguments["self"], call.arguments["upscale_factor"]
    split = [call.result.shape[-3], factor, factor, *source.shape[-2:]]
    return _rearranged(call, source.dim() - 3, split, [0, 3, 1, 4, 2])


def _pixel_unshuffle(call: Call) -> str:
    (height, width), factor = call.result.shape[-2:], call.arguments["downscale_factor"]
    return _rearranged(call, call.result.dim() - 2, [height, factor, width, factor], [1, 3, 0, 2])


def _channel_shuffle(call: Call) -> str:
    (_, channels, *rest), groups = call.result.shape, call.arguments["groups"]
    order = [1, 0, *range(2, 2 + len(rest))]
    return _rearranged(call, 1, [groups, channels // groups, *rest], order)


def _isin(call: Call) -> str:
    if not sizes.symbols_of(call.result) | sizes.symbols_of(call.arguments["test_elements"]):
        raise refuse("isin with fixed sizes")  # The decomposition can then choose to sort.
    elements, tests = call["elements"], call["test_elements"]
    found = f"any(eq(unsqueeze({elements}, -1), flatten({tests})), -1)"
    return f"logical_not({found})" if call.arguments["invert"] else found


def _isin_one(call: Call) -> str:
    found = f"any(eq({call['test_elements']}, {call['element']}))"
    return f"logical_not({found})" if call.arguments["invert"] else found


def _assert_scalar(call: Call) -> None:
    call.writer.emit(f"assert_scalar({call['self']}, {call['assert_msg']})")


def _constrain_range(call: Call) -> None:
    for key, relation in (("min", ">="), ("max", "<=")):
        if call.arguments[key] is not None:
            condition = f"{call['size']} {relation} {call[key]}"
            call.writer.emit(f'assert_scalar({condition}, "a size is out of its range")')


_ROWS: dict[str, str | Rule] = {
    # Views. They take PyTorch's sizes for the result, so that both sides agree on its shape.
    "alias clone detach lift_fresh lift_fresh_copy": "{self}",
    "view _unsafe_view _reshape_alias reshape squeeze": "reshape({self}, {out_sizes})",
    "view.dtype": "view({self}, dtype={out_type})",
    "expand": "expand({self}, {out_sizes})",
    "slice": _slice,
    "split split_with_sizes unsafe_split unsafe_split_with_sizes": _split,
    "unbind": _unbind,
    "as_strided": _as_strided,
    "as_strided_scatter": _as_strided_scatter,
    "resize": _resize,
    # Copies and new tensors.
    "_to_copy": lambda call: call.cast("self"),
    "copy": lambda call: call.fitted("src"),
    "fill.Tensor": lambda call: call.fitted("value"),
    "fill.Scalar": "full({out_sizes}, {value}, dtype={out_type})",
    "full full_like new_full": "full({out_sizes}, {fill_value}, dtype={out_type})",
    "scalar_tensor": "full([], {s}, dtype={out_type})",
    "ones ones_like new_ones": "ones({out_sizes}, dtype={out_type})",
    "zero zeros zeros_like new_zeros _efficientzerotensor": ZEROS,
    " ".join(ALLOCATIONS): ZEROS,
    "rand rand_like": "rand({out_sizes}, dtype={out_type}, seed={seed})",
    "randn randn_like": "randn({out_sizes}, dtype={out_type}, seed={seed})",
    "randint.default randint_like.default": (
        "randint(0, {high}, {out_sizes}, dtype={out_type}, seed={seed})"
    ),
    "randint.low randint_like.low_dtype": (
        "randint({low}, {high}, {out_sizes}, dtype={out_type}, seed={seed})"
    ),
    # Other names, parameters or results.
    "embedding": "embedding({indices}, {weight})",
    "_embedding_bag _embedding_bag_forward_only": _embedding_bag,
    "native_batch_norm": _batch_norm,
    "_fused_rms_norm _fused_rms_norm_backward": _fused_rms_norm,
    "take": "index(flatten({self}), [{index}])",
    "_local_scalar_dense": "item({self})",
    # Their decompositions would guard on sizes.
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
    "channel_shuffle native_channel_shuffle": _channel_shuffle,
    "isin.Tensor_Tensor": _isin,
    "isin.Scalar_Tensor": _isin_one,
    # Assertions.
    "_assert_scalar": _assert_scalar,
    "sym_constrain_range sym_constrain_range_for_size": _constrain_range,
    "_assert_tensor_metadata": lambda _: None,
    # What decompositions are made of.
    "prims.convert_element_type": lambda call: call.cast("a"),
    "prims.broadcast_in_dim": _broadcast_in_dim,
    "prims.view_of prims.device_put": "{a}",
    "prims.clone": "{self}",
    "prims.reshape prims.collapse prims.collapse_view prims.split_dim prims.squeeze": (
        "reshape({a}, {out_sizes})"
    ),
    "prims.transpose": "permute({a}, {permutation})",
    "prims.rev": "flip({a}, {dims})",
    "prims.cat": "cat({tensors}, {dim})",
    "prims.where": "where({pred}, {a}, {b})",
    "prims.iota": "to(arange({length}) * ({step}) + ({start}), {out_type})",
    "prims.fill": "full({out_sizes}, {value}, dtype={out_type})",
    "prims.empty prims.empty_strided prims.empty_permuted": ZEROS,
    "prims.sum": "sum({inp}, {dims}, dtype={out_type})",
    "prims.prod": "prod({inp}, {dims}, dtype={out_type})",
    "prims.amax": "amax({inp}, {dims})",
    "prims.amin": "amin({inp}, {dims})",
    "prims.var": "var({inp}, {dims}, correction={correction})",
    "prims.div": lambda call: "div({self}, {other}{mode})".format(
        self=call["self"],
        other=call["other"],
        mode="" if call.result.is_floating_point() else ', rounding_mode="trunc"',
    ),
}

# What the `_foreach` operators, of which optimizers are made, do to each tensor, where
# that is not the elementwise operator of the same name.
_EACH: dict[str, Callable[..., torch.Tensor]] = {
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=_number(value)),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=_number(value)),
    "copy": torch.ops.aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": torch.linalg.vector_norm,
    "zero": torch.zeros_like,
}

ROWS: dict[str, str | Rule] = {key: row for keys, row in _ROWS.items() for key in keys.split()}
ROWS |= attention.RULES


def rule_for(op: Any) -> Rule | None:
    if "generator" in private.overload_of(op):
        return None
    name = private.name_of(op)
    row = ROWS.get(f"{name}.{private.overload_of(op)}", ROWS.get(name))
    return row.format_map if isinstance(row, str) else row


def _number(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        raise refuse("a tensor of factors")
    return value


def _each(name: str) -> Callable[..., torch.Tensor] | None:
    packet = getattr(torch.ops.aten, name, None)
    forms = [getattr(packet, form) for form in packet.overloads()] if packet else []
    is_elementwise = any(torch.Tag.pointwise in form.tags for form in forms)
    return _EACH.get(name, getattr(torch, name, None) if is_elementwise else None)


def _for_each(each: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    count = len(next(arg for arg in args if isinstance(arg, list)))
    rows = zip(*(arg if isinstance(arg, list) else [arg] * count for arg in args), strict=True)
    return [each(*row, **kwargs) for row in rows]


def decomposition_for(op: Any) -> Callable[..., Any] | None:
    name = private.name_of(op)
    if name.startswith("prims.") and set(private.defaults_of(op)) <= {"self", "other"}:
        # The elementwise primitives are ATen's operators, less broadcasting and promotion.
        function: Callable[..., Any] | None = getattr(torch, name.removeprefix("prims."), None)
        return function
    if name.startswith("_foreach_") and (each := _each(name.removeprefix("_foreach_"))):
        return functools.partial(_for_each, each)
    return private.decomposition_of(op)
