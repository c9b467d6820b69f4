"""Random numbers."""

import pytest
import torch
import torch.nn.functional as F
from compiling import Spy, check, noise
from torch.utils.checkpoint import checkpoint


def draws(x):
    return torch.rand_like(x), torch.rand_like(x), torch.randn(x.shape), F.dropout(x, 0.25)


def test_numbers_follow_the_seed_and_their_distributions():
    compiled, x = Spy().compile(draws), torch.ones(4096)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    assert all(map(torch.equal, compiled(x), first))
    assert not any(map(torch.equal, second, first))

    uniform, other, normal, dropped = first
    # Each bound is five standard errors or more.
    assert abs(torch.corrcoef(torch.stack([uniform, other]))[0, 1]) < 0.08
    assert abs(uniform.mean() - 0.5) < 0.025
    assert abs(normal.std() - 1) < 0.06
    assert abs((dropped == 0).float().mean() - 0.25) < 0.035


def test_one_randint_serves_a_call():
    compiled, x = Spy().compile(draws), torch.ones(8)
    compiled(x)
    with torch.profiler.profile() as profile:
        compiled(x)
    names = [event.name for event in profile.events()]
    assert names.count("aten::randint") == 1
    assert not {"aten::rand_like", "aten::randn", "aten::native_dropout"} & set(names)


def test_fallback_random_gives_eagers_numbers():
    def function(x):
        return [(y + 1) * x for y in draws(x)], torch.multinomial(x.detach().abs(), 3)

    assert "seeds" not in check(function, (noise(40, grad=True),), fallback_random=True).text


@pytest.mark.parametrize("fallback_random", [False, True])
def test_a_checkpoint_draws_the_same_numbers_again(fallback_random):
    def function(x):
        return checkpoint(lambda x: F.dropout(x, 0.5) * torch.rand_like(x), x, use_reentrant=False)

    x = torch.ones(64, requires_grad=True)
    y = Spy(fallback_random=fallback_random).compile(function)(x)
    y.sum().backward()
    assert 10 < y.count_nonzero() < 54
    torch.testing.assert_close(x.grad, y.detach())


def test_a_checkpointed_operator_that_falls_back_draws_the_same_numbers_again():
    def function(x):
        return checkpoint(lambda x: x * torch.poisson(x.detach() * 9), x, use_reentrant=False)

    x = torch.ones(64, requires_grad=True)
    y = Spy(fallback=True).compile(function)(x)
    y.sum().backward()
    assert y.std() > 1
    torch.testing.assert_close(x.grad, y.detach())
