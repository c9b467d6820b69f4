#include "ir/eval/check.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <gtest/gtest.h>

#include "ir/eval/evaluate.h"
#include "ir/eval/reduction.h"
#include "ir/eval/sample.h"
#include "sketch.h"

namespace gpucg::eval {
namespace {

using Values = std::vector<double>;

/// The check reads only the loads and stores of a fused nest.
loop::Nest kernel(const std::vector<BufferId>& loads, const std::vector<BufferId>& stores) {
  loop::Nest nest;
  for (const BufferId id : loads)
    nest.nodes.push_back({.kind = loop::NodeKind::Load, .buffer = id});
  for (const BufferId id : stores) nest.stores.push_back({.buffer = id});
  return nest;
}

loop::Module fusedAs(const Sketch& s, std::vector<loop::Nest> kernels) {
  loop::Module fused = {.buffers = s.module.buffers};
  fused.nests = std::move(kernels);
  return fused;
}

CheckReport checkOutput(const Sketch& s, const std::vector<HostTensor>& inputs, const Values& got,
                        const CheckOptions& options = {}) {
  const BufferId y = s.module.outputs[0];
  return check(s.module, s.module, {}, inputs, {{y, s.holding(y, got)}}, options);
}

float truncatedSum(float a, float b) {
  const double exact = static_cast<double>(a) + b;
  const auto rounded = static_cast<float>(exact);
  return std::abs(rounded) > std::abs(exact) ? std::nextafter(rounded, 0.0F) : rounded;
}

class Matmul : public testing::Test {
 protected:
  static constexpr int kSide = 24;
  static constexpr int kTerms = 256;

  Matmul() {
    const BufferId a = s.input("a", Type::BF16, {kSide, kTerms});
    s.output(s.matmul(a, s.input("b", Type::BF16, {kTerms, kSide})));
    inputs = s.randomInputs();
  }

  /// `add` takes the sum so far, a product and its place.
  Values multiply(float (*add)(float, float, int)) const {
    const Values a = valuesOf(inputs[0]);
    const Values b = valuesOf(inputs[1]);
    Values y;
    for (int e = 0; e < kSide * kSide; ++e) {
      float sum = 0;
      for (int k = 0; k < kTerms; ++k) {
        sum = add(sum, static_cast<float>(a[e / kSide * kTerms + k] * b[k * kSide + e % kSide]), k);
      }
      y.push_back(sum);
    }
    return y;
  }

  static float plainly(float sum, float term, int /*place*/) { return sum + term; }

  Sketch s;
  std::vector<HostTensor> inputs;
};

TEST_F(Matmul, PassesRoundedAndTruncatedSums) {
  const CheckReport report = checkOutput(s, inputs, multiply(plainly));
  EXPECT_TRUE(toString(report).starts_with("passed: all 576 elements, worst error"));
  const Values truncated = multiply([](float sum, float x, int) { return truncatedSum(sum, x); });
  EXPECT_TRUE(checkOutput(s, inputs, truncated).passed());
}

TEST_F(Matmul, FailsADroppedTermAlmostEverywhere) {
  const Values y = multiply([](float sum, float x, int k) { return k == 255 ? sum : sum + x; });
  const CheckReport report = checkOutput(s, inputs, y);
  EXPECT_GT(report.wrong, kSide * kSide * 3 / 4);
  EXPECT_GT(report.worstShare, 1);
}

TEST_F(Matmul, FailsASixteenBitAccumulator) {
  const Values y = multiply(
      [](float sum, float x, int) { return static_cast<float>(roundTo(Type::BF16, sum + x)); });
  EXPECT_GT(checkOutput(s, inputs, y).wrong, kSide * kSide / 2);
}

TEST_F(Matmul, FindsASwap) {
  Values y = multiply(plainly);
  std::swap(y[5 * kSide + 7], y[7 * kSide + 5]);
  const CheckReport report = checkOutput(s, inputs, y);
  EXPECT_EQ(toString(report), "failed: 2 wrong in all 576 elements");
  EXPECT_EQ(report.mismatch.value_or(Mismatch()).subscripts, Shape({5, 7}));
}

TEST_F(Matmul, SamplesEveryCornerOnAnyBudget) {
  for (const int corner : {0, kSide - 1, kSide * (kSide - 1), kSide * kSide - 1}) {
    Values y = multiply(plainly);
    y[corner] = kNaN;
    EXPECT_EQ(toString(checkOutput(s, inputs, y, {.budget = 0})),
              "failed: 1 wrong in 4 of 576 elements sampled");
  }
}

TEST_F(Matmul, SamplesTheLastRowAndColumn) {
  for (const bool isRow : {true, false}) {
    Values y = multiply(plainly);
    for (int n = 1; n < kSide - 1; ++n)
      y[isRow ? kSide * (kSide - 1) + n : kSide * (n + 1) - 1] = 0;
    const CheckReport report = checkOutput(s, inputs, y, {.budget = 30'000});
    EXPECT_TRUE(report.sampled());
    EXPECT_FALSE(report.passed());
  }
}

TEST(Sample, VisitsEachElementOnce) {
  for (const Shape& shape :
       std::vector<Shape>{{}, {1}, {3}, {100}, {7, 1, 12}, {4, 0}, {2, 2, 9}}) {
    Sample sample(shape, 5);
    std::vector<std::int64_t> seen;
    for (auto added = sample.grow(1); !added.empty(); added = sample.grow(1)) {
      seen.insert(seen.end(), added.begin(), added.end());
    }
    std::ranges::sort(seen);
    std::vector<std::int64_t> all(countOf(shape));
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(seen, all);
  }
}

TEST(Sample, GrowsWhereThatIsCheap) {
  constexpr std::int64_t kColumns = 1000;
  Sample sample({1000, kColumns}, 0);
  std::set<std::int64_t> rows;
  for (auto added = sample.grow(10'000); !added.empty(); added = sample.grow(10'000)) {
    std::int64_t cost = 0;
    for (const std::int64_t e : added) cost += rows.insert(e / kColumns).second ? 1'000'000 : 1;
    sample.charge(cost);
  }
  EXPECT_EQ(rows, std::set<std::int64_t>({0, 999}));
  EXPECT_EQ(sample.size(), 2 * kColumns);
}

TEST(Sum, HasNoBoundIfSomeOrderLosesEverything) {
  const SumTotals ones = {0x1p25, 0x1p25, 0x1p25, 0x1p25};
  EXPECT_FALSE(estimateSum(ones, 1 << 25, Type::F32, false).isFinite());
  EXPECT_FALSE(estimateSum(ones, 1 << 25, Type::F64, false).allows(0x1p25 - 1));
}

TEST(Check, AllowsTheDriftOfALongSum) {
  constexpr int kTerms = 100'000;
  Sketch s;
  const BufferId x = s.input("x", Type::F32, {kTerms});
  s.output(
      s.tensor({}, {kTerms}, [&](Body& n) { return n.reduce(Reducer::Sum, {n.at(x, {n.k})}); }));
  const std::vector<HostTensor> inputs = {s.holding(x, Values(kTerms, 0.1))};
  float sum = 0;
  for (int k = 0; k < kTerms; ++k) sum += 0.1F;
  EXPECT_TRUE(checkOutput(s, inputs, {sum}).passed());
  EXPECT_FALSE(checkOutput(s, inputs, {10'100}).passed());
}

TEST(Check, PassesAnOnlineSoftmaxButNotAShortOne) {
  constexpr int kColumns = 500;
  Sketch s;
  s.output(s.softmax(s.input("x", Type::F32, {1, kColumns})));
  const std::vector<HostTensor> inputs = s.randomInputs();
  const Values x = valuesOf(inputs[0]);
  for (const int summed : {kColumns, kColumns - 1}) {
    float top = -std::numeric_limits<float>::infinity();
    float total = 0;
    for (int k = 0; k < summed; ++k) {
      const float next = std::max(top, static_cast<float>(x[k]));
      total = total * std::exp(top - next) + std::exp(static_cast<float>(x[k]) - next);
      top = next;
    }
    Values y;
    for (const double value : x)
      y.push_back(std::exp(static_cast<float>(value) - top) * (1 / total));
    EXPECT_EQ(checkOutput(s, inputs, y).wrong, summed == kColumns ? 0 : kColumns);
  }
}

TEST(Check, AllowsWhatTheTypesExplainAndNoMore) {
  struct Case {
    Values x, allowed, refused;
    NodeId (*define)(Body&, NodeId, NodeId);
  };
  const std::vector<Case> cases = {
      {{1, 0x1p-23},
       {1 + 0x1p-23},
       {1, 1 + 0x1p-22, kNaN},
       [](Body& n, NodeId a, NodeId b) { return n.apply(Scalar::Add, {a, b}); }},
      {{kInfinity, kInfinity},
       {kNaN},
       {0, kInfinity},
       [](Body& n, NodeId a, NodeId b) { return n.apply(Scalar::Sub, {a, b}); }},
      // The product may be fused into the subtraction.
      {{1 + 0x1p-12, 1 + 0x1p-11},
       {0, 0x1p-24},
       {-0x1p-24, 0x1p-22},
       [](Body& n, NodeId a, NodeId b) {
         return n.apply(Scalar::Sub, {n.apply(Scalar::Mul, {a, a}), b});
       }},
      {{0, 0},
       {1 + 0x1p-21},
       {1 + 0x1p-18},
       [](Body& n, NodeId a, NodeId) { return n.apply(Scalar::Exp, {a}); }},
      {{0, 0},
       {1 + 0x1p-14},
       {1 + 0x1p-13},
       [](Body& n, NodeId a, NodeId) { return n.apply(Scalar::Exp, {a}, true); }},
      {{257, 0},
       {256, 257},
       {258},
       [](Body& n, NodeId a, NodeId) { return n.cast(n.cast(a, Type::BF16), Type::F32); }},
      {{257, 0},
       {256},
       {257},
       [](Body& n, NodeId a, NodeId) { return n.cast(n.cast(a, Type::BF16, true), Type::F32); }},
      {{6, 3},
       {1, 2},
       {0, 3},
       [](Body& n, NodeId a, NodeId b) { return n.cast(n.apply(Scalar::Div, {a, b}), Type::I32); }},
      {{7, 3},
       {2},
       {1, 3},
       [](Body& n, NodeId a, NodeId b) { return n.cast(n.apply(Scalar::Div, {a, b}), Type::I32); }},
      {{0, 1},
       {0, 1},
       {2},
       [](Body& n, NodeId a, NodeId b) {
         return n.apply(Scalar::Lt, {n.apply(Scalar::Exp, {a}), b});
       }},
      {{0, 1.001},
       {1},
       {0},
       [](Body& n, NodeId a, NodeId b) {
         return n.apply(Scalar::Lt, {n.apply(Scalar::Exp, {a}), b});
       }},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(&c - cases.data());
    Sketch s;
    const BufferId x = s.input("x", Type::F32, {2});
    s.output(s.tensor({}, {}, [&](Body& n) { return c.define(n, n.at(x, {0}), n.at(x, {1})); }));
    const std::vector<HostTensor> inputs = {s.holding(x, c.x)};
    for (const double y : c.allowed) EXPECT_TRUE(checkOutput(s, inputs, {y}).passed()) << y;
    for (const double y : c.refused) EXPECT_FALSE(checkOutput(s, inputs, {y}).passed()) << y;
  }
}

TEST(Check, AllowsEitherSideOfANearTieOnly) {
  for (const bool isExact : {true, false}) {
    Sketch s;
    const BufferId x = s.input("x", Type::F32, {4});
    s.output(s.tensor({}, {4}, [&](Body& n) {
      const NodeId value = n.apply(isExact ? Scalar::Abs : Scalar::Exp, {n.at(x, {n.k})});
      return n.reduce(Reducer::ArgMax, {value, n.index(n.k)});
    }));
    const std::vector<HostTensor> inputs = {s.holding(x, {1, 2, 2, 1.999})};
    EXPECT_FALSE(checkOutput(s, inputs, {0}).passed());
    EXPECT_TRUE(checkOutput(s, inputs, {1}).passed());
    EXPECT_EQ(checkOutput(s, inputs, {2}).passed(), !isExact);
    EXPECT_FALSE(checkOutput(s, inputs, {3}).passed());
  }
}

TEST(Check, CountsWhatADoubtfulSubscriptLeavesUnbounded) {
  Sketch s;
  const BufferId x = s.input("x", Type::F32, {2});
  s.output(s.tensor({}, {}, [&](Body& n) {
    return n.gather(x, Index::loaded(n.cast(n.apply(Scalar::Sqrt, {n.at(x, {0})}), Type::I64)));
  }));
  EXPECT_EQ(checkOutput(s, {s.holding(x, {4, 5})}, {5}).unbounded, 1);
  EXPECT_EQ(checkOutput(s, {s.holding(x, {3, 5})}, {5}).unbounded, 0);
  EXPECT_THROW(checkOutput(s, {s.holding(x, {5, 5})}, {5}), Error);
}

/// `h = x + 1` is 257, which rounds to 256, and `y = f32(h)` shows which of the two a kernel used.
TEST(Check, KnowsWhichKernelsMayUseAWideValue) {
  Sketch s;
  const BufferId x = s.input("x", Type::BF16, {});
  const BufferId h = s.tensor({}, {}, [&](Body& n) {
    return n.apply(Scalar::Add, {n.at(x, {}), n.number(Type::BF16, 1)});
  });
  const BufferId y =
      s.output(s.tensor({}, {}, [&](Body& n) { return n.cast(n.at(h, {}), Type::F32); }));
  const auto verdict = [&](std::vector<loop::Nest> kernels, double stored, double result) {
    const CheckReport report =
        check(s.module, fusedAs(s, std::move(kernels)), {}, std::vector{s.holding(x, {256})},
              {{h, s.holding(h, {stored})}, {y, s.holding(y, {result})}});
    return report.mismatch ? fmt::format("{}: {}", report.wrong, toString(*report.mismatch)) : "";
  };
  const loop::Nest first = kernel({x}, {h});
  EXPECT_EQ(verdict({kernel({x}, {h, y})}, 256, 257), "");
  EXPECT_EQ(verdict({first, kernel({x}, {y})}, 256, 257), "");
  EXPECT_EQ(verdict({first, kernel({x, h}, {y})}, 256, 257), "");
  EXPECT_EQ(verdict({first, kernel({h}, {y})}, 256, 256), "");
  EXPECT_EQ(verdict({first, kernel({h}, {y})}, 256, 257), "1: t1[] is 257.0, but should be 256.0");
  EXPECT_EQ(verdict({first, kernel({h}, {y})}, 300, 300), "1: t0[] is 300.0, but should be 256.0");
  EXPECT_EQ(verdict({kernel({x}, {h, y})}, 256, 258),
            "1: t1[] is 258.0, but should be 257.0 (allowed: 256.0 to 257.0)");
}

TEST(Check, StaysTightDownAChainOfKernels) {
  Sketch s;
  BufferId last = s.input("x", Type::BF16, {8, 64});
  const BufferId w = s.input("w", Type::BF16, {64, 64});
  std::vector<HostTensor> inputs = s.randomInputs();
  Sketch layer = s;
  layer.output(layer.matmul(last, w));
  Observed observed;
  HostTensor current = inputs[0];
  for (int depth = 0; depth < 12; ++depth) {
    last = s.matmul(last, w);
    current = evaluate(layer.module, {}, std::vector{current, inputs[1]})[0];
    observed[last] = current;
  }
  s.output(last);
  EXPECT_TRUE(check(s.module, s.module, {}, inputs, observed).passed());
  Values y = valuesOf(current);
  for (double& value : y) value *= 1.02;
  observed[last] = s.holding(last, y);
  EXPECT_GT(check(s.module, s.module, {}, inputs, observed).wrong, 8 * 60);
}

}  // namespace
}  // namespace gpucg::eval
