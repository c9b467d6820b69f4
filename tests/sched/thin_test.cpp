// Products of a few rows, with the norm before them and the elementwise work after them.

#include <algorithm>

#include <gmock/gmock.h>

#include "backends/sim/simulator.h"
#include "harness.h"
#include "ir/ranges.h"
#include "tools/compiler/executable.h"

namespace gpucg {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kRotary = R"(
graph halves(x: bf16[M, H, E], cos: bf16[M, 1, E], sin: bf16[M, 1, E]) -> (y) {
  y = x * cos + cat([-x[..., E // 2:], x[..., :E // 2]], -1) * sin
}
graph neighbours(x: bf16[M, H, E], cos: bf16[M, 1, E], sin: bf16[M, 1, E]) -> (y) {
  y = x * cos + flatten(stack([-x[..., 1::2], x[..., ::2]], -1), -2) * sin
})";

/// `M` in the inputs and the body becomes that many rows.
Case withRows(Case test, std::int64_t rows) {
  for (std::string* text : {&test.inputs, &test.body}) {
    for (std::size_t at = text->find('M'); at != std::string::npos; at = text->find('M'))
      text->replace(at, 1, std::to_string(rows));
  }
  test.sizes = {{}};
  return test;
}

std::vector<std::string> launchesOf(const tools::Compilation& compilation,
                                    const SizeValues& sizes) {
  backends::Simulator simulator(*compilation.target);
  return mapped(tools::Executable(compilation, simulator).plan(sizes).launches,
                [&](const runtime::LaunchInfo& launch) {
                  return compilation.program().kernels[launch.kernel].tile;
                });
}

/// Holds the program to the reference, and gives the schedule of each of its launches.
std::vector<std::string> run(const Case& test, std::size_t rank = 0,
                             std::string_view arch = "sm_90a") {
  const Harness harness(arch);
  const tools::Compilation compilation = harness.compile(test, {.rank = rank});
  harness.expectRight(compilation, test.sizes);
  return launchesOf(compilation, test.sizes.front());
}

/// All that comes before the attention of a decoding step.
Case decodingStep(std::string_view rotary) {
  return {.inputs =
              "x: bf16[M, 264], g: bf16[264], wq: bf16[128, 264], wk: bf16[64, 264], "
              "wv: bf16[64, 264], cos: bf16[M, 1, 32], sin: bf16[M, 1, 32], at: i64[1], "
              "keys: bf16[M, 2, 5, 32], values: bf16[M, 2, 5, 32]",
          .outputs = "q",
          .body = fmt::format(R"(n = rms_norm(x, [264], g)
              q = {0}(reshape(linear(n, wq), [M, 4, 32]), cos, sin)
              k = {0}(reshape(linear(n, wk), [M, 2, 32]), cos, sin)
              update keys = index_copy(keys, 2, at, unsqueeze(k, 2))
              update values = index_copy(values, 2, at, reshape(linear(n, wv), [M, 2, 1, 32])))",
                              rotary),
          .helpers = std::string(kRotary)};
}

TEST(ThinProducts, ADecodingStepsNormProjectionsRotationsAndCacheWritesAreOneLaunch) {
  for (const std::string_view rotary : {"halves", "neighbours"}) {
    for (const int rows : {1, 2, 7, 16}) {
      SCOPED_TRACE(fmt::format("{}, {} rows", rotary, rows));
      EXPECT_THAT(run(withRows(decodingStep(rotary), rows)), ElementsAre(HasSubstr("3 thin")));
    }
  }
  EXPECT_THAT(run(withRows(decodingStep("halves"), 8), 0, "sm_80"),
              ElementsAre(HasSubstr("3 thin")));
}

TEST(ThinProducts, EveryShapeIsRightForMatricesThatLieEitherWay) {
  for (const auto& [matrix, product] : {std::pair{"72, 1032", "linear"}, {"1032, 72", "matmul"}}) {
    const Case test = {
        .inputs = fmt::format("x: f16[M, 1032], g: f16[1032], a: f16[{0}], b: f16[{0}]", matrix),
        .outputs = "y",
        .body = fmt::format("n = layer_norm(x, [1032], g, g)\n y = silu({0}(n, a)) * {0}(n, b)",
                            product)};
    std::vector<std::string> seen;
    for (std::size_t rank = 0; seen.size() == rank; ++rank)
      addOnce(seen, joined(run(withRows(test, 3), rank), "; "));
    EXPECT_THAT(seen, testing::AllOf(testing::SizeIs(testing::Gt(5)),
                                     testing::Each(testing::StartsWith("1 thin"))));
  }
}

TEST(ThinProducts, BlocksTakeManyTilesAndShareOutTheNormsOtherResults) {
  const Case test = {
      .inputs = "x: bf16[M, 128], r: bf16[M, 128], w: bf16[5000, 128]",
      .outputs = "s, n, mean, y",
      .body =
          "s = x + r\n n, mean, scale = native_layer_norm(s, [128], none, none, 1e-5)\n"
          "y = linear(n, w)"};
  EXPECT_THAT(run(withRows(test, 5)), ElementsAre(HasSubstr("thin")));
  Case fewBlocks = test;
  fewBlocks.inputs = "x: bf16[M, 128], r: bf16[M, 128], w: bf16[33, 128]";
  EXPECT_THAT(run(withRows(fewBlocks, 13)), ElementsAre(HasSubstr("thin")));
}

TEST(ThinProducts, PartsOfOneWideProductEndEachInItsOwnWay) {
  const Case test = {
      .inputs = "x: bf16[M, 128], w: bf16[256, 128], cos: bf16[M, 1, 32], sin: bf16[M, 1, 32]",
      .outputs = "q, y",
      .body = R"(a, b, c = split(linear(rms_norm(x, [128]), w), [128, 64, 64], -1)
          q = halves(reshape(a, [M, 4, 32]), cos, sin)
          y = silu(b) * c)",
      .helpers = std::string(kRotary)};
  EXPECT_THAT(run(withRows(test, 4)), ElementsAre(HasSubstr("2 thin")));
}

TEST(ThinProducts, OtherCountsOfRowsTakeTheSeparateKernels) {
  Case test = decodingStep("halves");
  test.sizes = {{{"M", 6}}, {{"M", 8}}, {{"M", 1}}, {{"M", 9}}, {{"M", 70}}, {{"M", 0}}};
  EXPECT_THAT(run(test), ElementsAre(HasSubstr("thin")));
  EXPECT_THAT(launchesOf(Harness("sm_90a").compile(test), {{"M", 9}}),
              Not(Contains(HasSubstr("thin"))));
}

TEST(ThinProducts, TheNormWaitsForWhatAnEpilogueNeeds) {
  const Case test = {.inputs = "x: bf16[M, 128], w: bf16[64, 128], z: bf16[M, 64]",
                     .outputs = "y",
                     .body = "n = rms_norm(cumsum(x, 0), [128])\n y = linear(n, w) + cumsum(z, 1)"};
  EXPECT_THAT(run(withRows(test, 4)), Contains(HasSubstr("thin")));
}

TEST(ThinProducts, NoBlockReadsWhatAnotherWrites) {
  for (const char* body : {"n = rms_norm(x, [128])\n y = linear(n, w) + flip(n, [1])",
                           "y = linear(rms_norm(x, [128]), w)\n update x = y",
                           "y = linear(rms_norm(x, [128]), w)\n update x = flip(y, [0])"}) {
    SCOPED_TRACE(body);
    const Case test = {
        .inputs = "x: bf16[M, 128], w: bf16[128, 128]", .outputs = "y", .body = body};
    EXPECT_THAT(run(withRows(test, 4)), testing::SizeIs(2));
  }
}

TEST(ThinProducts, AResultThatAnotherProductsEpilogueReadsIsStored) {
  const Case test = {.inputs =
                         "x: bf16[M, 128], a: bf16[64, 128], b: bf16[64, 128], c: bf16[64, 128], "
                         "k: bf16[M, 3, 64]",
                     .outputs = "y",
                     .body =
                         "update k = select_scatter(k, linear(x, c), 1, 1)\n"
                         "y = linear(x, b) * flip(linear(x, a), [1])"};
  EXPECT_THAT(run(withRows(test, 4)), testing::SizeIs(testing::Gt(1)));
}

TEST(ThinProducts, NoColumnIsComputedTwice) {
  const Case test = {.inputs = "x: bf16[M, 128], w: bf16[64, 128]",
                     .outputs = "y",
                     .body = "p = linear(rms_norm(x, [128]), w)\n y = p + roll(p, 1, 1)"};
  EXPECT_THAT(run(withRows(test, 4)), ElementsAre(HasSubstr("thin"), HasSubstr("elements")));
}

TEST(ThinProducts, ARefusalSaysWhy) {
  const Case test = {.inputs = "x: bf16[M, 128], w: bf16[128, 128]",
                     .body = "update x = linear(rms_norm(x, [128]), w)"};
  EXPECT_THAT(Harness("sm_90a").compile(withRows(test, 4)).scheduled.explanation(),
              testing::ContainsRegex("not thin: .*: one block would read what another writes"));
}

TEST(ThinProducts, ManyRowsAndHugeMatricesKeepTheirOwnKernels) {
  for (const auto& [rows, columns] : {std::pair{17, 2048}, {8, 128'000}}) {
    const Case test = {.inputs = fmt::format("x: bf16[M, 2048], w: bf16[{}, 2048]", columns),
                       .outputs = "y",
                       .body = "y = linear(rms_norm(x, [2048]), w)"};
    EXPECT_THAT(launchesOf(Harness("sm_90a").compile(withRows(test, rows)), {}),
                Not(Contains(HasSubstr("thin"))));
  }
}

}  // namespace
}  // namespace gpucg
