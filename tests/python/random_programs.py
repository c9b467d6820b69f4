"""Runs the generator's programs through torch.compile, against eager PyTorch.

    python tests/python/random_programs.py FIRST COUNT [--device cuda] [--family NAME]

A program's statements read as Python. Eager's own spread, when each value is shaken by about its
last bit, is the measure of how far the results and gradients may differ.
"""

import argparse
import ast
import collections
import dataclasses
import itertools
import math
import re
import subprocess
import sys
import types
from pathlib import Path

import torch
import torch.nn.functional as F
from torch._higher_order_ops import while_loop

sys.path.append(str(Path(__file__).resolve().parents[1]))
from support import GPUCG, TYPES

GENERATOR = Path(GPUCG).with_name("gpucg_random")
SHAKES = 4
NUMBERS = itertools.count()
INPUT = re.compile(r"(\w+): (\w+)(\[.*?\])(?: strides (\[.*?\]))?")


def cast_to(dtype):
    # PyTorch leaves a float beyond an integer's range to the processor.
    def cast(x):
        if x.is_floating_point() and not dtype.is_floating_point and dtype != torch.bool:
            x = x.nan_to_num().clamp(-1000, 1000).long()
        return x.to(dtype)

    return cast


def batch_norm(x, mean, variance, weight=None, bias=None, **options):
    # On the CPU, eager's gradient ignores the weight's stride.
    weight = None if weight is None else weight.contiguous()
    return F.batch_norm(x, mean, variance, weight, bias, **options)


def attention(*args, **options):
    if any(each.shape[-3] == 0 for each in args if each.dim() == 4):
        raise ValueError("with no heads, eager's kernel for the CPU divides by zero")
    return F.scaled_dot_product_attention(*args, **options)


WORDS = {name: cast_to(dtype) for name, dtype in TYPES.items()} | {
    "torch": torch,
    "true": True,
    "false": False,
    "none": None,
    "inf": math.inf,
    "min": lambda x, *b, **o: torch.min(x, **o) if torch.is_tensor(x) else torch.sym_min(x, *b),
    "max": lambda x, *b, **o: torch.max(x, **o) if torch.is_tensor(x) else torch.sym_max(x, *b),
    "batch_norm": batch_norm,
    "scaled_dot_product_attention": attention,
    "embedding": F.embedding,
    "unfold": torch.Tensor.unfold,
    "cond": lambda pred, f, g, operands: torch.cond(pred, f, g, apart(operands)),
    "while_loop": lambda test, body, carried, extra: while_loop(
        lambda *c: test(*c, *extra), lambda *c: tuple(body(*c, *extra)), apart(carried)
    ),
}


def apart(tensors):
    return tuple(t.clone(memory_format=torch.contiguous_format) for t in tensors)


def shaken(x):
    if not x.is_floating_point():
        return x
    return x * (1 + 2 * torch.finfo(x.dtype).eps * torch.randn(x.shape).to(x))


def symbols_of(inputs):
    for name, _, sizes, _ in inputs:
        for d, size in enumerate(ast.parse(sizes, mode="eval").body.elts):
            if isinstance(size, ast.Name):
                yield size.id, f"{name}.shape[{d}]"


def translated(graph, shakes):
    header, *statements, _ = graph.splitlines()
    name, inputs, results = re.fullmatch(r"graph (\w+)\((.*)\) -> \((.*)\) \{", header).groups()
    inputs = INPUT.findall(inputs)
    lines = [f"{symbol} = {size}" for symbol, size in dict(symbols_of(inputs)).items()]
    for statement in map(str.strip, statements):
        if statement.startswith("update"):
            lines.append(re.sub(r"update (\w+) = (\w+)", r"\1.copy_(\2)", statement))
        elif not statement.startswith("hint"):
            lines.append(re.sub(r"dtype=(\w+)", lambda m: f"dtype={TYPES[m[1]]}", statement))
            if shakes and name == "g":
                lines += [f"{v} = shaken({v})" for v in statement.split(" = ")[0].split(", ")]
    results = re.sub(r" strides \[.*?\]", "", results)
    lines.append(f"return [{results}]" if name == "g" else f"return {results}")
    return f"def {name}({', '.join(i[0] for i in inputs)}):\n    " + "\n    ".join(lines) + "\n"


@dataclasses.dataclass
class Program:
    seed: int
    calls: list
    text: str

    def function(self, shakes=False):
        graphs = re.findall(r"^graph .*?^\}", self.text, re.M | re.S)
        source = "".join(translated(graph, shakes) for graph in graphs)
        # Dynamo guards on a function's globals through its module.
        name = f"program_{next(NUMBERS)}"
        module = sys.modules[name] = types.ModuleType(name)
        names = vars(module)
        names |= {"shaken": shaken} | WORDS
        for word in set(re.findall(r"(\w+)\(", source)) - set(names):
            owners = [o for o in (torch, F, torch.Tensor) if hasattr(o, word)]
            if owners:
                names[word] = getattr(owners[0], word)
        exec(source, names)
        return names["g"]

    def inputs(self, sizes, device, shakes=False):
        """The same at each call, at their strides, and some at an odd address."""
        random = torch.Generator().manual_seed(self.seed)
        header = re.search(r"^graph g\((.*)\) ->", self.text, re.M)[1]
        trains = self.seed % 2 == 1 and not re.search("update|while_loop", self.text)
        tensors = []
        for _, type_name, shape, strides in INPUT.findall(header):
            dtype, shape = TYPES[type_name], eval(shape, dict(sizes))
            strides = eval(strides, dict(sizes)) if strides else torch.empty(shape).stride()
            offset = int(torch.randint(8, (), generator=random) == 0)
            span = offset + 1 + sum(max(n - 1, 0) * s for n, s in zip(shape, strides, strict=True))
            values = torch.randn(span, generator=random)
            if not dtype.is_floating_point:
                values = values > 0 if dtype == torch.bool else (values * 20).long()
            values = values.to(device, dtype)
            tensor = (shaken(values) if shakes else values).as_strided(shape, strides, offset)
            tensors.append(tensor.requires_grad_(trains and dtype.is_floating_point))
        return tensors


def generate(first, count, family=""):
    command = [GENERATOR, str(first), str(count), "--pytorch", "--print", "--family", family]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^# seed (\d+): (.*?)\n(.*?)\n\n", listing, re.M | re.S)
    return [Program(int(seed), ast.literal_eval(calls), text) for seed, calls, text in found]


def observe(function, inputs):
    """The results, the inputs afterwards, and the gradients."""
    results = function(*inputs)
    roots = [r for r in results if r.requires_grad]
    leaves = [x for x in inputs if x.requires_grad]
    weights = [torch.linspace(-1, 2, r.numel()).to(r).view(r.shape) for r in roots]
    grads = torch.autograd.grad(roots, leaves, weights, materialize_grads=True) if roots else []
    return [x.detach().cpu() for x in [*results, *inputs, *grads]]


def assert_within_spread(got, want, others, eps):
    if any(other.shape != want.shape for other in others):
        return
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if not want.is_floating_point() and all(other.equal(want) for other in others):
        assert got.equal(want), f"{got} is not {want}"
        return
    got, want, others = got.double(), want.double(), torch.stack(others).double()
    finite = want.isfinite() & others.isfinite().all(0)
    if finite.any():
        spread = (others - want)[:, finite].abs().max() + eps * (1 + want[finite].abs().max())
        error = (got - want)[finite].abs().max()
        assert error <= 8 * spread, f"an error of {error:.3g}, but a spread of {spread:.3g}"


def check(program, device="cpu"):
    """Gives how many of the program's calls were compared. PyTorch refuses the others."""
    torch.compiler.reset()
    function, shaking = program.function(), program.function(shakes=True)
    dynamic = len(program.calls) > 1
    compiled = torch.compile(
        function, backend="gpucg", fullgraph=True, dynamic=dynamic, options={"fallback": False}
    )
    used = [TYPES[name] for name in re.findall(r"\b(b?f\d\d)\b", program.text)]
    eps = max(torch.finfo(dtype).eps for dtype in [torch.float32, *used])
    compared = 0
    for sizes in program.calls[:2]:
        try:
            want = observe(function, program.inputs(sizes, device))
            torch.manual_seed(0)
            others = [observe(shaking, program.inputs(sizes, device, True)) for _ in range(SHAKES)]
        except (RuntimeError, TypeError, ValueError, IndexError, ZeroDivisionError):
            continue
        try:
            got = observe(compiled, program.inputs(sizes, device))
        except Exception:
            if pytorch_cannot_trace(function, program.inputs(sizes, device), dynamic):
                break
            raise
        for place, (ours, theirs, *shaken_ones) in enumerate(zip(got, want, *others, strict=True)):
            try:
                assert_within_spread(ours, theirs, shaken_ones, eps)
            except AssertionError as error:
                raise AssertionError(f"value {place} at {sizes}: {error}") from None
        compared += 1
    return compared


def pytorch_cannot_trace(function, inputs, dynamic):
    torch.compiler.reset()
    try:
        observe(
            torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=dynamic), inputs
        )
    except Exception:
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--family", default="", help="of recipes, to use most")
    options = parser.parse_args()
    tally = collections.Counter()
    for program in generate(options.first, options.count, options.family):
        try:
            tally["passed" if check(program, options.device) else "refused by PyTorch"] += 1
        except Exception as error:
            tally["failed"] += 1
            print(f"seed {program.seed}: {str(error)[:1000]}\n{program.text}\n", flush=True)
    print(dict(tally))
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    import gpucg  # noqa: F401

    sys.exit(main())
