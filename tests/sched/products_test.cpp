// Matrix products: each kind of schedule against the reference evaluator, and which kind is chosen.

#include <algorithm>
#include <set>

#include <gmock/gmock.h>

#include "backends/sim/simulator.h"
#include "harness.h"
#include "ir/eval/random_inputs.h"
#include "ir/ranges.h"
#include "tools/compiler/executable.h"

namespace gpucg {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct ProductCase {
  Case program;
  /// Of the offers whose summaries match each, the first is taken.
  std::vector<std::string> schedules;
  std::string arch = "sm_90a";
};

void PrintTo(const ProductCase& test, std::ostream* out) { *out << test.program.name; }

/// The hints are those of a large product, so that every schedule is on offer.
std::vector<SizeValues> sizes(std::initializer_list<std::array<std::int64_t, 3>> shapes,
                              std::array<std::int64_t, 3> hints = {4096, 4096, 1024}) {
  std::vector<SizeValues> all = {{{"M", hints[0]}, {"N", hints[1]}, {"K", hints[2]}}};
  for (const auto& [m, n, k] : shapes) all.push_back({{"M", m}, {"N", n}, {"K", k}});
  return all;
}

constexpr const char* kTogether = "^128x256.*2 groups,.*2x1 cluster, 2 TMA stores$";
constexpr const char* kInTurn = "^128x128.*in turn.*1x2 cluster, 4 TMA stores$";
constexpr const char* kStaged = "^128x192.*2 groups,.* of TMA$";
constexpr const char* kSmall = "^64x64.*in turn.* of TMA$";
constexpr const char* kSynchronous = "mma.sync[^p]*ps.* of [a-z. ]*$";

std::vector<ProductCase> cases() {
  const auto any =
      sizes({{272, 336, 208}, {16, 16, 16}, {33, 71, 9}, {1, 1, 1}, {16, 16, 0}, {0, 16, 16}});
  const auto aligned = sizes({{144, 208, 144}, {16, 16, 16}});
  const auto odd = sizes({{131, 75, 141}, {1, 3, 5}}, {4097, 4099, 1025});
  const auto deep = sizes({{24, 72, 1104}, {8, 8, 8}}, {64, 128, 32768});
  const std::string linear = "a: bf16[M, K], b: bf16[N, K]";
  const std::string gated = "x: f16[M, K], g: f16[N, K], u: f16[N, K]";
  const std::string gate = "y = silu(linear(x, g)) * linear(x, u)";
  const std::string floats = "a: f32[M, K], b: f32[K, N], c: f32[N, K]";
  const std::string tf32 = "y = mm(a, b, tf32=true)\n z = linear(a * 2, c, tf32=true)";
  const std::string bytes = "a: i8[M, K], b: i8[K, N], c: i8[N, K]";
  const std::string integers = "y = int_mm(a, b)\n z = f16(int_mm(-a, t(c))) * 0.01";
  return {
      {{"bias", linear + ", c: bf16[N]", "y", "y = gelu(linear(a, b, c))", any},
       {kTogether, kInTurn, kStaged, "^128x192.*in turn.*2x1 cluster, 2 TMA", "^256x128.*1x2"}},
      {{"many_rounds", linear, "y", "y = linear(a, b)", sizes({{1160, 1032, 24}, {136, 72, 1160}})},
       {kSmall, "^64x64.*1 group.*2x1 cluster, 2 TMA"}},
      {{"odd_tiles", linear + ", c: bf16[K, N]", "y, z", "y = linear(a, b)\n z = -a @ c", aligned},
       {"^128x160.*2x1 cluster$", "^64x96.*in turn.*1x2 cluster$", "^128x224.*2x1 cluster$"}},
      {{"both_transposed", "a: f16[K, M], b: f16[K, N]", "y", "y = t(a) @ b", aligned},
       {kTogether, kInTurn, kStaged}},
      {{"residual", linear + ", r: bf16[M, N]", "y, z",
        "y = linear(a, b) + r\n z = relu(y)\n update r = r * y", aligned},
       {kTogether, kInTurn, kStaged}},
      {{"accumulated", linear + ", r: bf16[M, N]", "", "update r = r + linear(a, b)", aligned},
       {kTogether, kInTurn, kStaged, "mma.sync"}},
      {{"accumulated_in_few_rows", linear + ", r: bf16[M, N]", "", "update r = r + linear(a, b)",
        sizes({{2, 40, 1024}, {3, 41, 1023}}, {4096, 512, 16384})},
       {""}},
      {{"results_of_two_types", linear, "y, z", "y = f32(linear(a, b))\n z = y > 0", aligned},
       {kStaged}},
      {{"odd_results", linear, "y", "y = linear(a, b)",
        sizes({{131, 203, 72}}, {2047, 50257, 768})},
       {"^128x128.*in turn.*cluster$", kStaged}},
      {{"odd_operands", "a: f16[M, K], b: f16[K, N]", "y", "y = a @ b", odd},
       {"wgmma.*packed", "mma.sync.*packed"}},
      {{"broadcast_batches", "a: f16[2, 1, M, K], b: f16[2, 3, K, N]", "y", "y = a @ b",
        sizes({{72, 64, 80}, {24, 40, 16}})},
       {kTogether, kSmall}},
      {{"heads", "x: bf16[M, 2, 64, 64], w: bf16[N, 128]", "y",
        "y = linear(reshape(transpose(x, 1, 2), [M, 64, 128]), w)", sizes({{3, 72, 0}})},
       {kTogether}},
      {{"heads_of_the_result", "x: bf16[M, 128, K], w: bf16[192, K]", "y",
        "y = transpose(reshape(linear(x, w), [M, 128, 3, 64]), 1, 2) * 2", sizes({{3, 0, 72}})},
       {"^128x192.*TMA stores"}},
      {{"windows_of_rows", "a: f16[M, K], b: f16[N, K]", "y", "y = linear(a[8:, 8:], b[:, :K - 8])",
        sizes({{80, 72, 88}, {9, 8, 8}})},
       {kSmall}},
      {{"piece_that_ends_in_a_vector", "a: bf16[M, K], b: bf16[100, K], c: bf16[M, 28]", "y",
        "y = cat([linear(a, b), -c], 1)", sizes({{136, 0, 72}})},
       {"wgmma"}},
      {{"narrow", linear, "y", "y = linear(a, b)", sizes({{5, 104, 264}}, {8, 4096, 4096})},
       {"^64x16x.*TMA$", "^64x32x.*TMA, 1x2 cluster$"}},
      {{"split", linear + ", c: bf16[N]", "y", "y = tanh(linear(a, b, c) / 32)", deep},
       {"^64x128.*wgmma.*split", "^64x32.*wgmma.*cluster, split"}},
      {{"widened_weights", "a: bf16[M, K], w: i8[N, K], s: bf16[N]", "y",
        "y[i < M, j < N] = sum[k < K](a[i, k] * bf16(w[j, k])) * s[j]", aligned},
       {"wgmma.*packed", kSynchronous}},
      {{"gated", gated, "y", gate, any}, {kTogether, kSmall, kSynchronous}},
      {{"gated_and_split", gated, "y", gate, deep}, {"wgmma.*split", "mma.sync.*split"}},
      {{"gated_across", "x: f16[M, K], g: f16[K, N], u: f16[N, K]", "y",
        "y = relu(x @ g) * linear(x, u)", aligned},
       {"wgmma.*packed", kSynchronous}},
      {{"shared_columns", "a: f16[M, K], b: f16[M, K], w: f16[K, N]", "y, z",
        "y = a @ w\n z = b @ w - y", aligned},
       {"^256x128.*2 groups,.*TMA stores", "^128x64.*1 group.*TMA$", kSynchronous}},
      {{"tf32", floats, "y, z", tf32, aligned}, {"^128x256.*TMA stores", kSynchronous}},
      {{"tf32_on_ampere", floats, "y, z", tf32, any}, {"mma.sync"}, "sm_80"},
      {{"bytes", bytes, "y, z", integers, aligned}, {"^128x256.*TMA stores", kSynchronous}},
      {{"bytes_in_a_loop", "a: i8[M, 144], b: i8[N, 144]", "y",
        "y[i < M, j < N] = sum[k < 144](i32(a[i, k]) * i32(b[j, k]))", aligned},
       {"wgmma", "mma.sync"}},
      {{"bytes_on_ampere", bytes, "y, z", integers, any}, {"mma.sync"}, "sm_80"},
      {{"integers", "a: i32[M, K], b: i32[K, N]", "y", "y = a @ b", aligned}, {"fma"}},
      {{"doubles", "a: f64[M, K], b: f64[K, N]", "y", "y = a @ b", aligned}, {"mma.sync"}},
  };
}

class ProductsTest : public testing::TestWithParam<ProductCase> {
 protected:
  const Case& program = GetParam().program;
  const std::span<const SizeValues> tried = std::span(program.sizes).subspan(1);
  Harness harness{GetParam().arch};
};

TEST_P(ProductsTest, EachKindOfScheduleIsRight) {
  for (const std::string& schedule : GetParam().schedules) {
    SCOPED_TRACE(schedule);
    harness.expectRight(harness.compile(program, choosing(schedule)), tried);
  }
}

TEST_P(ProductsTest, OtherCandidatesAreRight) {
  if (!isFullRun()) GTEST_SKIP() << "a long sweep";
  for (std::size_t rank = 0; rank < 2000; rank += 1 + rank / 4) {
    SCOPED_TRACE(testing::Message() << "rank " << rank);
    harness.expectRight(harness.compile(program, {.rank = rank}), tried.first(1));
  }
}

TEST_P(ProductsTest, AreRightForAmd) {
  for (const std::string_view arch : amdArchs()) {
    const Harness amd(arch);
    for (std::size_t rank = 0; rank < (isFullRun() ? 600 : 1); rank += 1 + 2 * rank) {
      SCOPED_TRACE(testing::Message() << arch << ", rank " << rank);
      amd.expectRight(amd.compile(program, {.rank = rank}), tried.first(1));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Schedules, ProductsTest, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

/// The simulator lays out each instruction by itself, so this holds the table's layouts to it.
TEST(Products, EachOfAmdsStepsIsRight) {
  for (const Target& target : allTargets()) {
    if (target.vendor != Vendor::Amd) continue;
    const Harness harness(target.name);
    for (const Type type : {Type::F16, Type::BF16, Type::I8, Type::F32, Type::F64}) {
      const Case test{.inputs = fmt::format("a: {0}[48, 128], b: {0}[128, 80]", nameOf(type)),
                      .outputs = "y",
                      .body = type == Type::I8 ? "y = int_mm(a, b)" : "y = a @ b",
                      .sizes = {{}}};
      SCOPED_TRACE(testing::Message() << target.name << ", " << test.inputs);
      const tools::Compilation compilation = harness.compile(test);
      const char* onRdna = byteSize(type) <= 2 ? " wmma" : " fma";
      EXPECT_THAT(compilation.program().kernels.front().tile,
                  HasSubstr(target.warpSize == 64 ? " mfma" : onRdna));
      harness.expectRight(compilation, test.sizes);
    }
  }
}

/// A chain with that schedule at the first sizes. Of the others, the last two need two kernels.
void expectRightChain(Case test, const std::string& schedule, std::int64_t middle) {
  const auto of = [](std::int64_t rows, std::int64_t inner, std::int64_t columns) {
    return SizeValues{{"M", rows}, {"H", inner}, {"N", columns}};
  };
  test.sizes = {of(16384, middle, 256), of(2056, middle - 24, 72), of(9, 136, 8), of(2048, 8, 0),
                of(2048, 0, 8)};
  const sched::Options options = choosing(schedule);
  const auto advise = [&](const sched::Subject& subject, std::span<const sched::Offer> offers) {
    return subject.nests.size() == 2 ? options.advise(subject, offers) : 0;
  };
  const Harness harness("sm_90a");
  const tools::Compilation compilation = harness.compile(test, {.advise = advise});
  EXPECT_THAT(compilation.program().kernels.front().tile, ContainsRegex(schedule));
  harness.expectRight(compilation, std::span(test.sizes).subspan(1));
}

TEST(Chains, WhatLiesBeyondTheMiddleIsNotSummed) {
  expectRightChain({"", "x: f16[M, 72], a: f16[H, 72], b: f16[H, N], r: f16[M, N]", "y",
                    "y = log(abs(linear(x, a)) + abs(a[:, 0])) @ b + r"},
                   "^128x128 and 128x128 wgmma back", 128);
}

TEST(Chains, TheFirstProductMayBeAPair) {
  expectRightChain({"", "x: bf16[M, 72], g: bf16[H, 72], u: bf16[H, 72], d: bf16[N, H]", "y",
                    "y = linear(silu(linear(x, g)) * linear(x, u), d)"},
                   "^64x128 and 64x64 wgmma back", 64);
}

/// A series with each of those schedules at the first sizes. The last two need separate kernels.
void expectRightSeries(Case test, std::initializer_list<std::string> schedules) {
  test.sizes = sizes({{520, 72, 136}, {648, 200, 8}, {9, 8, 8}, {520, 0, 8}}, {4096, 768, 64});
  const Harness harness("sm_90a");
  for (const std::string& schedule : schedules) {
    SCOPED_TRACE(schedule);
    const sched::Options options = choosing(schedule);
    const auto advise = [&](const sched::Subject& subject, std::span<const sched::Offer> offers) {
      return subject.nests.size() > 1 ? options.advise(subject, offers) : 0;
    };
    const tools::Compilation compilation = harness.compile(test, {.advise = advise});
    EXPECT_THAT(compilation.program().kernels.front().tile, HasSubstr("a series of 3"));
    harness.expectRight(compilation, std::span(test.sizes).subspan(1));
  }
}

TEST(Series, ProductsOfOneTensorMayDifferInWidthAndEpilogue) {
  expectRightSeries(
      {"", "x: bf16[M, K], a: bf16[3 * N, K], b: bf16[N, K], c: bf16[N, K], d: bf16[N]", "q, k, v",
       "q = linear(x, a)\n k = relu(linear(x, b, d))\n v = linear(x, c) * 2"},
      {"^128x256.*2 groups,.*2x1 cluster, 2 TMA", "^128x128.*in turn.*1x2 cluster, 4",
       "^64x64.*in turn.* of TMA, a", "^64x64.*1 group.*TMA, 2 TMA"});
}

TEST(Series, TheyMayShareTheSecondFactorAndHaveResultsOfOtherTypes) {
  expectRightSeries({"", "x: f16[K, N], a: f16[K, M], b: f16[K, 2 * M], c: f16[K, M]", "q, k, v",
                     "q = t(a) @ x\n k = f32(t(b) @ x)\n v = t(c) @ x > 0"},
                    {"", "^64x64.*in turn"});
}

tools::Compilation compile(std::string_view inputs, std::string_view body,
                           const sched::Options& options = {}) {
  const std::string text = fmt::format("graph g({}) -> (y) {{\n{}\n}}", inputs, body);
  return tools::compile(tools::readSource(text), targetNamed("sm_90a"), {}, options);
}

/// The schedule of each launch of a call.
std::vector<std::string> launches(std::string_view inputs, std::string_view body) {
  const tools::Compilation compilation = compile(inputs, body);
  backends::Simulator simulator(*compilation.target);
  return mapped(tools::Executable(compilation, simulator).plan({}).launches,
                [&](const runtime::LaunchInfo& launch) {
                  return compilation.program().kernels[launch.kernel].tile;
                });
}

TEST(ProductChoices, LargeProductsOfEveryTensorCoreTypeUseWarpGroups) {
  for (const auto& [type, body] : {std::pair{"f16", "y = a @ b"},
                                   {"bf16", "y = t(a) @ t(b)"},
                                   {"f32", "y = linear(a, b, tf32=true)"},
                                   {"i8", "y = int_mm(a, t(b))"}}) {
    EXPECT_THAT(launches(fmt::format("a: {0}[4096, 4096], b: {0}[4096, 4096]", type), body),
                ElementsAre(ContainsRegex("wgmma.*TMA stores")));
  }
}

TEST(ProductChoices, QueriesKeysAndValuesAreOneLaunch) {
  for (const int rows : {8, 4096}) {
    EXPECT_THAT(
        launches(
            fmt::format(
                "x: bf16[{}, 2048], q: bf16[2048, 2048], k: bf16[512, 2048], v: bf16[512, 2048]",
                rows),
            "y = cat([linear(x, q), linear(x, k), linear(x, v)], 1)"),
        ElementsAre(HasSubstr("a series of 3")));
  }
}

TEST(ProductChoices, AProductOfAnothersResultIsNotInItsSeries) {
  EXPECT_THAT(launches("x: bf16[2048, 2048], w: bf16[2048, 2048]", "y = x @ (x @ w)"),
              testing::Each(Not(HasSubstr("series"))));
}

TEST(ProductChoices, ASumOfBytesThatCannotOverflowUsesTheTensorCores) {
  const auto launchesFor = [](int terms) {
    return launches(
        fmt::format("a: i8[512, {0}], b: i8[512, {0}]", terms),
        fmt::format("y[i < 512, j < 512] = sum[k < {}](i32(a[i, k]) * i32(b[j, k]))", terms));
  };
  EXPECT_THAT(launchesFor(4096).front(), HasSubstr("mma"));
  EXPECT_THAT(launchesFor(1 << 17).front(), Not(HasSubstr("mma")));
}

TEST(ProductChoices, NoBoxStraddlesTwoMatricesOfABatch) {
  const Case program = {"", "a: f16[M, K], b: f16[3, K, N]", "y", "y = a @ b",
                        sizes({{72, 64, 80}})};
  const auto advise = [](const sched::Subject&, std::span<const sched::Offer> offers) {
    const auto found = std::ranges::find_if(offers, [](const sched::Offer& offer) {
      return offer.summary.starts_with("128x96x64 wgmma");
    });
    return found == offers.end() ? 0 : static_cast<std::size_t>(found - offers.begin());
  };
  const Harness harness("sm_90a");
  harness.expectRight(harness.compile(program, {.advise = advise}),
                      std::span(program.sizes).subspan(1));
}

TEST(ProductChoices, FloatsAreRoundedOnlyWhereThatIsAllowed) {
  EXPECT_THAT(launches("a: f32[4096, 4096]", "y = a @ a"), ElementsAre(HasSubstr("fma")));
}

TEST(ProductChoices, OnlyALargeProductPacksItsUnalignedOperand) {
  EXPECT_THAT(launches("a: f16[4096, 4096], b: f16[4096, 4099]", "y = a @ b"),
              ElementsAre(Not(HasSubstr("stages")), ContainsRegex("wgmma.*packed")));
  EXPECT_THAT(launches("a: f16[16, 64], b: f16[64, 99]", "y = a @ b"),
              ElementsAre(HasSubstr("loads")));
}

TEST(ProductChoices, ProductsShareAKernelOnlyIfTheyShareAFactor) {
  constexpr std::string_view kInputs = "x: f16[4096, 4096], g: f16[4096, 4096], u: f16[4096, 4096]";
  EXPECT_EQ(launches(kInputs, "y = silu(linear(x, g)) * linear(x, u)").size(), 1);
  EXPECT_EQ(launches(kInputs, "y = x @ g + g @ u").size(), 2);
  EXPECT_EQ(launches(kInputs, "y = x @ (x @ g)").size(), 2);
}

TEST(ProductChoices, ANarrowMiddleMakesOneKernelOfTwoProducts) {
  const auto count = [](int rows, int middle) {
    return launches(
               fmt::format("x: f16[{0}, 256], a: f16[256, {1}], b: f16[{1}, 256]", rows, middle),
               "y = relu(x @ a) @ b")
        .size();
  };
  EXPECT_EQ(count(16384, 64), 1);
  EXPECT_EQ(count(16384, 1024), 2);
}

TEST(ProductChoices, FewRowsWidenTheirWeightsOnTheWayIn) {
  EXPECT_THAT(launches("x: bf16[8, 4096], w: i8[8192, 4096], s: bf16[8192, 1]",
                       "y = linear(x, bf16(w) * s)"),
              testing::Contains(HasSubstr("cp.async and loads")));
}

TEST(ProductChoices, NoTwoOffersReadAlike) {
  const auto check = [](const sched::Subject&, std::span<const sched::Offer> offers) {
    const std::vector<std::string> summaries = mapped(offers, &sched::Offer::summary);
    EXPECT_EQ(std::set(summaries.begin(), summaries.end()).size(), offers.size());
    return std::size_t{0};
  };
  compile("a: f16[1024, 4096], b: f16[4096, 2050]", "y = a @ b", {.advise = check});
}

}  // namespace
}  // namespace gpucg
