#!/usr/bin/env python3
"""Runs PyTorch's own operator samples, made non-contiguous, through gpucg and compares with eager.

    python tests/python/sweep.py [--device cuda] [--jobs 16] [--dtype f32 bf16] [OPERATOR ...]

An operator is right, unsupported, wrong or crashed. It is left out if AOTAutograd cannot trace
it, or gets it wrong with no compiler behind it. Values, types, strides and mutated inputs must
agree. For random or undefined values only their types, sizes and strides must.
"""

import argparse
import collections
import functools
import itertools
import json
import logging
import os
import queue
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from functorch.compile import aot_function, make_boxed_func
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

import gpucg
from gpucg._torch import private, seeds
from gpucg._torch.compiler import Compiler

sys.path.append(str(Path(__file__).resolve().parents[1]))
from support import TYPES

TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
VERDICTS = ("untraceable", "right", "unsupported", "wrong", "crashed")  # From best to worst.
# Which of equal elements these pick is unspecified.
PICKERS = ("kthvalue", "median", "mode", "nanmedian", "topk")
SECONDS_PER_OPERATOR = 900


@functools.cache
def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def samples_of(op, dtype, options):
    """The samples that eager takes, spread evenly over all that there are."""
    torch.manual_seed(0)
    samples = list(op.sample_inputs(options.device, dtype, requires_grad=options.gradients))
    if options.samples and len(samples) > options.samples:
        steps = max(options.samples - 1, 1)
        samples = [samples[i * (len(samples) - 1) // steps] for i in range(options.samples)]
    for sample in samples:
        if op.name in ("sort", "argsort") and not sample.args:
            sample.kwargs["stable"] = True
        # These read the storage, which a non-contiguous copy changes.
        keeps_layout = "as_strided" in op.name
        try:
            yield sample if keeps_layout else sample.noncontiguous()
        except RuntimeError:
            yield sample


def duplicate(tensor):
    """A copy with the same strides, offset and storage contents."""
    if tensor.layout != torch.strided:
        return tensor
    copy = tensor.detach().new_empty(0)
    copy.set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )
    return copy.requires_grad_(tensor.requires_grad)


def widened(tensor):
    wide = tensor.detach().double() if tensor.is_floating_point() else duplicate(tensor)
    return wide.requires_grad_(tensor.requires_grad)


def is_float_type(value):
    return isinstance(value, torch.dtype) and value.is_floating_point


def as_function(op, sample):
    """The call as a function of its tensors alone, and those tensors."""
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        if any(given[i].dtype != leaves[i].dtype for i in places):
            # Widened inputs must not be narrowed again by a `dtype` argument.
            given |= {i: torch.float64 for i, v in enumerate(leaves) if is_float_type(v)}
        first, args, kwargs = tree_unflatten(
            [given.get(i, v) for i, v in enumerate(leaves)], layout
        )
        return tree_leaves(op(first, *args, **kwargs))

    return function, [leaves[i] for i in places]


def outcome(function, tensors, prepare=duplicate):
    """The results, then the inputs after the call, then their gradients."""
    inputs = [prepare(tensor) for tensor in tensors]
    torch.manual_seed(42)  # The seed that PyTorch's samples of random operators set.
    results = list(function(*inputs))
    roots = [r for r in results if isinstance(r, torch.Tensor) and r.requires_grad]
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = []
    if roots and leaves:
        weights = [
            (torch.arange(r.numel(), device=r.device) % 7 - 2.5).to(r.dtype).view(r.shape)
            for r in roots
        ]
        gradients = torch.autograd.grad(roots, leaves, weights, materialize_grads=True)
    return tree_map_only(torch.Tensor, torch.Tensor.detach, [results, inputs, list(gradients)])


def values_differ(got, want, precise):
    """None if they are close to eager's, or no further from the f64 result than eager's are."""
    tolerance = TOLERANCES.get(want.dtype.to_real(), 0)
    close = functools.partial(
        torch.testing.assert_close, rtol=tolerance, atol=tolerance, equal_nan=True
    )
    try:
        close(got, want)
    except AssertionError as error:
        exact = precise() if want.is_floating_point() else None
        if exact is None or exact.shape != want.shape:
            return str(error)
        errors = (got.double() - exact).abs(), (want.double() - exact).abs()
        allowed = 2 * errors[1].nan_to_num(0, 0).max() + tolerance * (1 + exact.abs())
        same = (got == want) | (got.isnan() & want.isnan()) | (got == exact.to(got.dtype))
        return None if (same | (errors[0] <= allowed)).all() else str(error)
    return None


def difference(got, want, precise, with_values):
    for group, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            where = f"{('result', 'input', 'gradient')[group]} {i}"
            if not isinstance(b, torch.Tensor):
                if a != b and b == b:
                    return f"{where}: {a}, want {b}"
            elif (a.dtype, a.shape, a.device) != (b.dtype, b.shape, b.device):
                return f"{where}: {a.dtype}{list(a.shape)}, want {b.dtype}{list(b.shape)}"
            elif with_values and (why := values_differ(a, b, lambda: precise(group, i))):  # noqa: B023
                return f"{where}: {why}"
    return None


def strides_of(results):
    return [
        [stride for stride, size in zip(r.stride(), r.shape, strict=True) if size > 1]
        for r in results
        if isinstance(r, torch.Tensor) and r.layout == torch.strided and r.numel()
    ]


class Trial:
    """One sample. AOTAutograd is called directly, as Dynamo would add only time."""

    def __init__(self, op, sample, options):
        self.function, self.tensors = as_function(op, sample)
        self.options = options
        self.has_ties = op.name in PICKERS and sample.input.unique().numel() < sample.input.numel()
        self.is_traced = False
        self.is_dynamic = options.dynamic
        self.has_values = "empty" not in op.name and not op.name.startswith("resize")
        # Of equally frequent values, eager's CPU kernel picks the least, and its CUDA kernel any.
        self.has_values &= not (op.name == "mode" and self.has_ties and sample.input.is_cuda)

    def compiled(self, forward, backward):
        def partition(joint, *args, **kwargs):
            seeds.share_seeds(joint.graph)
            return private.min_cut_rematerialization_partition(joint, *args, **kwargs)

        return aot_function(
            self.function,
            forward,
            backward,
            partition,
            keep_inference_input_mutations=True,
            dynamic=self.is_dynamic,
        )

    def watched(self, compile_graph):
        def compile_and_check(module, inputs):
            self.is_traced = True
            nodes = module.graph.nodes
            self.has_values &= not any(map(is_random, nodes))
            shape_env = private.fake_mode_of(tree_leaves(inputs)).shape_env
            guards = len(shape_env.guards) if shape_env else 0
            function = compile_graph(module, inputs)
            assert not shape_env or len(shape_env.guards) == guards, "it added a guard"
            return function

        return compile_and_check

    @functools.cached_property
    def without_compiler(self):
        def interpret(module, _):
            return make_boxed_func(module.forward)

        try:
            return outcome(self.compiled(interpret, interpret), self.tensors)
        except Exception:
            return None

    @functools.cached_property
    def in_f64(self):
        try:
            return outcome(self.function, self.tensors, widened)
        except Exception:
            return None

    def fails_on_the_cpu(self):
        """Eager's CUDA kernels do not check for a division by zero, and give any value."""
        try:
            outcome(self.function, self.tensors, torch.Tensor.cpu)
        except RuntimeError as error:
            return "ZeroDivisionError" in str(error)
        return False

    def differs(self, got, want):
        def precise(group, i):
            return self.in_f64 and self.in_f64[group][i]

        if self.has_ties:
            got, want = ([results[:1], inputs, []] for results, inputs, _ in (got, want))
        return difference(got, want, precise, self.has_values)

    def run(self):
        try:
            want = outcome(self.function, self.tensors)
        except Exception as error:
            return "untraceable", f"eager fails: {error}"
        compiler = Compiler(gpucg.Options(fallback=self.options.fallback))
        try:
            function = self.compiled(
                self.watched(compiler.forward), self.watched(compiler.backward)
            )
            got = outcome(function, self.tensors)
            gpucg.synchronize()
        except gpucg.Unsupported as error:
            return "unsupported", error.reason
        except (DataDependentOutputException, DynamicOutputShapeException) as error:
            if self.is_dynamic:
                return "untraceable", f"{type(error).__name__}: {error}"
            self.is_dynamic = True  # Only symbolic tracing has sizes that depend on data.
            return self.run()
        except Exception as error:
            if isinstance(error, gpucg.BadInput) and self.fails_on_the_cpu():
                return "untraceable", f"eager fails on the CPU: {error.reason}"
            is_ours = isinstance(error, gpucg.Error) or (self.is_traced and self.without_compiler)
            return "crashed" if is_ours else "untraceable", f"{type(error).__name__}: {error}"
        if why := self.differs(got, want):
            is_ours = self.without_compiler and not self.differs(self.without_compiler, want)
            return "wrong" if is_ours else "untraceable", why
        return self.judge_strides(strides_of(got[0]), strides_of(want[0]))

    def judge_strides(self, got, want):
        """A backend can know only the strides that tracing foretells for eager."""
        if got == want:
            return "right", ""
        mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
        with mode, torch._dispatch.python.enable_python_dispatcher():
            foretold = strides_of(self.function(*map(mode.from_tensor, self.tensors)))
        is_ours = foretold == want and strides_of(self.without_compiler[0]) == want
        return ("wrong", f"strides {got}, want {want}") if is_ours else ("right", "")


def is_random(node):
    op = node.args[1] if node.target is seeds.seeded else node.target
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
    if is_seeded and "attention" in op.name():
        args = node.args[2:] if node.target is seeds.seeded else node.args
        return private.arguments_of(op, args, node.kwargs)["dropout_p"] != 0
    return is_seeded


def judge(name, dtype_name, options):
    """The worst verdict of an operator's samples, and why. None if it lacks the type."""
    op, dtype, kind = operators()[name], TYPES[dtype_name], torch.device(options.device).type
    supported = (
        op.supported_backward_dtypes(kind) if options.gradients else op.supported_dtypes(kind)
    )
    if dtype not in supported or (options.gradients and not op.supports_autograd):
        return None
    worst = "untraceable", "no samples"
    for sample in samples_of(op, dtype, options):
        verdict, reason = Trial(op, sample, options).run()
        if VERDICTS.index(verdict) > VERDICTS.index(worst[0]) or worst[1] == "no samples":
            worst = verdict, " ".join(reason.split())[: options.width]
            if verdict in ("wrong", "crashed"):
                return (
                    verdict,
                    f"{worst[1]} <- {' '.join(sample.summary().split())[: options.width]}",
                )
    return worst


def serve(options):
    """A worker: answers each line of its input with a line of JSON."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        signal.alarm(SECONDS_PER_OPERATOR)
        print(json.dumps(judge(*line.split(), options)), file=answers)
        signal.alarm(0)


def work(jobs, report):
    """Feeds a worker, which is replaced after a crash, as that may have ruined its device."""
    command, worker = [sys.executable, __file__, *sys.argv[1:], "--serve"], None
    for job in iter(jobs.get, None):
        pipe = subprocess.PIPE
        worker = worker or subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        print(*job, file=worker.stdin, flush=True)
        line = worker.stdout.readline()
        answer = json.loads(line) if line else ("crashed", f"exit status {worker.wait()}")
        report(*job, answer)
        if not line or (answer and "DeviceError" in answer[1]):
            worker.communicate()
            worker = None
    if worker:
        worker.communicate()


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", help="operators, each with all its variants; default: all"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", nargs="+", default=["f32"], choices=TYPES)
    parser.add_argument("--gradients", action="store_true")
    parser.add_argument("--fallback", action="store_true")
    parser.add_argument("--dynamic", action="store_true", help="symbolic sizes, with no new guard")
    parser.add_argument("--samples", type=int, default=0, help="at most so many per operator")
    parser.add_argument("--slice", default="0/1", help="I/N: every Nth operator, from the Ith")
    parser.add_argument("--jobs", type=int, default=0, help="worker processes; default: none")
    parser.add_argument("--width", type=int, default=240, help="of a reason")
    parser.add_argument("--json", help="a file for every verdict")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    os.environ["GPUCG_CACHE_SIZE"] = "0"  # The user's compile cache is left alone.
    options = parse_options()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    if options.serve:
        return serve(options)
    wanted = set(options.names)
    names = [name for name, op in operators().items() if not wanted or wanted & {name, op.name}]
    if unknown := wanted - {*names, *(operators()[name].name for name in names)}:
        sys.exit(f"unknown operators: {' '.join(sorted(unknown))}")
    first, step = map(int, options.slice.split("/"))
    jobs = list(itertools.product(names[first::step], options.dtype))
    verdicts = {dtype: {} for dtype in options.dtype}

    def report(name, dtype, answer):
        if answer is not None:
            verdicts[dtype][name] = answer[0]
            if answer[0] != "right":
                print(f"{answer[0]} {name} {dtype}: {answer[1]}", flush=True)

    if options.jobs:
        pending = queue.SimpleQueue()
        for job in jobs + [None] * options.jobs:
            pending.put(job)
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda _: work(pending, report), range(options.jobs)))
    else:
        for job in jobs:
            report(*job, judge(*job, options))
    for dtype, found in verdicts.items():
        counts = collections.Counter(found.values())
        print(f"{dtype}: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    if options.json:
        with open(options.json, "w") as file:
            json.dump(verdicts, file, indent=1)
    return int(any({"wrong", "crashed"} & set(found.values()) for found in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
