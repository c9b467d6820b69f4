"""Expressions of sizes as FX nodes, for the host's own use."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy
from torch import fx

from gpucg._torch.spelling import constant_of, refuse


def choose(condition: bool, a: Any, b: Any) -> Any:
    return a if condition else b


# By the names of sympy's classes and PyTorch's.
_ROWS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow PowByNatural FloatPow": operator.pow,
    "FloorDiv CleanDiv": operator.floordiv,
    "Mod PythonMod": operator.mod,
    "FloatTrueDiv IntTrueDiv": operator.truediv,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "And BitwiseFn_bitwise_and": operator.and_,
    "Or BitwiseFn_bitwise_or": operator.or_,
    "BitwiseFn_bitwise_xor": operator.xor,
    "Not": operator.not_,
    "Identity": operator.pos,
    "Abs": abs,
    "Max": max,
    "Min": min,
    "Where": choose,
    "ToFloat": float,
    "TruncToInt": math.trunc,
    "FloorToInt floor": math.floor,
    "CeilToInt ceiling": math.ceil,
    "RoundToInt RoundDecimal": round,
}
_FUNCTIONS = {kind: function for kinds, function in _ROWS.items() for kind in kinds.split()}


def append(graph: fx.Graph, expression: sympy.Basic, known: dict[sympy.Basic, Any]) -> Any:
    """Gives the node that computes `expression`, or a number. `known` gains the new nodes."""
    if expression not in known:
        known[expression] = _compute(graph, expression, known)
    return known[expression]


def _compute(graph: fx.Graph, expression: sympy.Basic, known: dict[sympy.Basic, Any]) -> Any:
    def call(function: Callable[..., Any], *operands: Any) -> fx.Node:
        return graph.call_function(function, operands)

    kind, value_of = type(expression).__name__, functools.partial(append, graph, known=known)
    if expression.is_Symbol:
        # Dynamo passes each symbol as an input, but other tracers need not.
        raise refuse(f"the size {expression}, which no input has by itself,")
    if expression.is_Atom:
        return constant_of(expression)
    if kind == "Piecewise":
        result = value_of(expression.args[-1].expr)
        for value, condition in reversed(expression.args[:-1]):
            result = call(choose, value_of(condition), value_of(value), result)
        return result
    operands = list(map(value_of, expression.args))
    if kind == "TruncToFloat":
        return call(float, call(math.trunc, *operands))
    function = _FUNCTIONS.get(kind) or getattr(math, kind.removeprefix("OpaqueUnaryFn_"), None)
    if function is None:
        raise refuse(f"the expression {expression}")
    if len(operands) == 1 or function is choose:
        return call(function, *operands)
    return functools.reduce(functools.partial(call, function), operands)
