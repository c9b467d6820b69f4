"""Questions about symbolic sizes and strides, answered without a guard."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sympy
import torch

from gpucg._torch import private
from gpucg._torch.spelling import expression_text

_BOUNDS = (sympy.Eq, sympy.Le, sympy.Lt, sympy.Ge, sympy.Gt)


def sizes_of(tensor: torch.Tensor) -> list[sympy.Expr]:
    return [private.expression_of(size) for size in tensor.shape]


def is_strided(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def is_empty(tensor: torch.Tensor) -> bool:
    return 0 in sizes_of(tensor)


def strides_of(tensor: torch.Tensor) -> list[sympy.Expr] | None:
    """None if they are row-major wherever they matter."""
    if is_empty(tensor):
        return None
    sizes = sizes_of(tensor)
    strides, row_major, step = [], [], sympy.Integer(1)
    for size, stride in zip(reversed(sizes), reversed(tensor.stride()), strict=True):
        strides.append(step if size == 1 else _unless_empty(private.expression_of(stride), sizes))
        row_major.append(step)
        step *= _unless_empty(size, sizes)
    same = all(a == b or sympy.expand(a - b) == 0 for a, b in zip(strides, row_major, strict=True))
    return None if same else strides[::-1]


def _unless_empty(stride: sympy.Expr, sizes: list[sympy.Expr]) -> sympy.Expr:
    """PyTorch writes `max(1, size)` in strides, which matters only when there are no elements.

    Any other maximum stays, as its operand may be 0 or less while the tensor has elements.
    """
    if stride.is_Add or stride.is_Mul or stride.is_Pow:
        return stride.func(*(_unless_empty(part, sizes) for part in stride.args))
    if type(stride).__name__ != "Max":
        return stride
    return next((size for size in sizes if stride.func(1, size) == stride), stride)


def symbols_in(expressions: Iterable[sympy.Basic]) -> set[sympy.Symbol]:
    return {symbol for expression in expressions for symbol in expression.free_symbols}


def symbols_of(value: Any) -> set[sympy.Symbol]:
    """Those of a number, or of a tensor's sizes and strides."""
    if isinstance(value, private.SYMBOLIC):
        return symbols_in([private.expression_of(value)])
    if isinstance(value, torch.Tensor) and is_strided(value):
        return symbols_in([*sizes_of(value), *(strides_of(value) or [])])
    return set()


def lone_sizes(value: Any) -> dict[sympy.Symbol, int]:
    """The symbols that stand alone in a tensor's sizes, each with its dimension."""
    sizes = sizes_of(value) if isinstance(value, torch.Tensor) and is_strided(value) else []
    return {size: dim for dim, size in enumerate(sizes) if size.is_Symbol}


def by_name(symbols: Iterable[sympy.Symbol]) -> list[sympy.Symbol]:
    return sorted(symbols, key=str)


def knowledge_lines(shape_env: Any, symbols: set[sympy.Symbol]) -> list[str]:
    """`assume` and `hint` lines for what PyTorch knows of a graph's symbols."""
    if not symbols:
        return []
    facts = [
        f"assume {expression_text(fact)}"
        for conjunction in private.guarded_facts(shape_env)
        for fact in sympy.And.make_args(conjunction)
        if isinstance(fact, _BOUNDS) and fact.free_symbols and fact.free_symbols <= symbols
        if all(map(_is_index, fact.args))
    ]
    hints = ((symbol, private.hint_of(shape_env, symbol)) for symbol in by_name(symbols))
    known = [
        f"{expression_text(s)} = {hint}" for s, hint in hints if s.is_integer and hint and hint > 0
    ]
    return list(dict.fromkeys(facts)) + ([f"hint {', '.join(known)}"] if known else [])


def _is_index(expression: sympy.Basic) -> bool:
    """Whether the prover could use it. A huge constant is only PyTorch's way to say no bound."""
    kind, operands = type(expression).__name__, expression.args
    if expression.is_Atom:
        return bool(expression.is_integer and (expression.is_Symbol or abs(expression) < 2**32))
    if kind in ("FloorDiv", "CleanDiv", "Mod", "PythonMod", "Pow"):
        return bool(operands[1].is_Integer and operands[1] > 0) and _is_index(operands[0])
    return kind in ("Add", "Mul", "Max", "Min") and all(map(_is_index, operands))
