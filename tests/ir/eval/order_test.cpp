// Scans, sorts and updates: their reference values, and which results the check allows.

#include <algorithm>
#include <numeric>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/eval/check.h"
#include "ir/eval/evaluate.h"
#include "ir/eval/evaluator.h"
#include "ir/eval/philox.h"
#include "ir/eval/reduction.h"
#include "ir/loop/printer.h"
#include "sketch.h"

namespace gpucg::eval {
namespace {

using loop::NodeKind;
using Values = std::vector<double>;

NodeId scan(Body& n, Reducer reducer, const std::vector<NodeId>& operands) {
  const bool picks = reducer == Reducer::ArgMax || reducer == Reducer::ArgMin;
  return n.add({.kind = NodeKind::Scan,
                .type = picks ? Type::I64 : n[operands[0]].type,
                .operands = operands,
                .reducer = reducer});
}

NodeId sortOrder(Body& n, Reducer first, NodeId key) {
  return n.add({.kind = NodeKind::Sort, .operands = {key}, .reducer = first});
}

/// A value that a right kernel may have anywhere within a few ulp.
NodeId inexact(Body& n, NodeId x) { return n.apply(Scalar::Div, {x, n.number(Type::F32, 1)}); }

/// A module with one output, and its inputs.
struct Call : Sketch {
  std::vector<HostTensor> inputs;

  BufferId given(Type type, const Values& values, std::vector<Index> sizes = {}) {
    if (sizes.empty()) sizes = {std::ssize(values)};
    const BufferId id = input("x" + std::to_string(inputs.size()), type, sizes);
    inputs.push_back(holding(id, values));
    return id;
  }

  Values result() const { return valuesOf(evaluate(module, {}, inputs).front()); }

  CheckReport report(const Values& got, const CheckOptions& options = {}) const {
    return check(module, module, {}, inputs, {{module.outputs[0], holding(module.outputs[0], got)}},
                 options);
  }
  bool allows(const Values& got) const { return report(got).passed(); }
};

Call scanOf(Reducer reducer, Type type, const Values& values) {
  Call c;
  const BufferId x = c.given(type, values);
  c.output(c.rows({std::ssize(values)}, 0, [&](Body& n) {
    if (reducer != Reducer::ArgMax) return scan(n, reducer, {n.at(x, {n.k})});
    return scan(n, reducer, {n.at(x, {n.k}), n.index(n.k)});
  }));
  return c;
}

TEST(Scan, GivesEachPrefix) {
  using testing::NanSensitiveFloatEq;
  struct Case {
    Reducer reducer;
    Type type;
    Values values;
    Values wanted;
  };
  for (const auto& [reducer, type, values, wanted] : std::vector<Case>{
           {Reducer::Sum, Type::F32, {}, {}},
           {Reducer::Sum, Type::F32, {7}, {7}},
           {Reducer::Sum, Type::F32, {1, 2, kInfinity, -kInfinity}, {1, 3, kInfinity, kNaN}},
           {Reducer::Sum, Type::I8, {100, 100, 1}, {100, -56, -55}},
           {Reducer::Prod, Type::F64, {2, -3, 0.5}, {2, -6, -3}},
           {Reducer::Max, Type::F16, {1, 0, 2, kNaN, 3}, {1, 1, 2, kNaN, kNaN}},
           {Reducer::ArgMax, Type::F32, {1, 1, 2, kNaN, kNaN}, {0, 0, 2, 3, 3}},
           {Reducer::Any, Type::Bool, {0, 1, 0}, {0, 1, 1}},
           {Reducer::LogSumExp,
            Type::F32,
            {-kInfinity, -kInfinity, 900, 900, kInfinity, kInfinity, kNaN},
            {-kInfinity, -kInfinity, 900, 900 + std::log(2), kInfinity, kInfinity, kNaN}}}) {
    const Call c = scanOf(reducer, type, values);
    EXPECT_THAT(c.result(), testing::Pointwise(NanSensitiveFloatEq(), wanted)) << nameOf(reducer);
    EXPECT_TRUE(c.allows(wanted)) << nameOf(reducer);
  }
}

TEST(Scan, RunsAlongAnyDimensionAndAfterAnother) {
  Call c;
  const BufferId x = c.given(Type::I32, {1, 2, 3, 4, 5, 6}, {2, 3});
  const BufferId down =
      c.rows({2, 3}, 0, [&](Body& n) { return scan(n, Reducer::Sum, {n.at(x, {n.k, n.i})}); });
  c.output(c.rows({2, 3}, 1, [&](Body& n) {
    return n.apply(Scalar::Sub,
                   {scan(n, Reducer::Sum, {n.at(down, {n.i, n.k})}), n.at(x, {n.i, n.k})});
  }));
  EXPECT_EQ(c.result(), Values({0, 1, 3, 1, 7, 15}));
}

TEST(Scan, StartsAgainAtEachKey) {
  Call c;
  const BufferId x = c.given(Type::F32, {1, 2, 3, 4, 5});
  const BufferId key = c.given(Type::I64, {0, 0, 4, 4, 9});
  c.output(c.rows(
      {5}, 0, [&](Body& n) { return scan(n, Reducer::Sum, {n.at(x, {n.k}), n.at(key, {n.k})}); }));
  EXPECT_EQ(c.result(), Values({1, 3, 3, 7, 5}));
  EXPECT_FALSE(c.allows({1, 3, 6, 10, 15}));
}

TEST(Scan, AllowsAnyBracketingButNoLostCarry) {
  constexpr std::size_t kLength = 300;
  Sketch random;
  random.input("x", Type::F32, {kLength});
  const Values values = valuesOf(random.randomInputs()[0]);
  using Combine = float (*)(float, float);
  const Combine logAdd = [](float a, float b) {
    return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  };
  for (const auto& [reducer, combine] : std::vector<std::pair<Reducer, Combine>>{
           {Reducer::Sum, [](float a, float b) { return a + b; }}, {Reducer::LogSumExp, logAdd}}) {
    Values inTurn = values;
    Values doubling = values;
    Values lost = values;
    const auto join = [&](Values& row, std::size_t i, std::size_t step) {
      row[i] = combine(static_cast<float>(row[i - step]), static_cast<float>(row[i]));
    };
    for (std::size_t i = 1; i < kLength; ++i) {
      join(inTurn, i, 1);
      if (i != 256) join(lost, i, 1);
    }
    for (std::size_t step = 1; step < kLength; step *= 2) {
      for (std::size_t i = kLength; i-- > step;) join(doubling, i, step);
    }
    const Call c = scanOf(reducer, Type::F32, values);
    EXPECT_TRUE(c.allows(inTurn));
    EXPECT_TRUE(c.allows(doubling));
    EXPECT_EQ(c.report(lost).wrong, kLength - 256);
  }
}

TEST(Scan, OfLogarithmsIsANumberHoweverCloseItsTermsBounds) {
  for (int step = 0; step < 1000; ++step) {
    const double x = step / 9999.0;
    Reduction reduction(Reducer::LogSumExp, Type::F64, false);
    reduction.add(RealEstimate{x, x, std::nextafter(x, kInfinity), false}, {});
    reduction.add(RealEstimate::exactly(-0.01), {});
    reduction.add(RealEstimate::exactly(0), {});
    const double wanted = std::log(std::exp(x) + std::exp(-0.01) + 1);
    ASSERT_TRUE(reduction.finish(3).real.allows(wanted)) << x;
  }
}

TEST(Scan, ComputesARowOnce) {
  constexpr std::int64_t kLength = 5000;
  const Call c = scanOf(Reducer::Sum, Type::I64, Values(kLength, 1));
  const SizeValues sizes;
  const std::vector<Given> given = {{c.inputs.data()}};
  Evaluator evaluator(c.module, sizes, given, Doubt::Fails);
  for (std::int64_t e = 0; e < kLength; e += 10) {
    ASSERT_EQ(evaluator.read(c.module.outputs[0], e).integer.value, e + 1);
  }
  EXPECT_LT(evaluator.work(), 10 * kLength);
}

TEST(Scan, AllowsAnyOfManyMaximaInDoubt) {
  Call c;
  Values values(500, 1);
  values.back() = 2;
  const BufferId x = c.given(Type::F32, values);
  c.output(c.rows({500}, 0, [&](Body& n) {
    return scan(n, Reducer::ArgMax, {inexact(n, n.at(x, {n.k})), n.index(n.k)});
  }));
  std::iota(values.begin(), values.end(), 0);
  EXPECT_TRUE(c.allows(values));
  EXPECT_EQ(c.report(Values(500, 0)).wrong, 1);
}

Call sortOf(Reducer first, const Values& values, bool isExact = true) {
  Call c;
  const BufferId x = c.given(Type::F32, values);
  c.output(c.rows({std::ssize(values)}, 0, [&](Body& n) {
    return sortOrder(n, first, isExact ? n.at(x, {n.k}) : inexact(n, n.at(x, {n.k})));
  }));
  return c;
}

TEST(Sort, IsStableWithNaNLargestAndZerosEqual) {
  const Values keys = {0.0, kNaN, -1, -0.0, kInfinity, kNaN, -1};
  EXPECT_EQ(sortOf(Reducer::Min, keys).result(), Values({2, 6, 0, 3, 4, 1, 5}));
  EXPECT_EQ(sortOf(Reducer::Max, keys).result(), Values({1, 5, 4, 0, 3, 2, 6}));
  EXPECT_EQ(sortOf(Reducer::Min, keys).report({6, 2, 0, 3, 4, 1, 5}).wrong, 2);
}

TEST(Sort, AllowsOnlyKeysInDoubtToSwap) {
  const Call c = sortOf(Reducer::Min, {9, 1 + 0x1p-23, 1, 5, -2}, false);
  EXPECT_TRUE(c.allows({4, 2, 1, 3, 0}));
  EXPECT_TRUE(c.allows({4, 1, 2, 3, 0}));
  EXPECT_FALSE(c.allows({4, 2, 3, 1, 0}));
  EXPECT_FALSE(c.allows({4, 2, 1, 0, 3}));
}

/// Writes `values` at checked `places` of four tens.
Call scatterOf(const Values& places, const Values& values, std::optional<Reducer> combines) {
  Call c;
  const BufferId base = c.given(Type::F32, Values(4, 10));
  const BufferId ids = c.given(Type::I64, places);
  const BufferId source = c.given(Type::F32, values);
  c.output(c.update(base, std::ssize(places), combines, [&](Body& n) {
    const Index place = Index::loaded(n.at(ids, {n.i}));
    return Written{place, n.at(source, {n.i}), n.checkBelow(place, 4)};
  }));
  return c;
}

TEST(Update, ReplacesOrCombines) {
  const Values places = {3, 1, 3};
  const Values values = {2, 20, 6};
  EXPECT_EQ(scatterOf(places, values, {}).result(), Values({10, 20, 10, 6}));
  EXPECT_EQ(scatterOf(places, values, Reducer::Sum).result(), Values({10, 30, 10, 18}));
  EXPECT_EQ(scatterOf(places, values, Reducer::Prod).result(), Values({10, 200, 10, 120}));
  EXPECT_EQ(scatterOf(places, values, Reducer::Min).result(), Values({10, 10, 10, 2}));
  EXPECT_EQ(scatterOf({}, {}, {}).result(), Values(4, 10));
  EXPECT_THROW(scatterOf({4}, {1}, {}).result(), Error);
}

TEST(Update, LetsAnyCollidingValueWinButNoOther) {
  const Call c = scatterOf({3, 1, 3}, {2, 20, 6}, {});
  EXPECT_TRUE(c.allows({10, 20, 10, 2}));
  EXPECT_TRUE(c.allows({10, 20, 10, 6}));
  for (const double wrong : {4, 8, 10}) EXPECT_FALSE(c.allows({10, 20, 10, wrong}));
  EXPECT_FALSE(c.allows({0, 20, 10, 6}));
}

TEST(Update, AllowsAnyOrderOfAdditionButNoLostTerm) {
  const Call c = scatterOf({0, 0, 1, 1}, {0x1p30, -0x1p30, 1, 2}, Reducer::Sum);
  EXPECT_TRUE(c.allows({10, 13, 10, 10}));
  EXPECT_TRUE(c.allows({0, 13, 10, 10}));
  EXPECT_FALSE(c.allows({10, 12, 10, 10}));
}

TEST(Update, AllowsEitherBinForAValueOnTheirBorder) {
  Call c;
  const BufferId counts = c.given(Type::I32, Values(4, 0));
  const BufferId x = c.given(Type::F32, {0.5, 2, 3.5});
  c.output(c.update(counts, 3, Reducer::Sum, [&](Body& n) {
    const Index bin = Index::loaded(n.cast(inexact(n, n.at(x, {n.i})), Type::I64));
    return Written{bin, n.number(Type::I32, 1), n.checkBelow(bin, 4)};
  }));
  EXPECT_EQ(c.result(), Values({1, 0, 1, 1}));
  EXPECT_TRUE(c.allows({1, 1, 0, 1}));
  EXPECT_FALSE(c.allows({0, 1, 1, 1}));
}

TEST(Update, IsSampledWhereItWrites) {
  Call c;
  Values cache(1000, 0);
  BufferId last = c.given(Type::F32, cache);
  for (const int place : {517, 333}) {
    last = c.update(last, 1, {}, [&](Body& n) { return Written{place, n.number(Type::F32, 1)}; });
  }
  c.output(last);
  EXPECT_EQ(toString(c.report(cache, {.budget = 0})),
            "failed: 2 wrong in 4 of 1000 elements sampled");
  EXPECT_EQ(toString(c.report(cache)), "failed: 2 wrong in all 1000 elements");
}

TEST(Update, GetsRandomSubscriptsInBounds) {
  const Call c = scatterOf(Values(200), Values(200), {});
  const Values places = valuesOf(c.randomInputs()[1]);
  EXPECT_EQ(std::set(places.begin(), places.end()), std::set<double>({0, 1, 2, 3}));
}

TEST(Nests, OfEachKindArePrinted) {
  const auto printed = [](const Call& c) { return toString(c.module, c.module.nests[0]); };
  EXPECT_EQ(printed(scanOf(Reducer::Max, Type::F32, {1, 2})),
            "once reducing k < 2 {\n  t0[k] = scan_max[k](x0[k])\n}\n");
  EXPECT_EQ(printed(sortOf(Reducer::Max, {1, 2})),
            "once reducing k < 2 {\n  t0[k] = descending[k](x0[k])\n}\n");
  EXPECT_EQ(printed(scatterOf({0, 1}, {1, 2}, Reducer::Sum)),
            R"text(for i < 2 updating a copy of x0 {
  %x1 = x1[i]
  %checked = check(%x1 >= 0 and %x1 <= 3, "a check failed")
  t0[%x1] sum= x2[i] where %checked
}
)text");
}

TEST(Nests, OfEachKindAreVerified) {
  const Call scanned = scanOf(Reducer::Max, Type::I32, {1, 2});
  const Call sorted = sortOf(Reducer::Min, {1, 2});
  const Call updated = scatterOf({0, 1}, {1, 2}, {});
  struct Fault {
    const char* message;
    const Call& call;
    void (*plant)(loop::Nest&);
  };
  using loop::Nest;
  const std::vector<Fault> faults = {
      {"a scan needs one reduced axis", scanned, [](Nest& n) { n.reduced.push_back({"l", 1}); }},
      {"2 operands, not 1", scanned, [](Nest& n) { n.nodes[1].operands = {0, 0}; }},
      {"logsumexp does not take i32", scanned,
       [](Nest& n) { n.nodes[1].reducer = Reducer::LogSumExp; }},
      {"varies along a reduced axis", scanned, [](Nest& n) { n.stores[0].subscripts = {0}; }},
      {"no sort by sum", sorted, [](Nest& n) { n.nodes[1].reducer = Reducer::Sum; }},
      {"all that its nest stores", sorted, [](Nest& n) { n.stores[0].value = 0; }},
      {"an update has no reduced axes", updated, [](Nest& n) { n.reduced = {{"k", 1}}; }},
      {"differ in type or sizes", updated, [](Nest& n) { n.update = {.base = 2}; }},
      {"no earlier nest stores t0", updated, [](Nest& n) { n.update = {.base = 3}; }},
      {"the guard is i64", updated, [](Nest& n) { n.update = {.guard = 0}; }},
      {"does not combine f32 by any", updated,
       [](Nest& n) { n.update = {.combines = Reducer::Any}; }},
  };
  for (const Fault& fault : faults) {
    loop::Module module = fault.call.module;
    fault.plant(module.nests[0]);
    EXPECT_THAT([&] { verify(module); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(fault.message)));
  }
}

/// The known answers are those of the Random123 library.
TEST(Philox, GivesTheKnownAnswers) {
  EXPECT_EQ(philox({0xa4093822, 0x299f31d0}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}),
            PhiloxWords({0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  const auto bitsOf = [](std::int64_t key, std::int64_t counter) {
    return static_cast<std::uint64_t>(applyToIntegers(Scalar::Philox, Type::I64,
                                                      IntegerEstimate::exactly(key),
                                                      IntegerEstimate::exactly(counter))
                                          .value);
  };
  EXPECT_EQ(bitsOf(0, 0), 0xe169c58d6627e8d5);
  EXPECT_EQ(bitsOf(0x200000001, 0x400000003) >> 32, philox({1, 2}, {3, 4, 0, 0})[1]);
}

}  // namespace
}  // namespace gpucg::eval
