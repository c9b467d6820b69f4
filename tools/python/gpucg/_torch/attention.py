"""PyTorch's fused attention operators, which are all one pair in the language.

They differ in their arguments' names, in the shape of the log-sum-exp that the backward reads, and
in further results for their own kernels, which get no value here.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from gpucg._torch import private, sizes
from gpucg._torch.call import Call, Rule, Spelled
from gpucg._torch.nodes import is_alias
from gpucg._torch.spelling import refuse

_FLASH = "_scaled_dot_product_flash_attention"
FORWARDS = (
    _FLASH,
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
)
BACKWARDS = tuple(f"{name}_backward" for name in FORWARDS)


def drops(arguments: dict[str, Any]) -> bool:
    return bool(arguments["dropout_p"] != 0)


def correct_types(joint: fx.Graph) -> None:
    """The log-sum-exp of `f64` scores is traced as `f32` on the CPU, though it is not."""
    for node in joint.nodes:
        if private.name_of(node.target) not in FORWARDS or not private.is_operator(node.target):
            continue
        out, sums, *rest = node.meta["val"]
        if out.dtype != torch.float64:
            continue
        with private.faking(private.fake_mode_of([out])):
            sums = sums.double()
        node.meta["val"] = (out, sums, *rest)
        aliases = [user for user in node.users if user.args[1] == 1]
        for alias in aliases:
            alias.meta["val"] = sums
            aliases += filter(is_alias, alias.users)


def _keywords(call: Call) -> str:
    arguments = call.arguments
    if arguments.get("return_debug_mask") or "q_descale" in arguments:
        raise refuse("attention that is quantized or returns its mask")
    mask = "attn_bias" if "attn_bias" in arguments else "attn_mask"
    keywords = {"attn_mask": call[mask]} if arguments.get(mask) is not None else {}
    if arguments["scale"] is not None:
        keywords["scale"] = call["scale"]
    if arguments["is_causal"]:
        keywords["is_causal"] = "true"
        surplus = sizes.sizes_of(arguments["key"])[-2] - sizes.sizes_of(arguments["query"])[-2]
        if surplus != 0 and private.name_of(call.op) in (_FLASH, f"{_FLASH}_backward"):
            keywords["diagonal"] = call.writer.text(surplus)
    if drops(arguments):
        keywords |= {"dropout_p": call["dropout_p"], "seed": call["seed"]}
    return "".join(f", {key}={text}" for key, text in keywords.items())


def _operands(call: Call) -> str:
    call.writer.text(call.arguments["query"].dtype)
    return f"{call['query']}, {call['key']}, {call['value']}"


def _forward(call: Call) -> Spelled:
    out, sums = call.writer.let(f"attention({_operands(call)}{_keywords(call)})", 2)
    saved = call.result[1]
    if saved is None or sizes.is_empty(saved):
        return [out]
    if saved.dim() == 4:
        return [out, f"unsqueeze({sums}, 3)"]
    padding = sizes.sizes_of(saved)[2] - sizes.sizes_of(call.result[0])[2]
    if padding != 0:
        return [out, f"pad({sums}, [0, {call.writer.text(padding)}])"]
    return [out, sums]


def _backward(call: Call) -> Spelled:
    if drops(call.arguments) and call.writer.given_seed is None:
        raise refuse("the gradient of a dropout that ran in eager")
    sums, rows = call["logsumexp"], sizes.sizes_of(call.arguments["query"])[2]
    if call.arguments["logsumexp"].dim() == 4:
        sums = f"select({sums}, 3, 0)"
    elif sizes.sizes_of(call.arguments["logsumexp"])[2] != rows:
        sums = f"narrow({sums}, 2, 0, {call.writer.text(rows)})"
    gradient = call["grad_out_" if "grad_out_" in call.arguments else "grad_out"]
    arguments = f"{gradient}, {_operands(call)}, {call['out']}, {sums}{_keywords(call)}"
    return [*call.writer.let(f"attention_backward({arguments})", 4)]


RULES: dict[str, Rule] = dict.fromkeys(FORWARDS, _forward) | dict.fromkeys(BACKWARDS, _backward)
