"""Written-out attention in training."""

import pytest
import torch
import torch.nn.functional as F
from compiling import Spy, noise
from torch.utils.checkpoint import checkpoint

LENGTH, HEAD = 40, 16
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def earlier(q):
    places = torch.arange(q.shape[-2], device=q.device)
    return places <= places[:, None]


def plain(q, k, v):
    return (q @ k.mT / 4).softmax(-1) @ v


def causal(q, k, v):
    scores = (q @ k.mT / 4).masked_fill(~earlier(q), -torch.inf)
    return scores.softmax(-1, dtype=torch.promote_types(q.dtype, torch.float32)).to(v.dtype) @ v


def capped(q, k, v):
    return (torch.tanh(q @ k.mT / 8) * 2).softmax(-1) @ v


def by_einsum(q, k, v):
    scores = torch.einsum("bhqd,bhkd->bhqk", q / 4, k)
    return torch.einsum("bhqk,bhkd->bqhd", scores.softmax(-1), v)


def transposed(q, k, v):
    return v.mT @ (k @ q.mT / 4).softmax(-2)


def added(q, k, v):
    q, k, v = (each.flatten(0, 1) for each in (q, k, v))
    bias = earlier(q).to(q.dtype).expand(q.shape[0], -1, -1)
    return torch.baddbmm(bias, q, k.mT, beta=2, alpha=0.25).softmax(-1) @ v


def safe(q, k, v):
    scores = (q @ k.mT / 4).masked_fill(earlier(q), -torch.inf)  # The last row has no keys.
    return torch.ops.aten._safe_softmax(scores, -1) @ v


def finitely_masked(q, k, v):
    scores = torch.where(earlier(q), torch.finfo(q.dtype).min, q @ k.mT / 4)
    return scores.softmax(-1) @ v


def gated(q, k, v):
    return (q @ k.mT / 4).softmax(-1).masked_fill(earlier(q), 0) * 1.5 @ v


def checkpointed(q, k, v):
    return checkpoint(plain, q, k, v, use_reentrant=False)


def heads(dtype=torch.float32, device="cpu", length=LENGTH):
    parts = noise(3, 2, 2, length, HEAD).to(device, dtype)
    return [part.clone().requires_grad_() for part in parts]


def train(function, inputs):
    """The result and the gradients, and how many elements the largest saved tensor has."""
    saved = [0]
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor.numel()) or tensor, lambda tensor: tensor
    ):
        result = function(*inputs)
    weights = noise(*result.shape).bfloat16().to(result)
    return [result, *torch.autograd.grad(result, inputs, weights)], max(saved)


def assert_as_exact_as_eager(got, function, inputs):
    exact, _ = train(function, [each.detach().double().requires_grad_() for each in inputs])
    eager, _ = train(function, inputs)
    for ours, theirs, right in zip(got, eager, exact, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert (ours - right).norm() <= 2 * (theirs - right).norm()


def stores_no_scores(spy):
    schedules = [program.stage("schedule") for program in spy.programs]
    counts = [schedule.count("which never stores") for schedule in schedules]
    return counts[0] == 1 and counts[1] >= 3 and "not attention" not in "".join(schedules)


def compiled(function, device, dynamic=False, **options):
    spy = Spy(**options)
    if device == "cpu":
        return spy, spy.compile(function, dynamic)
    torch.compiler.reset()
    return None, torch.compile(
        function, backend="gpucg", fullgraph=True, dynamic=dynamic, options={"fallback": False}
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (plain, torch.float32),
        (causal, torch.bfloat16),
        (capped, torch.float16),
        (by_einsum, torch.bfloat16),
        (transposed, torch.bfloat16),
        (added, torch.bfloat16),
        (safe, torch.bfloat16),
        (finitely_masked, torch.float16),
        (gated, torch.bfloat16),
        (checkpointed, torch.bfloat16),
    ],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_no_scores_are_saved_or_stored(function, dtype, device):
    inputs = heads(dtype, device)
    spy, ours = compiled(function, device)
    got, largest = train(ours, inputs)
    assert_as_exact_as_eager(got, function, inputs)
    assert largest <= inputs[0].numel()
    assert not spy or stores_no_scores(spy)


def test_a_causal_mask_skips_tiles_at_any_length():
    spy, ours = compiled(causal, "cpu", dynamic=None)
    for length in (LENGTH, 24, 33):
        inputs = heads(torch.bfloat16, length=length)
        got, largest = train(ours, inputs)
        assert_as_exact_as_eager(got, causal, inputs)
        assert largest <= inputs[0].numel()
    assert spy.graph_count == 2
    assert all("skipping masked" in program.stage("schedule") for program in spy.programs)


def test_under_autocast():
    def function(q, k, v):
        with torch.autocast("cpu", torch.bfloat16):
            return plain(q, k, v)

    spy, ours = compiled(function, "cpu")
    assert_as_exact_as_eager(train(ours, heads())[0], function, heads())
    assert stores_no_scores(spy)


@pytest.mark.parametrize("device", DEVICES)
def test_both_directions_drop_the_same_weights(device):
    def function(q, k, v):
        return F.dropout((q @ k.mT / 4).softmax(-1), 0.5) @ v

    q, k, _ = heads(device=device)
    v = torch.eye(LENGTH, device=device).repeat(2, 2, 1, 1).requires_grad_()  # Shows the weights.
    spy, ours = compiled(function, device)
    got, largest = train(ours, [q, k, v])
    kept = got[0] != 0
    assert 0.45 < kept.float().mean() < 0.55
    want, _ = train(lambda q, k, v: (q @ k.mT / 4).softmax(-1) * kept * 2 @ v, [q, k, v])
    torch.testing.assert_close(got, want)
    assert largest <= v.numel()
    assert not spy or (stores_no_scores(spy) and "bool[" not in spy.programs[1].stage("host"))


@pytest.mark.parametrize("is_written_out", [True, False])
def test_both_directions_round_a_large_bias_alike(is_written_out):
    def function(q, k, v, slopes):
        bias = slopes * torch.arange(1000, 1000 + LENGTH).to(q.dtype)
        if is_written_out:
            return (q @ k.mT / 4 + bias).softmax(-1) @ v
        return F.scaled_dot_product_attention(q, k, v, bias.expand(2, 2, LENGTH, LENGTH))

    inputs, slopes = heads(torch.bfloat16), torch.tensor([[[0.7]], [[0.3]]]).bfloat16()
    _, ours = compiled(function, "cpu")
    got, _ = train(lambda *qkv: ours(*qkv, slopes), inputs)
    bias = (slopes * torch.arange(1000, 1000 + LENGTH).bfloat16()).double()
    exact = [each.detach().double().requires_grad_() for each in inputs]
    want, _ = train(lambda q, k, v: (q @ k.mT / 4 + bias).softmax(-1) @ v, exact)
    for ours, right in zip(got, want, strict=True):
        assert (ours - right).norm() <= 0.02 * right.norm()


def with_learned_bias(q, k, v):
    return (q @ k.mT / 4 + v[..., :1].mT).softmax(-1) @ v


def squared(q, k, v):
    return (q @ k.mT / 4).softmax(-1).square() @ v


def along_the_queries(q, k, v):
    return (q @ k.mT / 4).softmax(-2) @ v


def with_entropy(q, k, v):
    weights = (q @ k.mT / 4).softmax(-1)
    return weights @ v + (weights * weights.log()).sum(-1, keepdim=True)


def with_gradient(forward, backward):
    class Step(torch.autograd.Function):
        @staticmethod
        def forward(_, weights):
            return forward(weights)

        @staticmethod
        def backward(_, gradient):
            return backward(gradient)

    return lambda q, k, v: Step.apply((q @ k.mT / 4).softmax(-1)) @ v


def hooked(q, k, v):
    weights = (q @ k.mT / 4).softmax(-1)
    weights.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
    return weights @ v


def masked_unseen(q, k, v):
    weights = (q @ k.mT / 4).softmax(-1).clone()
    with torch.no_grad():
        weights.mul_(earlier(q))
    return weights @ v


OTHERS = [with_learned_bias, squared, along_the_queries, with_entropy, hooked, masked_unseen]
OTHERS += [
    with_gradient(lambda p: p * 1, lambda g: g * -1),
    with_gradient(lambda p: p * earlier(p), lambda g: g.clone()),
    with_gradient(lambda p: p.clone(), lambda g: g.transpose(0, 1)),
]


@pytest.mark.parametrize(
    "function", [plain, by_einsum, lambda q, k, v: plain(q[0, 0], k[0, 0], v[0, 0])]
)
def test_the_caller_may_overwrite_the_result(function):
    ours = Spy().compile(function)
    got, largest = train(lambda *qkv: ours(*qkv).add_(1), heads())
    torch.testing.assert_close(got, train(lambda *qkv: function(*qkv).add_(1), heads())[0])
    assert largest <= heads()[0].numel()


@pytest.mark.parametrize("function", OTHERS)
def test_what_needs_more_of_the_scores_is_still_right(function):
    got, _ = train(Spy().compile(function), heads())
    torch.testing.assert_close(got, train(function, heads())[0])
