"""What the nodes of an FX wrapper call, beside PyTorch. The stage `fx` knows it as `host`."""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

from torch import Tensor, fx

from gpucg._errors import BadInput
from gpucg._native import Program


class Kernel:
    def __init__(self, program: Program, number: int, name: str) -> None:
        self.__name__ = name
        self._program = program
        self._number = number

    def __call__(
        self, grid: tuple[int, int, int], tensors: Sequence[Tensor], scalars: Sequence[int]
    ) -> None:
        self._program.launch(self._number, grid, tensors, scalars)


class ProgramFunctions:
    """Those of the functions that belong to one program."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def check_inputs(self, *inputs: object) -> None:
        self._program.prepare(inputs)

    def fetch(self, tensor: Tensor) -> int:
        value = tensor.item()
        self._program.check()
        return bits(value) if isinstance(value, float) else int(value)


def require(holds: bool, message: str, line: int, column: int) -> None:
    if not holds:
        raise BadInput(message, message, line, column)


def integer(number: Any) -> int:
    return int(number)


def bits(number: Any) -> int:
    """Kernels and formulas take a float as the bits of an `f64`."""
    return int.from_bytes(struct.pack("<d", float(number)), "little", signed=True)


def floor_div(number: int, divisor: int) -> int:
    return number // divisor if divisor > 0 else 0


def mod(number: int, divisor: int) -> int:
    return number % divisor if divisor > 0 else 0


def choose(condition: bool, first: fx.GraphModule, second: fx.GraphModule, *operands: Any) -> Any:
    return (first if condition else second).forward(*operands)


def repeat(test: fx.GraphModule, body: fx.GraphModule, carried: Sequence[Any], *extra: Any) -> Any:
    """Each part takes the number of the round, what the other gave, and `extra`."""
    for counter in itertools.count():
        goes_on, *state = test.forward(counter, *carried, *extra)
        if not goes_on:
            break
        carried = body.forward(counter, *state, *extra)
    return state
