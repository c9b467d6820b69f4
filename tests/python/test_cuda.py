"""gpucg as PyTorch's guest on a GPU."""

import contextlib
import weakref

import pytest
import sample_graphs as graphs
import torch
from torch.testing import assert_close

import gpucg
from gpucg import BadInput, Options, _programs, _wrappers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

BUSY_CYCLES = 2_000_000_000  # About a second.


@pytest.fixture(params=["executor", "fx"])
def build(request):
    return lambda text, **options: gpucg.compile(text, {"wrapper": request.param, **options})


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: calls.append(replay(self)))
    torch.compiler.reset()
    _programs.warn_once.cache_clear()
    return calls


def randn(*sizes):
    return torch.randn(sizes, device="cuda")


@contextlib.contextmanager
def without_waiting():
    """Requires that the GPU is still busy with earlier work when the block ends."""
    torch.cuda._sleep(BUSY_CYCLES)
    busy = torch.cuda.Event()
    busy.record()
    yield
    assert not busy.query()


def test_layouts_scalars_updates_and_control_flow(build):
    x, b = randn(9, 16)[1:, 3::2], randn(8)[1:]
    assert_close(build(graphs.STRIDED)(x, b), (x + b, x.sum(1)))
    assert_close(build(graphs.SCALARS)(-3, b, torch.tensor(2.25)), (b * 1.5 - 3,))
    assert_close(build(graphs.CONTROL)(b), (graphs.control(b),))
    assert build(graphs.SCALE)(b[:0])[0].shape == (0,)
    total = torch.ones_like(b)
    build(graphs.UPDATE)(total, b)
    assert_close(total, b + 1)


def test_a_call_takes_its_turn_on_the_current_stream_and_does_not_wait(build):
    function = build("graph g(x: f32[N], s: f32[]) -> (y) {\n y = x * s\n}")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = randn(1000).fill_(0)
        function(x, torch.tensor(1.0))
        with without_waiting():
            x.fill_(2)
            (y,) = function(x, torch.tensor(1.5))
        assert y.tolist() == [3] * 1000


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is one GPU")
def test_a_call_runs_on_its_tensors_gpu(build):
    x = torch.ones(5, device="cuda:1")
    assert_close(build(graphs.SCALE)(x), (x * 3,))
    assert torch.cuda.current_device() == 0


def test_a_capture_may_compile_load_and_meet_a_new_variant(build):
    function, table = build(graphs.LOOKUP), randn(64)
    at = torch.zeros(65, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = (*function(table, at[:64]), *function(table, at[2:][1:]))
    del function
    at.random_(64)
    graph.replay()
    assert_close(results, (table[at[:64]], table[at[3:]]))


@pytest.mark.parametrize("wrapper", ["executor", "fx"])
def test_memory_is_pytorchs_and_is_freed_at_its_last_use(wrapper):
    program = _programs.build(graphs.CHAIN, Options(), torch.device("cuda"))
    function = _wrappers.wrap_program(program, Options(wrapper=wrapper))
    w = randn(2048, 2048)
    before = torch.cuda.memory_allocated()
    arguments = [randn(2048, 2048), w]
    x = weakref.ref(arguments[0])
    torch.cuda.reset_peak_memory_stats()
    (y,) = function(arguments)
    assert x() is None
    assert round((torch.cuda.memory_allocated() - before) / y.nbytes) == 1
    assert round((torch.cuda.max_memory_allocated() - before) / y.nbytes) == 2


def test_running_out_of_memory_is_pytorchs_error(build):
    function = build("graph g(x: f32[N]) -> (y) {\n y[i < N, j < N] = x[i] + x[j]\n}")
    with pytest.raises(torch.OutOfMemoryError):
        function(randn(2**19))


def test_a_failed_check_is_raised_by_the_next_call_or_by_synchronize(build):
    function, table = build(graphs.LOOKUP), randn(4)
    wrong, right = torch.tensor([[0, 4], [1, 2]], device="cuda")
    function(table, wrong)
    torch.cuda.synchronize()
    with pytest.raises(BadInput, match="<graph>:3:"):
        function(table, right)
    assert_close(function(table, right), (table[1:3],))
    function(table, wrong)
    del function
    with pytest.raises(BadInput, match="<graph>:3:"):
        gpucg.synchronize()
    gpucg.synchronize()


def test_the_profiler_shows_what_a_kernel_computes():
    function, x = torch.compile(lambda x: x.softmax(-1), backend="gpucg"), randn(8, 64)
    function(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function(x)
        torch.cuda.synchronize()
    on_gpu = (e for e in profile.events() if e.device_type == torch.profiler.DeviceType.CUDA)
    assert any("softmax" in event.name for event in on_gpu)


def test_replay_updates_in_place_keeps_earlier_results_and_does_not_wait(build, replays):
    function = build(graphs.UPDATE, cuda_graphs=True)
    total, steps = torch.zeros(9, device="cuda"), torch.ones(5, 9, device="cuda")
    results = [function(total, step)[0] for step in steps[:4]]
    del results[-1]
    with without_waiting():
        results += function(total, steps[4])
    assert [y[0].item() for y in results] == [0, 2, 4, 8]
    assert (total.tolist(), len(replays)) == ([5] * 9, 4)


def test_reduce_overhead_follows_sizes_and_replaced_parameters(replays):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).cuda()
    fast = torch.compile(model, backend="gpucg", mode="reduce-overhead", dynamic=True)
    with torch.no_grad():
        for _ in range(2):
            inputs = [randn(rows, 8) for rows in (3, 5) * 3]
            assert_close([fast(x) for x in inputs], [model(x) for x in inputs])
            model[0].weight.data = randn(8, 8)
    assert len(replays) == 8


def test_reduce_overhead_trains_with_fresh_random_numbers(replays):
    w = randn(4096).requires_grad_()
    fast = torch.compile(lambda w: torch.dropout(w, 0.5, True), backend="gpucg",
                         mode="reduce-overhead")  # fmt: skip
    results = [fast(w) for _ in range(4)]
    for y in results:
        assert_close(torch.autograd.grad(y.sum(), w), ((y != 0) * 2.0,))
    assert len({tuple((y != 0).tolist()) for y in results}) == 4
    assert len(replays) == 6


@pytest.mark.parametrize("waits", [False, True])
def test_an_eager_operator_is_replayed_unless_it_waits(replays, caplog, waits):
    @torch.library.custom_op(f"test_cuda::shift_{waits}", mutates_args=())
    def shift(x: torch.Tensor) -> torch.Tensor:
        return x + (x[0].item() if waits else x[0])

    shift.register_fake(torch.empty_like)
    fast = torch.compile(lambda x: shift(x * 2) * 3, backend="gpucg", mode="reduce-overhead")
    for x in [randn(6) for _ in range(3)]:
        assert_close(fast(x), (x + x[0]) * 6)
    assert (len(replays), "waits for the GPU" in caplog.text) == (0 if waits else 2, waits)


def test_reduce_overhead_gives_way_to_the_callers_capture(replays):
    fast, x = torch.compile(lambda x: x + 1, backend="gpucg", mode="reduce-overhead"), randn(7)
    fast(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = fast(x)
    x.fill_(1)
    graph.replay()
    assert (y.tolist(), len(replays)) == ([2] * 7, 1)
