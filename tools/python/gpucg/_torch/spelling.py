"""Names, types and numbers as the `.ir` language writes them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import sympy
import torch

from gpucg import Unsupported

_TYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}

_RESERVED = "and assume false float graph hint inf int nan none not or strides true update"
_SYMBOL = re.compile(r"(s|u|zf|zuf)\d+")

# By the names of sympy's classes and PyTorch's.
_INFIX = {
    "Add": "+",
    "Mul": "*",
    "Pow": "**",
    "PowByNatural": "**",
    "FloatPow": "**",
    "FloorDiv": "//",
    "CleanDiv": "//",
    "Mod": "%",
    "PythonMod": "%",
    "FloatTrueDiv": "/",
    "IntTrueDiv": "/",
    "Equality": "==",
    "Unequality": "!=",
    "StrictLessThan": "<",
    "LessThan": "<=",
    "StrictGreaterThan": ">",
    "GreaterThan": ">=",
    "And": "and",
    "Or": "or",
    "BitwiseFn_bitwise_and": "&",
    "BitwiseFn_bitwise_or": "|",
    "BitwiseFn_bitwise_xor": "^",
}
_FUNCTIONS = {
    "Abs": "abs({})",
    "Not": "logical_not({})",
    "Identity": "({})",
    "Where": "where({}, {}, {})",
    "ToFloat": "float({})",
    "TruncToInt": "trunc({})",
    "TruncToFloat": "float(trunc({}))",
    "FloorToInt": "floor({})",
    "floor": "floor({})",
    "CeilToInt": "ceil({})",
    "ceiling": "ceil({})",
    "RoundToInt": "round({})",
    "RoundDecimal": "round({}, decimals={})",
}


def refuse(what: str) -> Unsupported:
    return Unsupported(f"{what} is unsupported")


class Names:
    """Gives out names that differ from one another, the language's words and PyTorch's symbols."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys([*_RESERVED.split(), *_TYPES.values()], 0)

    def fresh(self, wish: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")
        name = stem = stem if stem[:1].isalpha() else f"v{stem}"
        while name in self._counts or _SYMBOL.fullmatch(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return name


def type_text(dtype: torch.dtype) -> str:
    if dtype not in _TYPES:
        raise refuse(f"the type {dtype}")
    return _TYPES[dtype]


def list_text(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def literal_text(value: Any) -> str:
    """Of a Python number, or of nested lists of them."""
    if isinstance(value, list):
        return list_text(map(literal_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and value == -(2**63):
        return f"({value + 1} - 1)"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return repr(value)
    raise refuse(f"the value {value!r}")


def constant_of(atom: sympy.Basic) -> float:
    return bool(atom) if atom.is_Boolean else int(atom) if atom.is_Integer else float(atom)


def expression_text(expression: sympy.Basic) -> str:
    kind, operands = type(expression).__name__, expression.args
    if expression.is_Symbol:
        # PyTorch's ninth size that depends on data has the name of a type.
        return "u08" if expression.name == "u8" else str(expression.name)
    if expression.is_Atom:
        return literal_text(constant_of(expression))
    if kind in _INFIX:
        text = f" {_INFIX[kind]} ".join(_operand_text(operand, kind) for operand in operands)
        return text.replace(" + -", " - ") if kind == "Add" else text
    if kind == "Piecewise":
        text = expression_text(operands[-1].expr)
        for value, condition in reversed(operands[:-1]):
            text = f"where({expression_text(condition)}, {expression_text(value)}, {text})"
        return text
    texts = [expression_text(operand) for operand in operands]
    if kind in ("Max", "Min"):
        return "".join(f"{kind.lower()}({t}, " for t in texts[1:]) + texts[0] + ")" * len(texts[1:])
    if kind in _FUNCTIONS:
        return _FUNCTIONS[kind].format(*texts)
    if kind.startswith("OpaqueUnaryFn_"):
        return f"{kind.removeprefix('OpaqueUnaryFn_')}({texts[0]})"
    raise refuse(f"the expression {expression}")


def _operand_text(operand: sympy.Basic, parent: str) -> str:
    text, kind = expression_text(operand), type(operand).__name__
    is_bare = kind not in _INFIX and not (text.startswith("-") and "Pow" in parent)
    return text if is_bare or (kind, parent) == ("Mul", "Add") else f"({text})"
