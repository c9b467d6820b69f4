"""Writes calls of ATen operators on fake tensors as statements.

An operator takes the first way that works: its row in `rules`, the language's operator of the same
name and parameters, or its decomposition, whose own calls come back here.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import fx

from gpucg import Error, Options, Unsupported
from gpucg._torch import attention, private, rules, sizes, whole
from gpucg._torch.call import Call, Spelled
from gpucg._torch.spelling import (
    Names,
    expression_text,
    list_text,
    literal_text,
    refuse,
    type_text,
)

LARGEST_LITERAL = 256


@dataclass
class Line:
    text: str
    form: Hashable = None  # What to avoid if the compiler finds this line unsupported.


@dataclass
class Statements:
    """What one node becomes, and what that needs."""

    lines: list[Line] = field(default_factory=list)
    subgraphs: list[Line] = field(default_factory=list)
    reads: dict[fx.Node, None] = field(default_factory=dict)
    symbols: set[sympy.Symbol] = field(default_factory=set)
    fetched: set[sympy.Symbol] = field(default_factory=set)  # The symbols that it binds.
    offsets: dict[fx.Node, None] = field(default_factory=dict)  # Whose storage offset it trusts.
    defined: set[str] = field(default_factory=set)
    draws: bool = False


@dataclass
class Context:
    """What a graph shares with its subgraphs."""

    options: Options
    fake_mode: Any
    refused: Mapping[Hashable, str]  # Forms that the compiler found unsupported, and why.
    names: Names = field(default_factory=Names)
    is_exported: bool = False  # It then runs on a GPU wherever it was traced, and has no eager.


@dataclass
class _Known:
    tensor: torch.Tensor  # Held, so that its `id` stays its own.
    name: str
    node: fx.Node | None  # None for a step of a decomposition.
    base: torch.Tensor | None = None
    has_views: bool = False


class Writer:
    def __init__(self, context: Context, bound: set[sympy.Symbol], seeds: str | None) -> None:
        self.context = context
        self.bound = bound
        self.seed_count = 0
        self.statements = Statements()
        self.rounds = True  # Whether a cast here is one that the user wrote.
        self.is_coarse = False  # Whether it is a step of attention that has a cheaper form.
        self.given_seed: torch.Tensor | None = None
        self._seeds = seeds
        self._known: dict[int, _Known] = {}
        self._unnamed: dict[int, torch.Tensor] = {}
        self._active: list[Any] = []
        self._steps: set[str] = set()
        self._stem = ""
        self._form: Hashable = None
        self._draws = 0

    def begin(self, node: fx.Node) -> Statements:
        self.statements = Statements()
        self.rounds = private.cast_was_written(node)
        self.is_coarse = node.meta.get("is_coarse", False)
        self.given_seed, self._draws = None, 0
        self._stem, self._form, self._steps = node.name, None, set()
        return self.statements

    def knows(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._known

    def has_seen(self, tensor: torch.Tensor) -> bool:
        return self.knows(tensor) or id(tensor) in self._unnamed

    def declare(self, tensor: torch.Tensor, name: str, node: fx.Node) -> None:
        self._known[id(tensor)] = _Known(tensor, name, node)

    def ignore(self, tensor: torch.Tensor) -> None:
        """Says that nothing uses one of an operator's results."""
        self._unnamed[id(tensor)] = tensor

    def is_used(self, result: Any) -> bool:
        return isinstance(result, torch.Tensor) and id(result) not in self._unnamed

    def is_empty(self, result: Any) -> bool:
        """Whether it is a tensor of which nothing is left to compute, not even a size."""
        is_empty = isinstance(result, torch.Tensor) and sizes.is_empty(result)
        return is_empty and sizes.symbols_of(result) <= self.bound

    def base_of(self, tensor: torch.Tensor) -> torch.Tensor:
        known = self._known.get(id(tensor))
        return tensor if known is None or known.base is None else known.base

    def trust_offset(self, tensor: torch.Tensor) -> None:
        known = self._known.get(id(self.base_of(tensor)))
        if known and known.node and known.node.op == "placeholder":
            self.statements.offsets[known.node] = None

    def text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._tensor_text(value)
        if isinstance(value, (list, tuple)):
            return list_text(map(self.text, value))
        if isinstance(value, (*private.SYMBOLIC, sympy.Basic)):
            expression = private.expression_of(value)
            self.statements.symbols |= expression.free_symbols
            return expression_text(expression)
        if isinstance(value, torch.dtype):
            return type_text(value)
        if isinstance(value, str):
            return '"' + re.sub(r"[^ !#-\[\]-~]", " ", value) + '"'
        return "none" if value is None else literal_text(value)

    def literal(self, constant: torch.Tensor) -> str:
        elements = private.elements_of(constant)
        if elements is None or constant.numel() > LARGEST_LITERAL:
            raise refuse("a large constant here")
        dtype = type_text(constant.dtype)
        if constant.numel() > 1:
            return f"tensor({literal_text(elements)}, dtype={dtype})"
        value = next(iter(private.leaves_of(elements)), 0)
        return f"full({self.text(constant.shape)}, {literal_text(value)}, dtype={dtype})"

    def seed(self) -> str:
        """A seed that no other operator has."""
        if self.given_seed is not None:
            self._draws += 1
            return self.text(self.given_seed) + (f" + {self._draws - 1}" * (self._draws > 1))
        if self._seeds is None or self.context.options.fallback_random:
            raise refuse("a random operator here")
        self.statements.draws = True
        self.seed_count += 1
        return f"{self._seeds}[{self.seed_count - 1}]"

    def emit(self, text: str) -> None:
        self.statements.lines.append(Line(text, self._form))

    def let(self, expression: str, count: int = 1) -> list[str]:
        names = [self._step_name() for _ in range(count)]
        self.emit(f"{', '.join(names)} = {expression}")
        return names

    def bind(self, result: Any, expression: str) -> None:
        """Gives `result` the value of `expression`, and any new symbols in its sizes theirs."""
        if not isinstance(result, torch.Tensor):
            self._bind_number(result, expression)
            return
        if not self.knows(result):
            self._known[id(result)] = _Known(result, self._step_name(), None)
        name = self._known[id(result)].name
        self.statements.defined.add(name)
        if not self._rename(expression, name):
            self.emit(f"{name} = {expression}")
        for symbol, dim in sizes.lone_sizes(result).items():
            if symbol not in self.bound:
                self._fetch(symbol, f"size({name}, {dim})")

    def attempt(self, form: Hashable) -> None:
        """Names the form that the next lines depend on."""
        if form in self.context.refused:
            raise Unsupported(self.context.refused[form])
        self._form = form

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        if private.name_of(op) not in attention.RULES:  # These pass their own state, unread.
            for value in private.leaves_of((args, kwargs, result)):
                check_tensor(value)
        call = Call(self, op, private.arguments_of(op, args, kwargs), result)
        rule = rules.rule_for(op) or whole.rule_for(call)
        if self.is_empty(result):
            rule = rules.ZEROS.format_map
        failure = None
        if rule is not None:
            try:
                self.attempt(call.form())
                self._bind_all(result, rule(call))
            except Unsupported as error:
                failure = error
        if rule is None or failure is not None:
            self._decompose(op, args, kwargs, result, failure)
        if private.is_view(op):
            self._note_views(args[0], result)

    def _step_name(self) -> str:
        name = self.context.names.fresh(f"{self._stem}_{len(self.statements.lines) + 1}")
        self._steps.add(name)
        return name

    def _tensor_text(self, tensor: torch.Tensor) -> str:
        known = self._known.get(id(tensor))
        if known is None:
            return self.literal(tensor)
        if known.node is not None:
            self.statements.reads[known.node] = None
        return known.name

    def _bind_number(self, number: Any, expression: str) -> None:
        value = private.expression_of(number)
        fresh = value.free_symbols - self.bound
        if fresh and isinstance(number, torch.SymBool):
            self._fetch(fresh.pop(), f"where({expression}, 1, 0)")
        elif fresh and value.is_Symbol:
            self._fetch(value, expression)
        elif isinstance(number, torch.SymInt):
            # PyTorch has replaced the symbol by what the program asserts that it equals.
            self.emit(f'assert_scalar({expression} == {self.text(number)}, "torch._check failed")')

    def _fetch(self, symbol: sympy.Symbol, expression: str) -> None:
        self.emit(f"{expression_text(symbol)} = {expression}")
        self.bound.add(symbol)
        self.statements.fetched.add(symbol)

    def _rename(self, step: str, name: str) -> bool:
        """Gives a step the name of the node's result, which saves a statement."""
        if step not in self._steps or self._active:
            return False
        self._steps.remove(step)
        pattern = re.compile(rf"\b{step}\b(?![(=])")
        for line in self.statements.lines:
            line.text = pattern.sub(name, line.text)
        return True

    def _bind_all(self, result: Any, expressions: Spelled) -> None:
        if not isinstance(result, (list, tuple)):
            assert not isinstance(expressions, list)
            if result is not None and expressions is not None:
                self.bind(result, expressions)
            return
        assert isinstance(expressions, list)
        # A name that two results mention must stay as it is.
        mentions = re.findall(r"\w+", " ".join(filter(None, expressions)))
        self._steps -= {name for name in self._steps if mentions.count(name) > 1}
        for value, expression in zip(result, expressions, strict=False):
            if expression is not None and self.is_used(value):
                self.bind(value, expression)

    def _note_views(self, source: torch.Tensor, views: Any) -> None:
        base = self.base_of(source)
        for view in filter(self.knows, private.leaves_of(views)):
            self._known[id(view)].base = base
        if self.knows(base):
            self._known[id(base)].has_views = True

    def _decompose(
        self,
        op: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        result: Any,
        failure: Unsupported | None,
    ) -> None:
        function = rules.decomposition_for(op)
        if function is None or op in self._active:
            raise failure or refuse(f"the operator {op}")
        rounds, self.rounds = self.rounds, False
        self._active.append(op)
        try:
            steps = functools.partial(function, *args, **kwargs)
            parts = private.observe(self.context.fake_mode, steps, self._observe)
        except Error as error:
            raise failure or error from None
        except (RuntimeError, AssertionError, ValueError, IndexError) as error:
            # PyTorch's decompositions reject the forms that they do not cover in all these ways.
            raise failure or refuse(f"its decomposition ({_first_line(error)})") from error
        finally:
            self._active.pop()
            self.rounds = rounds
        if parts is NotImplemented:
            raise failure or refuse(f"this form of {op}")
        if isinstance(result, (list, tuple)):
            pairs = zip(parts, result, strict=True)
            self._bind_all(result, [self._as_result(*pair) for pair in pairs])
        elif result is not None:
            self._bind_all(result, self._as_result(parts, result))

    def _as_result(self, part: Any, result: Any) -> str | None:
        """A decomposition's result, with the type and rank of the operator's own."""
        if isinstance(result, private.SYMBOLIC):
            return self.text(part)
        if not self.is_used(result):
            return None
        if self.is_empty(result):
            return f"zeros({self.text(result.shape)}, dtype={self.text(result.dtype)})"
        if not isinstance(part, torch.Tensor) or part.dim() != result.dim():
            raise refuse("a decomposition with other results than its operator")
        if part.dtype != result.dtype:
            return f"convert_element_type({self.text(part)}, {self.text(result.dtype)})"
        return self.text(part)

    def _observe(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], got: Any) -> None:
        if private.is_mutating(op):
            self._overwrite(op, args, kwargs)
        elif private.name_of(op) in ("_local_scalar_dense", "item") or any(
            isinstance(value, torch.Tensor) and not self.knows(value)
            for value in private.leaves_of(got)
        ):
            self.call(op, args, kwargs, got)

    def _overwrite(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """An in-place step of a decomposition gives its own temporary a new name."""
        known = self._known.get(id(args[0]))
        packet = getattr(torch.ops.aten, private.name_of(op).removesuffix("_"), None)
        functional = getattr(packet, private.overload_of(op), op)
        is_own = known and known.node is None and known.base is None and not known.has_views
        if known is None or not is_own or private.is_mutating(functional):
            raise refuse(f"the in-place operator {op}")
        step = functools.partial(functional, *args, **kwargs)
        result = private.observe(self.context.fake_mode, step, self._observe)
        known.name = self.text(result)
        if result.dtype != args[0].dtype:
            (known.name,) = self.let(f"to({known.name}, {self.text(args[0].dtype)})")


def check_tensor(value: Any) -> None:
    if not isinstance(value, torch.Tensor):
        return
    type_text(value.dtype)
    if not sizes.is_strided(value):
        raise refuse(f"the layout {value.layout}")
    if value.is_neg() or value.is_meta:
        raise refuse("a negated view" if value.is_neg() else "a tensor on the meta device")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
