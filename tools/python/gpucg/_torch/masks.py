"""Attention's masks, in a form that lets its kernels skip what they hide."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from gpucg._torch import attention, private, whole
from gpucg._torch.nodes import add_before, number_of

aten = torch.ops.aten

# For cuDNN, PyTorch turns a `bool` mask into a bias of 0 and this.
_NEARLY_HIDDEN = -65504.0


def restore_infinities(graph: fx.Graph) -> None:
    """Hides those keys for good, as PyTorch's other kernels do.

    A row that shows no key keeps the finite bias, which gives eager's result.
    """
    for bias in _biases(graph):
        is_for_cudnn = all("cudnn_attention" in private.name_of(u.target) for u in bias.users)
        if bias.target is not aten.where.self or not is_for_cudnn:
            continue
        mask, shown, hidden = bias.args
        if number_of(shown) != 0 or number_of(hidden) != _NEARLY_HIDDEN:
            continue
        value = bias.meta["val"]
        shows_any = add_before(bias, aten.any.dim, mask, -1, True)
        infinity = add_before(
            bias, aten.scalar_tensor.default, -torch.inf, dtype=value.dtype, device=value.device
        )
        bias.update_arg(2, add_before(bias, aten.where.self, shows_any, infinity, hidden))


def recompute_from_positions(joint: fx.Graph, written_out: Iterable[fx.Node]) -> None:
    """Has the backward graph make again, and so know, a mask that follows from sizes alone."""
    from_sizes: set[fx.Node] = set()
    for node in joint.nodes:
        is_pure = private.is_operator(node.target) and not whole.is_random(node.target)
        is_size = isinstance(node.meta.get("val"), private.SYMBOLIC)
        if is_size or (is_pure and from_sizes.issuperset(node.all_input_nodes)):
            from_sizes.add(node)
    pending = [bias for bias in [*_biases(joint), *written_out] if bias in from_sizes]
    while pending:
        node = pending.pop()
        if isinstance(node.meta.get("val"), torch.Tensor) and "recompute" not in node.meta:
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            pending += node.all_input_nodes


def _biases(graph: fx.Graph) -> list[fx.Node]:
    found = []
    for node in graph.nodes:
        if private.is_operator(node.target) and private.name_of(node.target) in attention.RULES:
            arguments = private.arguments_of(node.target, node.args, node.kwargs)
            found.append(arguments.get("attn_bias", arguments.get("attn_mask")))
    return [bias for bias in dict.fromkeys(found) if bias is not None]
