"""Holds the random operators to their distributions. The seeds are fixed, so no test is flaky."""

import math

import torch
from test_operators import results_of
from torch import distributions

COUNT = 4096
# Kolmogorov's bound, which a true sample passes 999 times in 1000.
BOUND = 1.95 / math.sqrt(COUNT)


def draw(folder, cases, **inputs):
    inputs |= {"seeds": torch.arange(len(cases)) * 7919 - 3, "x": torch.ones(COUNT)}
    statements = [f"= {case.replace('@', f'seed=seeds[{i}]')}" for i, case in enumerate(cases)]
    return results_of(folder, statements, inputs, {"N": COUNT})


def test_continuous_distributions(tmp_path):
    laws = {
        "rand([N], @)": distributions.Uniform(0, 1),
        "rand_like(x, dtype=f64, @)": distributions.Uniform(0, 1),
        "uniform(x, -2, 3, @)": distributions.Uniform(-2, 3),
        "randn([2, N // 2], @)": distributions.Normal(0, 1),
        "randn_like(f64(x), @)": distributions.Normal(0, 1),
        "normal(x, 3, @)": distributions.Normal(1, 3),
        "normal(2, 0.5, [N], @)": distributions.Normal(2, 0.5),
        "normal_functional(f16(x), 1, 2, @)": distributions.Normal(1, 2),
        "log_normal(x, 0.5, 1, @)": distributions.LogNormal(0.5, 1),
        "exponential(x, 2, @)": distributions.Exponential(2),
        "cauchy(x, 1, 2, @)": distributions.Cauchy(1, 2),
    }
    steps = (torch.arange(COUNT) + 0.5) / COUNT
    for values, (case, law) in zip(draw(tmp_path, laws), laws.items(), strict=True):
        shares = law.cdf(values.flatten().double())
        assert (shares.sort().values - steps).abs().max() < BOUND, case
        assert torch.corrcoef(torch.stack([shares[1:], shares[:-1]]))[0, 1].abs() < 2 * BOUND, case


def test_discrete_distributions(tmp_path):
    weights = [0.1, 0, 0.6, 0.3]
    laws = {
        "randint(3, [N], @)": [1 / 3] * 3,
        "randint(-2, 2, [N], @) + 2": [1 / 4] * 4,
        "randint_like(x, 5, @)": [1 / 5] * 5,
        "randint(-9223372036854775807, 9223372036854775807, [N], @) > 0": [0.5, 0.5],
        "bernoulli(x * 0.3, @)": [0.7, 0.3],
        "bernoulli(bool(x), 0.9, @)": [0.1, 0.9],
        "clamp_max(geometric(x, 0.25, @), 3)": [0, 0.25, 0.1875, 0.5625],
        "native_dropout(x, 0.2, true, @)[1]": [0.2, 0.8],
        "coarse_dropout(x, 0.2, true, @)[1]": [0.2, 0.8],
        "coarse_dropout(x, 1, true, @)[0]": [1],
        "dropout(x, 0.75, @)": [0.75, 0, 0, 0, 0.25],
        "dropout(x, 1, @)": [1],
        "dropout(x, 0.5, false)": [0, 1],
        "multinomial(w, N, true, @)": weights,
        "multinomial(expand(w, [N, 4]), 1, @)": weights,
        "multinomial(expand(w, [N, 4]), 3, @)[:, 0]": weights,
    }
    results = draw(tmp_path, laws, w=torch.tensor(weights) * 5)
    for values, (case, law) in zip(results, laws.items(), strict=True):
        shares = values.flatten().long().bincount() / COUNT
        assert [share > 0 for share in shares] == [share > 0 for share in law], case
        assert (shares - torch.tensor(law)).abs().max() < BOUND, case


def test_coarse_dropout_has_no_pattern_along_rows_or_columns(tmp_path):
    side = 512
    [mask] = draw(tmp_path, [f"coarse_dropout(ones([{side}, {side}]), 0.5, true, @)[1]"])
    signs = mask.double() * 2 - 1
    # The power at each frequency is exponential, with a mean of 1.
    assert torch.fft.fft2(signs).abs().square().max() / side**2 < math.log(1000 * side**2)
    for lines in (signs, signs.T):
        assert (lines @ lines.T).fill_diagonal_(0).abs().max() < 6 * math.sqrt(side)


def test_bounds_positions_and_permutations(tmp_path):
    cases = ["rand([N], bf16, @)", "randperm(N, @)", "rand([N], @)"]
    cases += ["rand([4, N // 4], seed=seeds[2])", "rand([N], seed=seeds[0])"]
    narrow, order, flat, folded, wide = draw(tmp_path, cases)
    assert (wide.bfloat16() == 1).any()
    assert narrow.min() >= 0
    assert narrow.max() < 1
    assert order.sort().values.tolist() == list(range(COUNT))
    assert abs((order[1:] > order[:-1]).double().mean() - 0.5) < BOUND
    assert torch.equal(flat, folded.flatten())
    assert (flat != wide).all()
