#!/usr/bin/env python3
"""Times gpucg beside its peers on one GPU, in one process, and checks every result.

    python compare.py memory matmul --with eager,inductor,gpucg --json out.json

GPU time is the median over interleaved rounds of CUDA-graph replays, on inputs rotated past the L2
cache, so no contender gains from launch overhead or cached data. Error is |out - ref| / |ref|
against eager on upcast inputs. First call is wall time with empty caches, PyTorch's own tracing
included (`--with aot_eager` shows that share); for warm caches, run twice with COMPARE_CACHES set
to one folder.
The group `launch` gives host time per call instead.
The group `training` times a loss under autocast and all its gradients, with no optimizer.
The group `ceiling` is a plain copy: select it with `memory` to see shares of the copy rate.
"""

import argparse
import copy
import importlib
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

CACHES = os.environ.get("COMPARE_CACHES") or tempfile.mkdtemp()
for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
    os.environ[variable] = f"{CACHES}/{variable}"

import torch  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from workloads import Arguments, Function, Workload  # noqa: E402

Row = dict[str, Any]

CONTENDERS: dict[str, dict[str, Any] | None] = {
    "eager": None,
    "aot_eager": {"backend": "aot_eager"},
    "inductor": {},
    "inductor-tuned": {"mode": "max-autotune-no-cudagraphs"},
    "gpucg": {"backend": "gpucg", "options": {"fallback": False}},
    "gpucg-tuned": {"backend": "gpucg", "options": {"fallback": False, "max_autotune": True}},
}
WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.float32: torch.float64}
ROTATED_BYTES, ROUNDS, ROUND_MS = 400e6, 7, 15
WHOLE_MODELS = ("model", "training")


def compiled(fn: Function, contender: str, dynamic: bool = False) -> Function:
    options = CONTENDERS[contender]
    os.environ["GPUCG_CACHE_DIR"] = f"{CACHES}/{contender}"
    return fn if options is None else torch.compile(fn, dynamic=dynamic, fullgraph=True, **options)


def size_of(tensors: object) -> int:
    return sum(t.numel() * t.element_size() for t in tree_leaves(tensors))


def training(fn: Any, autocast: bool = True) -> Function:
    """A function that gives the gradients of the module's loss."""
    parameters = list(fn.parameters())

    def step(*args: torch.Tensor) -> Arguments:
        with torch.enable_grad():
            with torch.autocast("cuda", torch.bfloat16, autocast, cache_enabled=False):
                loss = fn(*args)
            return torch.autograd.grad(loss, parameters)

    return step


def reference(fn: Function, args: Arguments, trains: bool = False) -> Any:
    if isinstance(fn, torch.nn.Module):
        fn = copy.deepcopy(fn).float()
    if trains:
        fn = training(fn, autocast=False)
    return fn(*(a.to(WIDER.get(a.dtype, a.dtype)) for a in args))


def error(out: object, ref: object) -> float:
    pairs = zip(tree_leaves(out), tree_leaves(ref), strict=True)
    errors = [float((o.double() - r.double()).norm() / r.double().norm()) for o, r in pairs]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def allowed_error(peers: float) -> float:
    return max(2 * peers, 1e-6)


def peak_mb(fn: Function, args: Arguments) -> float:
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    fn(*args)
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def capture(fn: Function, inputs: Sequence[Arguments]) -> tuple[torch.cuda.CUDAGraph, list[Any]]:
    """Records a call on each of the inputs, and gives the results of one replay."""
    for args in inputs:
        fn(*args)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [fn(*args) for args in inputs]
    for out in tree_leaves(outputs):
        out.fill_(77)  # An element that the replay does not write shows as error.
    graph.replay()
    return graph, outputs


def replay_ms(graph: torch.cuda.CUDAGraph, times: int) -> float:
    event: Any = torch.cuda.Event
    start, end = (event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    for _ in range(times):
        graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / times


def median_us(
    graphs: Mapping[str, torch.cuda.CUDAGraph], round_ms: float = ROUND_MS
) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(ROUNDS):
        for name, graph in graphs.items():
            times = math.ceil(round_ms / replay_ms(graph, 1))
            samples[name].append(1e3 * replay_ms(graph, times))
    return {name: statistics.median(each) for name, each in samples.items()}


def measure(work: Workload, contenders: Sequence[str], dynamic: bool) -> Row:
    fn, args = work.program(), work.arguments()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    trains = work.group == "training"
    ref = reference(fn, args, trains)
    torch.backends.cuda.matmul.allow_tf32 = work.tf32
    moved = size_of(args) + size_of(fn(*args))
    copies = 1 if work.group in WHOLE_MODELS else math.ceil(ROTATED_BYTES / moved)
    inputs = [args] + [work.arguments() for _ in range(copies - 1)]
    results, graphs, kept_alive = {}, {}, []
    for contender in contenders:
        torch.compiler.reset()
        try:
            run = compiled(fn, contender, dynamic or work.dynamic)
            run, start = training(run) if trains else run, time.perf_counter()
            run(*args)
            torch.cuda.synchronize()
            first_call = time.perf_counter() - start
            peak = peak_mb(run, args)
            graph, outputs = capture(run, inputs)
            replayed = tree_leaves(outputs[0])
            results[contender] = {
                "first_call_s": first_call,
                "peak_mb": peak,
                "error": error(replayed, ref),
                "same_bits": all(map(torch.equal, replayed, tree_leaves(run(*args)))),
            }
            graphs[contender] = graph
            kept_alive.append((outputs, run))
        except Exception as failure:
            print(f"{work.name}: {contender} failed: {str(failure)[:300]}", file=sys.stderr)
    for contender, us in median_us(graphs).items():
        results[contender]["us"] = us / copies
    return {
        "group": work.group,
        "name": work.name,
        "bytes": moved,
        "flops": work.flops,
        "results": results,
    }


def rate_text(row: Row, result: Row) -> str:
    if row["group"] in WHOLE_MODELS:
        return f"peak {result['peak_mb']:.0f} MB"
    if row["flops"]:
        return f"{row['flops'] / result['us'] / 1e6:5.0f} TF/s"
    return f"{row['bytes'] / result['us'] / 1e3:5.0f} GB/s"


def print_row(row: Row) -> None:
    cells = [
        f"{contender} {r['us']:7.1f} us {rate_text(row, r)} err {r['error']:.0e} "
        f"first {r['first_call_s']:.1f} s" + ("" if r["same_bits"] else " BITS VARY")
        for contender, r in row["results"].items()
    ]
    print(f"{row['name']:20}", " | ".join(cells), flush=True)


def speedup(row: Row, ours: str) -> float:
    """Best peer's time over ours; 0 for a failure, or an error above twice the peers' largest."""
    peers = [r for name, r in row["results"].items() if not name.startswith("gpucg")]
    mine = row["results"].get(ours)
    if not mine or not peers or mine["error"] > allowed_error(max(r["error"] for r in peers)):
        return 0.0
    return float(min(r["us"] for r in peers) / mine["us"])


def mean_and_worst(figures: Mapping[str, float]) -> tuple[float, str]:
    """The geometric mean, and the name of the least."""
    return math.prod(figures.values()) ** (1 / len(figures)), min(figures, key=figures.__getitem__)


def print_speedups(rows: Sequence[Row], ours: str) -> None:
    for group in dict.fromkeys(row["group"] for row in rows):
        ratios = {row["name"]: speedup(row, ours) for row in rows if row["group"] == group}
        mean, worst = mean_and_worst(ratios)
        print(
            f"{group}: {ours} is {mean:.2f}x the best peer (geometric mean); "
            f"worst {worst} {ratios[worst]:.2f}x"
        )


def print_gain_of_tuning(rows: Sequence[Row]) -> None:
    times = {row["name"]: {name: r["us"] for name, r in row["results"].items()} for row in rows}
    ratios = {name: us["gpucg-tuned"] / us["gpucg"] for name, us in times.items()}
    mean, worst = mean_and_worst(ratios)
    print(f"untuned, gpucg has {mean:.1%} of its tuned speed; worst {worst} {ratios[worst]:.1%}")


def print_shares(rows: Sequence[Row], contender: str) -> None:
    def rate(row: Row, name: str) -> float:
        return row["bytes"] / row["results"][name]["us"] if name in row["results"] else 0.0

    copies = [
        rate(row, name) for row in rows if row["group"] == "ceiling" for name in row["results"]
    ]
    rates = {row["name"]: rate(row, contender) for row in rows if row["group"] == "memory"}
    if copies and rates:
        mean, worst = mean_and_worst(rates)
        print(
            f"memory: {contender} reaches {mean / max(copies):.0%} of the copy rate; "
            f"worst {worst} {rates[worst] / max(copies):.0%}"
        )


def print_launch_overhead(contenders: Sequence[str]) -> None:
    x = torch.randn(64, 64, device="cuda")
    for contender in contenders:
        torch.compiler.reset()
        run, samples = compiled(lambda x: (x * 2 + 1).softmax(-1), contender), []
        for _ in range(15):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(200):
                run(x)
            samples.append((time.perf_counter() - start) / 200)
        median = 1e6 * statistics.median(samples)
        print(f"launch: {contender} {median:.1f} us of host time per call")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("select", nargs="+", help="groups or workload names, or launch")
    parser.add_argument(
        "--with", dest="contenders", default="eager,inductor,gpucg", help=", ".join(CONTENDERS)
    )
    parser.add_argument("--workloads", default="workloads", help="the module that lists them")
    parser.add_argument(
        "--dynamic", action="store_true", help="compile every workload with dynamic shapes"
    )
    parser.add_argument("--json", type=Path)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    contenders = options.contenders.split(",")
    ours = [contender for contender in contenders if contender.startswith("gpucg")]
    if ours:
        importlib.import_module("gpucg")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for contender in contenders:  # One-off start-up costs stay out of the first workload.
        compiled(lambda x: x.sin() + 1, contender)(torch.randn(8, device="cuda"))
    rows = []
    for work in importlib.import_module(options.workloads).WORKLOADS:
        if work.group in options.select or work.name in options.select:
            rows.append(measure(work, contenders, options.dynamic))
            print_row(rows[-1])
            torch.cuda.empty_cache()
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))
    for contender in ours if ours != contenders else ():
        print_speedups(rows, contender)
    if rows and all({"gpucg", "gpucg-tuned"} <= row["results"].keys() for row in rows):
        print_gain_of_tuning(rows)
    for contender in contenders:
        print_shares(rows, contender)
    if "launch" in options.select:
        print_launch_overhead(contenders)


if __name__ == "__main__":
    main()
