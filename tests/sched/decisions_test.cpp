// What the scheduler decides: which statements share a kernel, and how kernels are tiled.

#include <algorithm>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/sim/simulator.h"
#include "ir/eval/random_inputs.h"
#include "ir/program/printer.h"
#include "ir/ranges.h"
#include "ir/tile/matrix.h"
#include "runtime/division.h"
#include "tools/compiler/executable.h"

namespace gpucg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

tools::Compilation compile(std::string_view signature, std::string_view body,
                           std::size_t rank = 0) {
  const std::string text = fmt::format("graph g{} {{\n{}\n}}", signature, body);
  return tools::compile(tools::readSource(text), targetNamed("sm_80"), {}, {.rank = rank});
}

/// What each kernel stores.
std::vector<std::string> stores(std::string_view signature, std::string_view body) {
  const loop::Module fused = compile(signature, body).scheduled.fused;
  return mapped(fused.nests, [&](const loop::Nest& nest) {
    return joined(
        mapped(nest.stores,
               [&](const loop::Store& store) { return fused.buffers[store.buffer].name; }),
        " ");
  });
}

std::string tileOf(std::string_view signature, std::string_view body) {
  return compile(signature, body).program().kernels.front().tile;
}

TEST(Fusion, ReductionsOfOneRowShareAKernelWithWhatSurroundsThem) {
  EXPECT_THAT(stores("(x: f16[B, S, 512], r: f16[B, S, 512]) -> (h, y)",
                     "h = x + r\n y = reshape(softmax(layer_norm(reshape(h, [-1, 512])), dim=-1), "
                     "[B, S * 512])"),
              ElementsAre("h y"));
}

TEST(Fusion, AnEpilogueJoinsItsProductAndNotTheNextReduction) {
  EXPECT_THAT(
      stores("(a: f16[M, K], b: f16[K, N]) -> (y)", "h = relu(a @ b)\n y = softmax(h, dim=-1)"),
      ElementsAre("h", "y"));
}

TEST(Fusion, AProductStoresThroughAChangeOfLayout) {
  EXPECT_THAT(stores("(x: f16[B, S, 256], w: f16[256, 256]) -> (y)",
                     "y = transpose(reshape(linear(x, w), [B, S, 4, 64]), 1, 2)"),
              ElementsAre("y"));
}

TEST(Fusion, AProductReadsViewsButNotComputedOperands) {
  EXPECT_THAT(stores("(a: f16[M, K], b: f16[N, K]) -> (y)", "h = gelu(a)\n y = h @ t(b)"),
              ElementsAre("h", "y"));
}

TEST(Fusion, OfTwoProductsThatMeetOneStoresItsNarrowResult) {
  const loop::Module fused =
      compile("(x: bf16[M, K], z: bf16[M, K], g: bf16[N, K], u: bf16[N, K]) -> (y)",
              "y = silu(linear(x, g)) * linear(z, u)")
          .scheduled.fused;
  ASSERT_EQ(fused.nests.size(), 2);
  EXPECT_EQ(fused.buffers[fused.nests[0].stores.at(0).buffer].type, Type::BF16);
}

TEST(Fusion, SiblingsShareTheirLoads) {
  EXPECT_THAT(stores("(x: f32[M, N]) -> (a, b)", "a = sum(x, dim=0)\n b = amax(t(x), dim=1)"),
              ElementsAre("a b"));
}

TEST(Fusion, WhatIsCostlyAndOftenReadIsStored) {
  constexpr std::string_view kSignature = "(x: f32[1024, 1024], z: f32[64, 1024, 1024]) -> (y)";
  EXPECT_THAT(stores(kSignature, "h = x + 1\n y = z * h"), ElementsAre("y"));
  EXPECT_THAT(stores(kSignature, "h = sin(x) ** x\n y = z * h"), ElementsAre("h", "y"));
}

TEST(Fusion, ARefusalHasItsReason) {
  EXPECT_THAT(compile("(x: f32[N, N]) -> (y)", "s = sum(x, dim=1)\n y = flip(s, [0]) + s")
                  .scheduled.explanation(),
              HasSubstr("not fused: s and y: s is read at other places than it is written"));
}

TEST(Tiles, AnySixteenBitSumOfProductsReachesTheTensorCores) {
  constexpr std::string_view kSignature = "(a: bf16[M, K], b: bf16[N, K]) -> (y)";
  for (const auto* body :
       {"y = linear(a, b)", "y[i < M, j < N] = sum[k < K](b[j, k] * a[i, k])",
        "y = sum(a[:, none, :] * b, dim=-1)", "y = f32(a) @ t(f32(b))",
        "y[i < M, j < N] = sum[k < K](where(k < K // 16 * 8, -(a[i, k] * b[j, k]) * 0.5, 0))"}) {
    EXPECT_THAT(tileOf(kSignature, body), testing::ContainsRegex("mma.sync.* of cp.async")) << body;
  }
  EXPECT_THAT(tileOf("(a: f32[M, K], b: f32[N, K]) -> (y)", "y = linear(a, b)"), HasSubstr("fma"));
}

TEST(Tiles, OddRowsKeepTheirVectorsAndTransposesUseTiles) {
  EXPECT_THAT(tileOf("(x: f16[30011, 3001]) -> (y)", "y = softmax(x, dim=1)"),
              testing::ContainsRegex("vectors of 8.*peeled"));
  EXPECT_THAT(tileOf("(x: f16[M, N], z: f16[N, M]) -> (y)", "y = x + t(z)"),
              testing::ContainsRegex("transposed.*vectors of 8 and 8"));
}

TEST(Tiles, FewLongRowsAreSplit) {
  EXPECT_THAT(tileOf("(x: f32[4, 4000000]) -> (y)", "y = sum(x, dim=1)"), HasSubstr("split"));
  EXPECT_THAT(tileOf("(x: f32[40000, 400]) -> (y)", "y = sum(x, dim=1)"), Not(HasSubstr("split")));
  EXPECT_THAT(tileOf("(a: f16[64, 65536], b: f16[65536, 64]) -> (y)", "y = a @ b"),
              HasSubstr("split"));
}

TEST(Tiles, NoCandidateHasAWarpWithNothingToDo) {
  for (std::size_t rank = 0; rank < 60; rank += 3) {
    const auto threads = [&](std::string_view signature, std::string_view body) {
      return compile(signature, body, rank).program().kernels.front().code.threads;
    };
    EXPECT_LE(threads("(x: f32[1, 65]) -> (y)", "y = softmax(x, dim=1)"), 64);
    EXPECT_LE(threads("(a: f16[16, 64], b: f16[64, 16]) -> (y)", "y = a @ b"), 64);
  }
}

TEST(Tiles, ProductsHaveNoBankConflictsInTheirLoops) {
  for (const auto* type : {"f16", "f32", "f64"}) {
    for (const auto* body : {"y = a @ b", "y = t(a) @ t(b)"}) {
      for (const std::size_t rank : {0, 40, 400}) {
        const auto compilation =
            compile(fmt::format("(a: {0}[128, 128], b: {0}[128, 128]) -> (y)", type), body, rank);
        backends::Simulator simulator(*compilation.target, {.statistics = true});
        const std::vector inputs = {eval::randomInput(compilation.source.module, {}, 0, 1),
                                    eval::randomInput(compilation.source.module, {}, 1, 1)};
        tools::Executable(compilation, simulator).call(inputs, tools::Keep::Outputs);
        const auto statistics = simulator.takeStatistics();
        for (const backends::MemoryTraffic& memory : statistics.front().memories) {
          if (!memory.name.ends_with("tiles")) continue;
          EXPECT_GT(memory.reads.requests, 0);
          EXPECT_EQ(memory.reads.bankConflicts() + memory.writes.bankConflicts(), 0)
              << type << ", " << body << ", " << compilation.program().kernels.front().tile;
        }
      }
    }
  }
}

TEST(Tiles, EachMatrixStepHasEveryElementItNeeds) {
  for (const tile::MatrixStep& step : tile::allMatrixSteps()) {
    const tile::Point sums = step.sums.extents();
    EXPECT_EQ(step.sums.registerCount() * step.sums.threadCount(), sums.row * sums.column);
    EXPECT_EQ(step.operands[0].extents(), (tile::Point{sums.row, step.depth()}));
    EXPECT_EQ(step.operands[1].extents(), (tile::Point{sums.column, step.depth()}));
    EXPECT_TRUE(step.sums.isComplete() && step.operands[0].isComplete() &&
                step.operands[1].isComplete());
  }
}

/// What a call allocates, and the least bytes that its launches move.
std::pair<std::size_t, std::int64_t> costOf(std::string_view signature, std::string_view body) {
  const tools::Compilation compilation = compile(signature, body);
  backends::Simulator simulator(*compilation.target);
  const runtime::Plan plan = tools::Executable(compilation, simulator).plan({});
  std::int64_t bytes = 0;
  for (const runtime::LaunchInfo& launch : plan.launches) bytes += launch.bytes;
  return {plan.peakBytes, bytes};
}

TEST(Storage, WritingARowOfACacheCostsARow) {
  EXPECT_THAT(costOf("(cache: f16[4096, 128], v: f16[1, 128], at: i64[1]) -> ()",
                     "update cache = index_copy(cache, 0, at, v)"),
              testing::Pair(0, 2 * 256 + 8));
}

TEST(Storage, AnElementwiseUpdateNeedsNoCopyUnlessItReadsElsewhere) {
  EXPECT_THAT(costOf("(x: f32[32, 32]) -> ()", "update x = x * 2"), testing::Pair(0, 2 * 4096));
  EXPECT_THAT(costOf("(x: f32[32, 32]) -> ()", "update x = t(x) * 2"),
              testing::Pair(4096, testing::_));
}

TEST(Storage, ALargeProductAccumulatesInPlaceUnlessItMultipliesItsResult) {
  const char* signature = "(c: f32[2048, 2048], a: f32[2048, 2048]) -> ()";
  EXPECT_THAT(costOf(signature, "update c = c + a @ a"), testing::Pair(0, testing::_));
  EXPECT_THAT(costOf(signature, "update c = c + a @ c"), testing::Pair(16 << 20, testing::_));
}

TEST(HostValues, KernelsShareWhatTheHostComputes) {
  const std::string host = toString(
      compile("(x: f32[B, S, D], w: f32[B, 1, D]) -> (y, z)", "y = x * w\n z = flip(y, [1]) * w")
          .program());
  const std::string definition = "D_x_S_shift =";
  ASSERT_THAT(host, HasSubstr(definition));
  EXPECT_EQ(host.find(definition), host.rfind(definition));
}

TEST(HostValues, ConstantDivisorsGetTheRuntimesConstants) {
  for (std::int64_t divisor = 0; divisor < std::int64_t{1} << 62; divisor += 1 + divisor / 3) {
    EXPECT_EQ(evaluate(HostFunction::Multiplier32, divisor),
              runtime::divisionMultiplier(divisor, 32));
    EXPECT_EQ(evaluate(HostFunction::Multiplier64, divisor),
              runtime::divisionMultiplier(divisor, 64));
    EXPECT_EQ(evaluate(HostFunction::Shift, divisor), runtime::divisionShift(divisor));
  }
}

}  // namespace
}  // namespace gpucg
