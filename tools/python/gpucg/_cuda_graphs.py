"""The option `cuda_graphs`: record a call once for each signature, and replay it.

A recording reads static and updated inputs where they lie, so their addresses belong to the
signature. Other inputs are copied in, and results are copied out, so that none is overwritten.
"""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpucg._native import Program
from gpucg._programs import warn_once

Boxed = Callable[[list[Any]], Sequence[Any]]

MOST_RECORDINGS = 64
MOST_REHEARSALS = 1024


def report_skip(obstacle: str) -> None:
    warn_once(f"no CUDA graph is used, because {obstacle}")


def obstacle_in(module: fx.GraphModule, programs: Sequence[Program]) -> str | None:
    """Why a graph cannot be recorded, as far as that shows without running it."""
    if any(program.device == "cpu" for program in programs):
        return "the graph has CPU tensors"
    if any(program.waits for program in programs):
        return "a size or a branch depends on data"
    for node in module.graph.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            return f"{node.target} runs in eager"
        if node.target is torch.ops.aten.as_strided.default and node.args[0].op == "placeholder":
            return "as_strided may read around an input"
    return None


class _Rehearsal(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Watches the eager operators of an ordinary call: a capture that fails upsets PyTorch."""

    obstacle: str | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        if torch.Tag.cudagraph_unsafe in func.tags or "c10d" in func.namespace:
            self.obstacle = f"{func} must not be replayed"
        elif any(isinstance(each, Tensor) and not _on_gpu(each) for each in tree_leaves(results)):
            self.obstacle = f"{func} gives a CPU tensor"
        return results

    def run(self, function: Boxed, arguments: list[Any]) -> Sequence[Any]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mode = torch.cuda.get_sync_debug_mode()
            torch.cuda.set_sync_debug_mode(max(mode, 1))
            caught.clear()
            try:
                with self:
                    results = function(arguments)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        if not all(_is_plain(each) for each in results if isinstance(each, Tensor)):
            self.obstacle = "a result is more than its bytes"
        for each in caught:
            if "synchronizing CUDA operation" in str(each.message):
                self.obstacle = "an eager operator waits for the GPU"
            else:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        return results


def _on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda


def _is_plain(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_conj() or tensor.is_neg())


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _unexpanded(tensor: Tensor) -> Tensor:
    """Each element once, as `copy_` needs."""
    strides = tensor.stride()
    if 0 not in strides:
        return tensor
    sizes = [n if stride else min(n, 1) for n, stride in zip(tensor.shape, strides, strict=True)]
    return tensor.as_strided(sizes, strides)


def _alias(memory: Tensor, like: Tensor, offset: int) -> Tensor:
    empty = memory.new_empty(0, dtype=like.dtype)
    return empty.set_(memory.untyped_storage(), offset, like.shape, like.stride())


class _Recorder:
    """Recordings for one stream take turns, and so share a pool, which reuses memory by stream."""

    def __init__(self) -> None:
        self._pool: Any = None
        self._side = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def capture(self, function: Boxed, arguments: list[Any]) -> tuple[Any, Sequence[Any]]:
        """Unlike `torch.cuda.graph`, this neither waits for the GPU nor empties the cache."""
        graph = torch.cuda.CUDAGraph()
        current = torch.cuda.current_stream()
        self._side.wait_stream(current)
        with torch.cuda.stream(self._side):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                results = function(arguments)
            finally:
                graph.capture_end()
        current.wait_stream(self._side)
        self._pool = graph.pool()
        return graph, results


class _Recording:
    def __init__(
        self, function: Boxed, arguments: list[Any], copied: list[int], recorder: _Recorder
    ) -> None:
        inputs = list(arguments)
        for i in copied:
            inputs[i] = arguments[i].new_empty_strided(arguments[i].shape, arguments[i].stride())
        self.copies = {i: _unexpanded(inputs[i]) for i in copied}
        self.graph, results = recorder.capture(function, list(inputs))

        self.memories: dict[int, Tensor] = {}  # The bytes of the results, by address.
        self.makers = [self._maker_of(result, inputs) for result in results]

    def _maker_of(self, result: Any, inputs: list[Any]) -> Callable[[Any, Any], Any]:
        """Gives a function of a call's arguments, and of its copies of `memories`."""
        if not isinstance(result, Tensor):
            return lambda arguments, fresh: result
        like = torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device="meta")
        for i, each in enumerate(inputs):
            if each is result:
                return lambda arguments, fresh: arguments[i]
        address, offset = _storage(result), int(result.storage_offset())
        for i, each in enumerate(inputs):
            if isinstance(each, Tensor) and address and _storage(each) == address:
                shift = result.data_ptr() - each.data_ptr()
                return lambda arguments, fresh: _view_of(arguments[i], like, shift)
        self.memories[address] = result.new_empty(0, dtype=torch.uint8).set_(
            result.untyped_storage()
        )
        return lambda arguments, fresh: _alias(fresh[address], like, offset)

    def replay(self, arguments: list[Any]) -> list[Any]:
        if self.copies:
            sources = [_unexpanded(arguments[i]) for i in self.copies]
            torch._foreach_copy_(list(self.copies.values()), sources)
        self.graph.replay()
        fresh = {address: torch.empty_like(memory) for address, memory in self.memories.items()}
        if fresh:
            torch._foreach_copy_(list(fresh.values()), list(self.memories.values()))
        results = [make(arguments, fresh) for make in self.makers]
        arguments.clear()
        return results


def _view_of(tensor: Tensor, like: Tensor, shift: int) -> Tensor:
    return _alias(tensor, like, (tensor.data_ptr() + shift - _storage(tensor)) // like.itemsize)


class Replayer:
    """A boxed function. The first call with a signature runs as usual, and the second records."""

    _boxed_call = True

    def __init__(
        self,
        function: Boxed,
        programs: Sequence[Program],
        static_inputs: Collection[int],
        updated_inputs: Collection[int],
    ) -> None:
        self.recordings: dict[Hashable, _Recording] = {}
        self._function = function
        self._programs = programs
        self._updated = list(updated_inputs)
        self._static = set(static_inputs)
        self._rehearsed: set[Hashable] = set()
        self._lock = threading.Lock()
        self._is_off = False
        self._device: torch.device | None = None
        self._copied: list[int] = []
        self._by_address: list[int] = []
        self._by_value: list[int] = []
        self._recorders: dict[int, _Recorder] = defaultdict(_Recorder)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        if self._device is None and not self._is_off:
            self._inspect(arguments)
        if self._is_off or torch.cuda.is_current_stream_capturing() or self._overlaps(arguments):
            return self._function(arguments)
        with self._lock, torch.no_grad(), torch.cuda.device(self._device):
            stream = torch.cuda.current_stream().cuda_stream
            key = (stream, torch.is_inference_mode_enabled(), self._signature(arguments))
            for program in self._programs:
                program.check()
            if key not in self.recordings:
                if (
                    len(self.recordings) >= MOST_RECORDINGS
                    or len(self._rehearsed) >= MOST_REHEARSALS
                ):
                    report_skip("a graph has had too many sets of sizes, numbers and addresses")
                    return self._function(arguments)
                if key not in self._rehearsed:
                    return self._rehearse(key, arguments)
                recorder = self._recorders[stream]
                self.recordings[key] = _Recording(self._function, arguments, self._copied, recorder)
            return self.recordings[key].replay(arguments)

    def _turn_off(self, obstacle: str) -> None:
        report_skip(obstacle)
        self._is_off = True

    def _inspect(self, arguments: list[Any]) -> None:
        tensors = {i: each for i, each in enumerate(arguments) if isinstance(each, Tensor)}
        on_gpu = [i for i in tensors if _on_gpu(tensors[i])]
        devices = {tensors[i].device for i in on_gpu}
        devices.update(torch.device(program.device) for program in self._programs)
        if any(not _on_gpu(t) and (t.dim() or i in self._updated) for i, t in tensors.items()):
            self._turn_off("the graph has CPU tensors")
        elif len(devices) != 1:
            self._turn_off("the graph is not on one GPU")
        else:
            static = self._static.intersection(on_gpu)
            self._by_address = sorted(static.union(self._updated))
            self._by_value = sorted(set(range(len(arguments))) - static)
            self._copied = sorted(set(on_gpu).difference(self._by_address))
            self._device = devices.pop()

    def _signature(self, arguments: list[Any]) -> Hashable:
        # Dynamo guards all else about a static input, and a model has hundreds.
        parts: list[Hashable] = [arguments[i].data_ptr() for i in self._by_address]
        for i in self._by_value:
            each = arguments[i]
            if not isinstance(each, Tensor):
                parts.append(repr(each))  # It tells the zeros apart, and NaN equals itself.
            elif _on_gpu(each):
                parts.append((each.shape, each.stride(), each.dtype, each.get_device()))
            else:
                parts.append((each.dtype, each.shape, repr(each.tolist())))
        return tuple(parts)

    def _overlaps(self, arguments: list[Any]) -> bool:
        """Copying an input would hide that it shares memory with an updated one."""
        updated = {_storage(arguments[i]) for i in self._updated}
        return bool(updated) and any(_storage(arguments[i]) in updated for i in self._copied)

    def _rehearse(self, key: Hashable, arguments: list[Any]) -> Sequence[Any]:
        rehearsal = _Rehearsal()  # type: ignore[no-untyped-call]
        results = rehearsal.run(self._function, arguments)
        if rehearsal.obstacle:
            self._turn_off(rehearsal.obstacle)
        self._rehearsed.add(key)
        return results
