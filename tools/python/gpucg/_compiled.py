"""`gpucg.compile`: a graph as a function of any DLPack tensors."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpucg import _frameworks, _native, _programs
from gpucg._errors import Unsupported
from gpucg._native import Options

Boxed = Callable[[list[Any]], Sequence[Any]]

# DLPack's kinds of device.
_CUDA = 2
_HOST = (1, 3)


class Compiled:
    """Takes a graph's inputs in order, and gives a tuple of its results.

    It runs where its tensors are, and is compiled for a device by the first call there.
    """

    def __init__(self, text: str, options: Options) -> None:
        _native.probe(text, options)
        self.text = text
        self.options = options
        self._functions: dict[object, Boxed] = {}

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        tensors = [each for each in arguments if hasattr(each, "__dlpack_device__")]
        torch = sys.modules.get("torch")
        if torch and all(isinstance(each, torch.Tensor) for each in tensors):
            gpus = (each.device for each in tensors if not each.is_cpu)
            return self._call_with_pytorch(next(gpus, torch.device("cpu")), arguments)

        ordinal = _ordinal_of(tensors)
        if ordinal not in self._functions:
            framework = _frameworks.standalone(ordinal)
            self._functions[ordinal] = _programs.build_for(self.text, self.options, framework)
        results = self._functions[ordinal](list(arguments))
        if ordinal is not None:
            _native.synchronize()
        if tensors and hasattr(tensors[0], "__array_namespace__"):
            return tuple(map(tensors[0].__array_namespace__().from_dlpack, results))
        return tuple(results)

    def _call_with_pytorch(self, device: Any, arguments: Sequence[Any]) -> tuple[Any, ...]:
        if device not in self._functions:
            from gpucg import _wrappers

            program = _programs.build(self.text, self.options, device)
            self._functions[device] = _wrappers.wrap_program(program, self.options)
        return tuple(self._functions[device](list(arguments)))


def _ordinal_of(tensors: Sequence[Any]) -> int | None:
    for tensor in tensors:
        kind, ordinal = tensor.__dlpack_device__()
        if kind == _CUDA:
            return int(ordinal)
        if kind not in _HOST:
            raise Unsupported(f"unsupported: tensors on DLPack's device {int(kind)}")
    return None


def compile(
    text: str, options: Options | Mapping[str, object] | None = None, *, mode: str | None = None
) -> Compiled:
    """Reads a graph in the `.ir` language. Options override what `mode` stands for."""
    if not isinstance(options, Options):
        return Compiled(text, Options(mode, **(options or {})))
    if mode is not None:
        raise TypeError("give the mode to Options, as its first argument")
    return Compiled(text, options)
