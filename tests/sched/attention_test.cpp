// Attention: each kind of schedule against the reference evaluator, and what is recognised.

#include <algorithm>

#include <gmock/gmock.h>

#include "backends/sim/simulator.h"
#include "harness.h"
#include "ir/ranges.h"
#include "tools/compiler/executable.h"

namespace gpucg {
namespace {

using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct AttentionCase {
  Case program;
  /// Of the offers whose summaries match each, the first is taken.
  std::vector<std::string> schedules;
  std::string arch = "sm_90a";
};

void PrintTo(const AttentionCase& test, std::ostream* out) { *out << test.program.name; }

/// Queries and keys. The hints are long, so that every schedule is on offer.
std::vector<SizeValues> lengths(std::initializer_list<std::array<std::int64_t, 2>> all,
                                std::array<std::int64_t, 2> hints = {4096, 4096}) {
  std::vector<SizeValues> sizes = {{{"L", hints[0]}, {"S", hints[1]}}};
  for (const auto& [queries, keys] : all) sizes.push_back({{"L", queries}, {"S", keys}});
  return sizes;
}

std::string operands(std::string_view type, int depth, int heads = 2, int shared = 2) {
  return fmt::format("q: {0}[{2}, L, {1}], k: {0}[{3}, S, {1}], v: {0}[{3}, S, {1}]", type, depth,
                     heads, shared);
}

constexpr const char* kOverlapped = "128x128 wgmma, 2 groups in turn.*overlapped[^0-9]*$";
constexpr const char* kInOrder = "128x64 wgmma, 2 groups, .* of TMA(, skip[^0-9]*)?$";
constexpr const char* kThreeGroups = "192x.* in turn.*overlapped[^0-9]*$";
constexpr const char* kSynchronous = "64x64 mma.sync, 4 warps, 2 stages[^0-9]*$";
constexpr const char* kTwoSteps = "128x32 mma.sync, 4 warps, 3 stages[^0-9]*$";
constexpr const char* kAny = "";

constexpr const char* kPlain = "y = scaled_dot_product_attention(q, k, v)";
constexpr const char* kCausal = "y = scaled_dot_product_attention(q, k, v, is_causal=true)";
constexpr const char* kWithStatistics =
    "s = bmm(q, transpose(k, 1, 2), out_dtype=f32)\n top = amax(s, [2], keepdim=true)\n"
    "e = coarse_exp(s - top)\n scale = 1 / sum(e, [2], keepdim=true)\n y = bf16(e * scale) @ v";

std::string gradients(std::string_view options) {
  return fmt::format(
      "y, l = attention(q, k, v{0})\n dq, dk, dv, _ = attention_backward(g, q, k, v, y, l{0})",
      options);
}

std::vector<AttentionCase> cases() {
  const auto any = lengths({{200, 300}, {17, 1}, {1, 129}, {20, 0}, {0, 8}});
  const auto square = lengths({{330, 330}, {130, 40}, {40, 130}});
  const auto small = lengths({{70, 90}});
  const auto decoding = lengths({{1, 700}, {3, 5}, {1, 0}}, {1, 8192});
  const std::string scores = "s = matmul(q, transpose(k, -1, -2))\n";
  const std::string window = scores +
                             "m[h < 2, i < L, j < S] = where(i - 70 < j <= i, s[h, i, j] / 8, -inf)"
                             "\n y = matmul(safe_softmax(m, dim=-1), v)";
  std::vector<AttentionCase> all = {
      {{"plain", operands("f16", 64), "y", kPlain, any}, {kOverlapped, kSynchronous}},
      {{"causal", operands("bf16", 64, 1, 1), "y", kCausal, square},
       {kOverlapped, kInOrder, kThreeGroups, kTwoSteps}},
      {{"many_bands", operands("f16", 32, 70, 70), "y", kCausal, lengths({{130, 24}})},
       {"64x64 wgmma, 1 group.*overlapped[^0-9]*$"}},
      {{"wide", operands("f16", 256, 1, 1), "y", kCausal, small}, {"wgmma", "mma.sync"}},
      {{"odd_head", operands("bf16", 80, 1, 1), "y", kPlain, small}, {"wgmma", "mma.sync"}},
      {{"unequal_heads", "q: f16[L, 136], k: f16[S, 136], v: f16[S, 20]", "y", kPlain, small},
       {kAny}},
      {{"unaligned", operands("f16", 13), "y", kCausal, small}, {"loads"}},
      {{"grouped", operands("f16", 128, 4, 2), "y",
        "y = scaled_dot_product_attention(q, k, v, is_causal=true, enable_gqa=true)", small},
       {kOverlapped, kSynchronous}},
      {{"decoding", operands("f16", 128, 8, 2), "y",
        "y = scaled_dot_product_attention(q, k, v, enable_gqa=true)", decoding},
       {"wgmma.*split", "mma.sync.*split"}},
      {{"decoding_written_out", operands("bf16", 64) + ", m: bf16[S]", "y",
        scores + "y = matmul(softmax(s * 0.125 + m, dim=-1), v) + q", decoding},
       {"split"}},
      {{"window", operands("f16", 64), "y", window, square},
       {kOverlapped, kSynchronous, "skipping masked tiles, split"}},
      {{"masked", operands("bf16", 64) + ", m: bool[L, S]", "y, l",
        "y, l = attention(q, k, v, attn_mask=m)", lengths({{70, 132}, {33, 3}})},
       {"wgmma", "mma.sync"}},
      {{"dropout", operands("f16", 32) + ", seed: i64[]", "y",
        "y = scaled_dot_product_attention(q, k, v, dropout_p=0.25, seed=seed)", small},
       {"wgmma", "mma.sync"}},
      {{"transposed", "q: f16[64, L], k: f16[64, S], v: f16[64, S]", "y",
        "y = t(softmax(tanh(t(q) @ k * 0.1) * 5, dim=1) @ t(v))", lengths({{72, 136}})},
       {"wgmma", "mma.sync"}},
      {{"threshold", operands("f16", 32), "y",
        scores + "t = s * 0.25\n y = safe_softmax(where(t > 1, t, -inf), dim=-1) @ v", small},
       {kAny}},
      {{"added_mask", operands("f16", 32), "y",
        scores + "m[i < L, j < S] = where(j <= i + 5, 0.0, -inf)\n y = softmax(s / 4 + f16(m), "
                 "dim=-1) @ v",
        square},
       {"skipping"}},
      {{"zeroed_after_softmax", operands("f16", 32), "y",
        scores + "m[i < L, j < S] = j + 3 > i\n p = softmax(where(m, -inf, s / 4), dim=-1)\n"
                 "y = where(m, 0, p) @ v",
        square},
       {kOverlapped, kInOrder, kSynchronous}},
      {{"zeroed_by_another_mask", operands("bf16", 32) + ", a: f32[L, 1], b: f32[S]", "y",
        scores + "m[i < L, j < S] = j + 20 > i\n p = softmax(where(m, -inf, s / 4), dim=-1)\n"
                 "y = where(a + b * 0.2 > 0, p, 0) @ v",
        lengths({{40, 300}})},
       {"wgmma", "mma.sync"}},
      {{"large_factor", operands("f16", 32), "y",
        scores + "y = (softmax(s * 0.01, dim=-1) * 7e4) @ v", small},
       {kAny}},
      {{"with_statistics", operands("bf16", 32), "y, top, scale", kWithStatistics, small},
       {"wgmma", "mma.sync"}},
      {{"keys_as_values", "q: bf16[L, 64], k: bf16[S, 64]", "y",
        "y = scaled_dot_product_attention(q, k, k)", lengths({{130, 520}})},
       {kOverlapped, kSynchronous}},
      {{"no_softmax", operands("f16", 64), "y", scores + "y = matmul(relu(s) * 0.01, v)", small},
       {kOverlapped, "split"}},
      {{"exact", operands("f32", 32), "y", kCausal, lengths({{70, 90}, {1, 1}})}, {"fma"}},
      {{"in_slices", operands("f32", 200) + ", g: f32[2, L, 200]", "y, dq, dk, dv",
        gradients(", is_causal=true"), lengths({{20, 40}}, {32768, 32768})},
       {kAny}},
      {{"doubles", operands("f64", 16), "y", kCausal, small}, {kAny}},
      {{"tf32", "q: f32[L, 32], k: f32[S, 32], v: f32[S, 32]", "y",
        "y = mm(softmax(mm(q, t(k), tf32=true), dim=1), v, tf32=true)", small},
       {"mma.sync"}},
      {{"gradients", operands("bf16", 64) + ", g: bf16[2, L, 64]", "y, dq, dk, dv",
        gradients(", is_causal=true"), lengths({{140, 140}, {20, 70}})},
       {"wgmma", "wgmma.*TMA, skip", "mma.sync"}},
      {{"grouped_gradients", operands("f16", 32, 4, 2) + ", g: f16[4, L, 32], seed: i64[]",
        "y, dq, dk, dv", gradients(", dropout_p=0.5, seed=seed"), lengths({{64, 40}, {21, 33}})},
       {kAny}},
      {{"grouped_causal_gradients",
        "q: f16[4, L, 32], k: f16[2, L, 32], v: f16[2, L, 32], g: f16[4, L, 32], s: f32[S]",
        "y, dq, dk, dv", gradients(", is_causal=true"), lengths({{140, 1}, {1, 1}})},
       {kAny}},
      {{"ampere", operands("bf16", 128), "y", kCausal, small}, {kAny}, "sm_80"},
  };
  for (const std::string_view name : amdArchs()) {
    const std::string arch(name);
    all.push_back({{arch, operands("f16", 64), "y", kCausal, small}, {"mfma|wmma"}, arch});
    all.push_back({{arch + "_gradients", operands("bf16", 32) + ", g: bf16[2, L, 32]",
                    "y, dq, dk, dv", gradients(""), small},
                   {kAny},
                   arch});
  }
  return all;
}

class AttentionTest : public testing::TestWithParam<AttentionCase> {
 protected:
  const Case& program = GetParam().program;
  const std::span<const SizeValues> tried = std::span(program.sizes).subspan(1);
  Harness harness{GetParam().arch};
};

TEST_P(AttentionTest, EachKindOfScheduleIsRight) {
  for (const std::string& schedule : GetParam().schedules) {
    SCOPED_TRACE(schedule);
    const tools::Compilation compilation = harness.compile(program, choosing(schedule));
    // Dropout's keys come first.
    const auto tiles =
        mapped(compilation.program().kernels, [](const auto& kernel) { return kernel.tile; });
    const auto first = std::ranges::find_if(tiles, [](const std::string& tile) {
      return tile.find(" elements, ") == std::string::npos;
    });
    ASSERT_NE(first, tiles.end());
    ASSERT_THAT(*first, StartsWith("attention"));
    harness.expectRight(compilation, tried);
  }
}

TEST_P(AttentionTest, OtherCandidatesAreRight) {
  if (!isFullRun()) GTEST_SKIP() << "a long sweep";
  for (std::size_t rank = 0; rank < 200; rank += 1 + rank / 2) {
    SCOPED_TRACE(testing::Message() << "rank " << rank);
    harness.expectRight(harness.compile(program, {.rank = rank}), tried.first(1));
  }
}

INSTANTIATE_TEST_SUITE_P(Schedules, AttentionTest, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

TEST(Attention, AHeadSizeThatChangesIsRightAtAnySize) {
  const Case program = {"",
                        "q: f16[L, D], k: f16[L, D], v: f16[L, E]",
                        "y, l",
                        "y, l = attention(q, k, v, is_causal=true)",
                        {{{"L", 512}, {"D", 64}, {"E", 64}},
                         {{"L", 70}, {"D", 48}, {"E", 64}},
                         {{"L", 9}, {"D", 128}, {"E", 8}},
                         {{"L", 33}, {"D", 7}, {"E", 3}},
                         {{"L", 20}, {"D", 264}, {"E", 64}},
                         {{"L", 20}, {"D", 0}, {"E", 8}},
                         {{"L", 20}, {"D", 8}, {"E", 0}}}};
  const Harness harness("sm_90a");
  harness.expectRight(harness.compile(program), std::span(program.sizes).subspan(1));
}

TEST(Attention, KeysThatAllLieInOnePlaceMayBeNone) {
  const Case program = {"", "q: f32[L, 2], k: f32[S, 2] strides [0, 1], v: f32[S, 2]", "y", kPlain,
                        lengths({{1, 0}, {3, 5}})};
  const Harness harness("sm_90a");
  harness.expectRight(harness.compile(program), std::span(program.sizes).subspan(1));
}

TEST(Attention, ReadsNoBiasIfThereAreNoKeys) {
  const Harness harness("sm_90a");
  for (const std::string bias : {"wide[i, j]", "last[S - 1]"}) {
    const Case program = {
        "", "q: f32[L, 2], k: f32[S, 2], wide: f32[L, S] strides [1, 0], last: f32[S]", "y",
        "s = q @ t(k)\n m[i < L, j < S] = s[i, j] + " + bias + "\n y = softmax(m, -1) @ k",
        lengths({{1, 0}, {3, 5}})};
    const tools::Compilation compilation = harness.compile(program);
    EXPECT_THAT(compilation.program().kernels.front().tile, HasSubstr("attention"));
    harness.expectRight(compilation, std::span(program.sizes).subspan(1));
  }
}

// The mask is 0 or `hidden` by the sign of a random number, and hides the whole of some rows.
TEST(Attention, MaskedRowsAndHugeScoresBehaveAsWrittenOut) {
  const Harness harness("sm_90a");
  for (const auto& [softmax, hidden] : {std::pair{"softmax", "-inf"},
                                        {"safe_softmax", "-inf"},
                                        {"softmax", "-3.0e38"},
                                        {"softmax", "1.0e9"}}) {
    const Case program = {
        "", operands("bf16", 32, 1, 1) + ", a: f32[L, 1], b: f32[S]", "y",
        fmt::format(
            "m = where(a + b * 0.2 > 0, 0.0, {})\n p = {}(f32(matmul(q, transpose(k, 1, 2)))"
            " + m, dim=-1)\n y = matmul(bf16(p), v)",
            hidden, softmax),
        lengths({{40, 200}}, {64, 4096})};
    for (const char* schedule : {"TMA$", "split"}) {
      SCOPED_TRACE(fmt::format("{} with {}, {}", softmax, hidden, schedule));
      harness.expectRight(harness.compile(program, choosing(schedule)),
                          std::span(program.sizes).subspan(1));
    }
  }
}

/// The schedule of each launch of a call.
std::vector<std::string> launches(std::string_view inputs, std::string_view outputs,
                                  std::string_view body) {
  const SizeValues sizes = {{"L", 2048}, {"S", 2048}};
  const tools::Compilation compilation = Harness("sm_90a").compile(
      {"", std::string(inputs), std::string(outputs), std::string(body), {sizes}});
  backends::Simulator simulator(*compilation.target);
  return mapped(tools::Executable(compilation, simulator).plan(sizes).launches,
                [&](const runtime::LaunchInfo& launch) {
                  return compilation.program().kernels[launch.kernel].tile;
                });
}

TEST(AttentionChoices, EverySpellingIsOneLaunch) {
  const std::string scores = "s = matmul(q, transpose(k, -1, -2))\n";
  for (const std::string& body :
       {std::string(kPlain), scores + "y = softmax(s / 8, dim=-1) @ v",
        scores + "y = bf16(softmax(s * 0.125 + b, dim=-1, dtype=f32)) @ v * 2",
        scores + "e = exp(s - amax(s, dim=-1, keepdim=true))\n"
                 "y = (e @ v) / sum(e, dim=-1, keepdim=true)",
        std::string("s[h < 32, i < L, j < S] = sum[d < 64](q[h, i, d] * k[h, j, d])\n"
                    "p = softmax(30 * tanh(s / 30), dim=2)\n"
                    "y[i < L, h < 32, e < 64] = sum[j < S](v[h, j, e] * p[h, i, j])"),
        scores + "p = softmax(reshape(s, [4, 8, L, S]), dim=3)\n y = reshape(p, [32, L, S]) @ v"}) {
    SCOPED_TRACE(body);
    EXPECT_THAT(launches(operands("bf16", 64, 32, 32) + ", b: bf16[L, S]", "y", body),
                ElementsAre(ContainsRegex("^attention.*wgmma")));
  }
}

TEST(AttentionChoices, AMaskOfIndicesSkipsTiles) {
  EXPECT_THAT(launches(operands("bf16", 64, 32, 32), "y",
                       "m = unsqueeze(arange(L), 1) < arange(S)\n"
                       "s = masked_fill(q @ transpose(k, 1, 2), m, -inf)\n"
                       "y = softmax(s, dim=-1) @ v"),
              ElementsAre(HasSubstr("skipping masked tiles")));
}

TEST(AttentionChoices, ProbabilitiesThatAreResultsAreStored) {
  EXPECT_THAT(launches(operands("bf16", 64), "y, p",
                       "p = softmax(q @ transpose(k, 1, 2), dim=-1)\n y = p @ v"),
              Each(Not(StartsWith("attention"))));
}

TEST(AttentionChoices, StatisticsThatAreResultsComeFromTheKernel) {
  EXPECT_THAT(launches(operands("bf16", 64), "y, top, scale", kWithStatistics),
              ElementsAre(StartsWith("attention")));
}

TEST(AttentionChoices, WideHeadsGoInSlicesOnceTheirScoresAreLarge) {
  EXPECT_THAT(launches(operands("f32", 256, 512, 512), "y", kPlain),
              ElementsAre(HasSubstr("in 2 slices"), HasSubstr("in 2 slices")));
}

TEST(AttentionChoices, TheGradientsTakeTwoKernelsThatSkipTiles) {
  const auto skips = [](const std::string& tile) {
    return tile.ends_with("skipping masked tiles");
  };
  for (const std::string& inputs :
       {operands("bf16", 128, 32, 32),
        std::string("q: bf16[32, L, 128], k: bf16[8, L, 128], v: bf16[8, L, 128], s: f32[S]")}) {
    const std::vector<std::string> all =
        launches(inputs + ", g: bf16[32, L, 128]", "y, dq, dk, dv", gradients(", is_causal=true"));
    EXPECT_EQ(std::ranges::count_if(all, skips), 3) << inputs;
  }
}

}  // namespace
}  // namespace gpucg
