#include "ir/eval/evaluate.h"

#include <algorithm>
#include <set>

#include <gtest/gtest.h>

#include "ir/eval/evaluator.h"
#include "sketch.h"

namespace gpucg::eval {
namespace {

using Values = std::vector<double>;

Values resultOf(const Sketch& s, const std::vector<HostTensor>& inputs) {
  return valuesOf(evaluate(s.module, {}, inputs).back());
}

std::string errorOf(const Sketch& s, const std::vector<HostTensor>& inputs,
                    const SizeValues& sizes = {}) {
  try {
    evaluate(s.module, sizes, inputs);
  } catch (const Error& error) {
    return fmt::format("{}{}: {}", error.kind() == ErrorKind::BadInput ? "" : "internal ",
                       error.location().line, error.what());
  }
  return "";
}

double reduced(Reducer reducer, Type type, const Values& values) {
  Sketch s;
  const BufferId x = s.input("x", type, {std::ssize(values)});
  s.output(s.tensor({}, {std::ssize(values)}, [&](Body& n) {
    std::vector<NodeId> operands = {n.at(x, {n.k})};
    if (reducer >= Reducer::ArgMax) operands.push_back(n.index(n.k));
    return n.reduce(reducer, operands);
  }));
  return resultOf(s, {s.holding(x, values)})[0];
}

TEST(Evaluate, Reduces) {
  EXPECT_EQ(reduced(Reducer::Sum, Type::F32, {0x1p30, 1, -0x1p30}), 1);
  EXPECT_EQ(reduced(Reducer::Sum, Type::F32, {1, -kInfinity}), -kInfinity);
  EXPECT_TRUE(std::isnan(reduced(Reducer::Sum, Type::F32, {kInfinity, -kInfinity})));
  EXPECT_EQ(reduced(Reducer::Sum, Type::F32, {}), 0);
  EXPECT_EQ(reduced(Reducer::Sum, Type::I8, {100, 100}), -56);
  EXPECT_EQ(reduced(Reducer::Prod, Type::F16, {2, -3, 0.5}), -3);
  EXPECT_EQ(reduced(Reducer::Prod, Type::I32, {}), 1);
  EXPECT_EQ(reduced(Reducer::Max, Type::I16, {-7, -5}), -5);
  EXPECT_TRUE(std::isnan(reduced(Reducer::Min, Type::F64, {1, kNaN, 0})));
  EXPECT_EQ(reduced(Reducer::Any, Type::Bool, {0, 1}), 1);
  EXPECT_EQ(reduced(Reducer::All, Type::Bool, {0, 1}), 0);
  EXPECT_EQ(reduced(Reducer::ArgMax, Type::F32, {-1, -0.0, 0, -2}), 1);
  EXPECT_EQ(reduced(Reducer::ArgMin, Type::F32, {-kInfinity, kNaN, kNaN}), 1);
  EXPECT_EQ(reduced(Reducer::ArgMin, Type::I32, {4, -3, -3}), 1);
}

TEST(Evaluate, JoinsThePartsOfALongReduction) {
  Values values(50'000, 1);
  values[20'000] = values[40'000] = 3;
  EXPECT_EQ(reduced(Reducer::Sum, Type::F32, values), 50'004);
  EXPECT_EQ(reduced(Reducer::Prod, Type::F32, values), 9);
  EXPECT_EQ(reduced(Reducer::Max, Type::F32, values), 3);
  EXPECT_EQ(reduced(Reducer::ArgMax, Type::F32, values), 20'000);
}

TEST(Evaluate, MultipliesMatricesWithInfinitiesToo) {
  Sketch s;
  const BufferId a = s.input("a", Type::F16, {2, 3});
  const BufferId b = s.input("b", Type::F16, {3, 2});
  s.output(s.matmul(a, b));
  const HostTensor right = s.holding(b, {1, 2, 3, 4, 5, -6});
  EXPECT_EQ(resultOf(s, {s.holding(a, {1, 2, 3, 4, 5, 6}), right}), Values({22, -8, 49, -8}));
  EXPECT_EQ(resultOf(s, {s.holding(a, {1, 2, 3, 4, 5, kInfinity}), right}),
            Values({22, -8, kInfinity, -kInfinity}));
}

TEST(Evaluate, RoundsToSixteenBitsOnlyWhereItMust) {
  for (const bool rounds : {false, true}) {
    Sketch s;
    const BufferId x = s.input("x", Type::F32, {});
    const BufferId narrow =
        s.tensor({}, {}, [&](Body& n) { return n.cast(n.at(x, {}), Type::BF16, rounds); });
    s.output(s.tensor({}, {}, [&](Body& n) { return n.cast(n.at(narrow, {}), Type::F32); }));
    EXPECT_EQ(resultOf(s, {s.holding(x, {257})})[0], rounds ? 256 : 257);
  }
}

TEST(Evaluate, ReadsOnlyUnderTheGuard) {
  for (const bool isGuarded : {true, false}) {
    Sketch s;
    const BufferId x = s.input("x", Type::I32, {3});
    s.output(s.tensor({8}, {}, [&](Body& n) {
      const NodeId inside = n.test(lessEqual(2, n.i));
      const Index subscript = isGuarded ? mod(floorDiv(n.i, 2) * n.i, 3) : n.i - 2;
      return n.apply(Scalar::Select,
                     {inside, n.at(x, {subscript}, inside), n.number(Type::I32, -1)});
    }));
    const std::vector<HostTensor> inputs = {s.holding(x, {10, 11, 12})};
    if (isGuarded) {
      EXPECT_EQ(resultOf(s, inputs), Values({-1, -1, 12, 10, 12, 11, 10, 10}));
    } else {
      EXPECT_TRUE(errorOf(s, inputs).starts_with("internal 0: subscript 0 of x is"));
    }
  }
}

TEST(Evaluate, GathersFromComputedTensorsAtComputedPlaces) {
  Sketch s;
  const BufferId x = s.input("x", Type::I64, {3, 2});
  const BufferId sums =
      s.tensor({3}, {2}, [&](Body& n) { return n.reduce(Reducer::Sum, {n.at(x, {n.i, n.k})}); });
  s.output(s.tensor({1}, {}, [&](Body& n) {
    return n.gather(sums, Index::loaded(n.gather(sums, Index::loaded(n.at(sums, {n.i})))));
  }));
  EXPECT_EQ(resultOf(s, {s.holding(x, {1, 1, 30, 12, 3, -2})}), Values({42}));
  EXPECT_EQ(errorOf(s, {s.holding(x, {1, 1, 30, 12, 3, 0})}), "3: a check failed");
}

TEST(Evaluate, RejectsArgumentsThatDoNotFit) {
  Sketch s;
  const Index size = Index::size("N");
  const BufferId x = s.input("x", Type::U8, {size});
  s.output(s.tensor({size}, {}, [&](Body& n) { return n.at(x, {n.i}); }));
  s.module.requirements = {{{divisible(size, 2)}, "N must be even", {2, 1}}};
  const HostTensor two = {Type::U8, {2}, std::vector<std::byte>(2)};
  EXPECT_EQ(errorOf(s, {two}, {{"N", 2}}), "");
  EXPECT_EQ(errorOf(s, {{Type::U8, {0}, {}}}, {{"N", 0}}), "");
  EXPECT_EQ(errorOf(s, {two}, {{"N", 3}}), "2: N must be even (N = 3)");
  EXPECT_EQ(errorOf(s, {two}, {{"N", 4}}), "0: x must be u8[4], but is u8[2]");
  EXPECT_EQ(errorOf(s, {{Type::U8, {2}, {}}}, {{"N", 2}}), "0: x must have 2 bytes, but has 0");
  EXPECT_EQ(errorOf(s, {}, {{"N", 2}}), "0: sketch takes 1 inputs, but got 0");
}

TEST(Evaluate, FollowsADeepChainWithSharedParts) {
  constexpr int kDepth = 20'000;
  Sketch s;
  BufferId last = s.input("x", Type::I64, {2});
  for (int depth = 0; depth < kDepth; ++depth) {
    last = s.tensor({2}, {}, [&](Body& n) {
      const NodeId larger = n.apply(Scalar::Max, {n.at(last, {n.i}), n.at(last, {1 - n.i})});
      return n.apply(Scalar::Add, {larger, n.index(n.i)});
    });
  }
  s.output(last);
  EXPECT_EQ(resultOf(s, {s.holding(0, {0, 0})}), Values({kDepth - 1, kDepth}));
}

TEST(Evaluator, ComputesOnlyWhatASampleNeeds) {
  constexpr std::int64_t kRows = 1LL << 30;
  constexpr std::int64_t kColumns = 512;
  constexpr std::int64_t kTerms = 16;
  Sketch s;
  const auto ones = [](Body& n) { return n.number(Type::F16, 1); };
  const BufferId a = s.tensor({kRows, kTerms}, {}, ones);
  const BufferId y = s.output(s.softmax(s.matmul(a, s.tensor({kTerms, kColumns}, {}, ones))));
  const SizeValues sizes;
  Evaluator evaluator(s.module, sizes, {}, Doubt::Fails);
  const std::vector<std::int64_t> elements = {0, 1, kRows * kColumns - 1};
  for (const Estimate& result : evaluator.compute(y, elements)) {
    EXPECT_EQ(result.real.value, 1.0 / kColumns);
  }
  EXPECT_LT(evaluator.work(), kColumns * kTerms * 20);
}

TEST(RandomInputs, FloatsAreStandardNormal) {
  for (const Type type : {Type::F16, Type::BF16, Type::F32, Type::F64}) {
    Sketch s;
    const Values values = valuesOf(randomInput(s.module, {}, s.input("x", type, {100'000}), 1));
    const auto moment = [&](int power) {
      double sum = 0;
      for (const double value : values) sum += std::pow(value, power);
      return sum / static_cast<double>(values.size());
    };
    EXPECT_NEAR(moment(1), 0, 0.02);
    EXPECT_NEAR(moment(2), 1, 0.02);
    EXPECT_NEAR(moment(4), 3, 0.15);
  }
}

TEST(RandomInputs, DependOnTheSeedAndTheName) {
  Sketch s;
  const BufferId x = s.input("x", Type::F32, {50'000});
  const BufferId y = s.input("y", Type::F32, {50'000});
  const auto bytes = [&](BufferId id, int seed) {
    return randomInput(s.module, {}, id, seed).bytes;
  };
  EXPECT_TRUE(bytes(x, 1) == bytes(x, 1));
  EXPECT_FALSE(bytes(x, 1) == bytes(x, 2));
  EXPECT_FALSE(bytes(x, 1) == bytes(y, 1));
}

TEST(RandomInputs, IntegersCoverTheirLegalValues) {
  constexpr BufferId kIds = 0;
  constexpr BufferId kTable = 1;
  struct Case {
    Type type;
    double least, greatest;
    std::size_t distinct;
    NodeId (*use)(Body&, NodeId);
  };
  const std::vector<Case> cases = {
      {Type::I32, -50, 50, 101, [](Body&, NodeId id) { return id; }},
      {Type::U8, 0, 50, 51, [](Body&, NodeId id) { return id; }},
      {Type::I32, 0, 299, 300,
       [](Body& n, NodeId id) { return n.gather(kTable, Index::loaded(id)); }},
      {Type::I8, 0, 127, 128,
       [](Body& n, NodeId id) { return n.gather(kTable, Index::loaded(id)); }},
      {Type::I64, 10, 158, 149,
       [](Body& n, NodeId id) {
         return n.gather(kTable, 2 * Index::loaded(id) + mod(n.i, 3) - 20);
       }},
      {Type::I16, -51, 51, 102, [](Body& n, NodeId id) { return n.checkedQuotient(id, id); }},
      {Type::U8, 1, 51, 51, [](Body& n, NodeId id) { return n.checkedQuotient(id, id); }},
      {Type::I64, 1, 51, 51,
       [](Body& n, NodeId id) {
         return n.checkedQuotient(id, n.apply(Scalar::Add, {id, n.at(kIds, {0, 0})}));
       }},
  };
  for (const Case& c : cases) {
    Sketch s;
    s.input("ids", c.type, {100, 50});
    s.input("table", Type::F32, {300});
    const BufferId view = s.tensor({5000}, {}, [](Body& n) {
      return n.cast(n.at(kIds, {mod(n.i, 100), floorDiv(n.i, 100)}), Type::I64);
    });
    s.output(s.tensor({5000}, {}, [&](Body& n) { return c.use(n, n.at(view, {n.i})); }));
    const std::vector<HostTensor> inputs = s.randomInputs();
    const Values values = valuesOf(inputs[kIds]);
    EXPECT_EQ(errorOf(s, inputs), "");
    EXPECT_EQ(std::ranges::min(values), c.least);
    EXPECT_EQ(std::ranges::max(values), c.greatest);
    EXPECT_EQ(std::set(values.begin(), values.end()).size(), c.distinct);
  }
}

}  // namespace
}  // namespace gpucg::eval
