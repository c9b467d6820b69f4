// Windows, and elementwise work whose accesses are shifted, strided or interleaved.

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness.h"

namespace gpucg {
namespace {

using testing::HasSubstr;
using testing::Not;

std::vector<Case> patches() {
  const auto any = matrices({{32, 64}, {4, 8}, {2, 16}, {6, 12}, {5, 33}, {1, 1}, {0, 8}, {4, 0}});
  const auto filled = matrices({{32, 64}, {8, 16}, {6, 12}, {5, 33}, {2, 2}, {130, 48}});
  return {
      {"stencil", "x: f32[R, C], w: f32[3, 3]", "y",
       "y[r < R, c < C] = relu(sum[i < 3, j < 3](w[i, j] * where(0 <= r + i - 1 < R and"
       " 0 <= c + j - 1 < C, x[r + i - 1, c + j - 1], 0)))",
       any},
      {"causal_window", "x: bf16[R, C], w: bf16[R, 4]", "y",
       "y[r < R, c < C] = sum[k < 4](w[r, k] * where(c + k >= 3, x[r, c + k - 3], 0))", any},
      {"strided_pool", "x: f16[1, 2, 2 * R, 2 * C], s: f16[R, C]", "y",
       "y = max_pool2d(relu(x), 3, 2, 1) * s", filled},
      {"pool_with_places", "x: f32[1, 2, 2 * R, 2 * C], s: f32[R, C]", "y, at",
       "y, at = max_pool2d_with_indices(floor(x), 2)", filled},
      {"channels_last", "x: f16[1, 16, R, C] strides [16 * R * C, 1, 16 * C, 16]",
       "y strides [16 * R * C, 1, 16 * C, 16]", "y = avg_pool2d(x, 3, 1, 1)", filled},
      {"reversed", "x: i8[R, C]", "y", "y = flip(x, [1]) + x", any},
      {"interleaved", "x: bf16[R, C, 2], c: bf16[C]", "y",
       "y = stack([x[:, :, 0] * c - x[:, :, 1], x[:, :, 1] * c + x[:, :, 0]], dim=2)", any},
      {"to_planes", "x: u8[R, C, 3]", "y", "y = f16(permute(x, [2, 0, 1])) / 255", any},
      {"small_matrices", "x: f16[R, C, 2, 4]", "y", "y = transpose(x, 2, 3) * 2", any},
      {"repeated", "x: f16[R, C]", "y", "y[r < 2 * R, c < 2 * C] = x[r // 2, c // 2] * 2", any},
      {"in_place", "x: f32[R, C], z: f32[R, C]", "", "update x = x + flip(z, [1])", any},
      {"checked", "x: f32[R, C], at: i64[R], v: f32[7]", "y",
       "y[r < R, c < C] = x[r, C - 1 - c] * v[at[r]]", any},
      {"guarded_by_data", "x: f32[R, C], m: f32[R, C]", "y",
       "y[r < R, c < C] = where(m[r, c] > 0, x[r, C - 1 - c], 1)", any},
  };
}

class PatchesTest : public testing::TestWithParam<Case> {};

TEST_P(PatchesTest, AreTakenAndRightAtEverySize) {
  const Harness harness("sm_90a");
  const tools::Compilation compilation = harness.compile(GetParam());
  EXPECT_EQ(compilation.scheduled.fused.nests.size(), 1);
  EXPECT_THAT(compilation.program().kernels.front().tile, HasSubstr("patches"));
  harness.expectRight(compilation, GetParam().sizes);
}

INSTANTIATE_TEST_SUITE_P(Patches, PatchesTest, testing::ValuesIn(patches()),
                         testing::PrintToStringParamName());

TEST(Patches, AreNotTakenForExtentsWithLongFormulas) {
  const Harness harness("sm_90a");
  const auto tileWith = [&](int terms) {
    std::string rows = "R";
    for (int i = 0; i < terms; ++i) rows += fmt::format(" + R % {}", i + 2);
    const Case test{.inputs = "x: f16[R, 64]",
                    .outputs = "y",
                    .body = fmt::format("y[r < {}, c < 64] = x[r % R, 63 - c]", rows),
                    .sizes = {{{"R", 64}}}};
    return harness.compile(test).program().kernels.front().tile;
  };
  EXPECT_THAT(tileWith(2), HasSubstr("patches"));
  EXPECT_THAT(tileWith(40), Not(HasSubstr("patches")));
}

TEST(Windows, PickTheFirstNanAndElseTheFirstOfEquals) {
  const Case test{.inputs = "x: f32[R, C]",
                  .outputs = "high, low, top",
                  .body =
                      "z = where(x > 1.5, nan, floor(x))\n"
                      "high[r < R, c < C - 3] = argmax[k < 4](z[r, c + k])\n"
                      "low[r < R, c < C - 3] = argmin[k < 4](i8(x[r, c + k]))\n"
                      "top[r < R, c < C - 3] = max[k < 4](z[r, c + k])",
                  .sizes = matrices({{16, 67}, {3, 4}, {2, 3}})};
  const Harness harness("sm_90a");
  harness.expectRight(harness.compile(test), test.sizes);
}

TEST(Windows, FuseWithAReductionThatFollows) {
  const Case test{.inputs = "x: f16[R + 2, C], w: f16[3, C], s: f16[R]",
                  .outputs = "y",
                  .body = "h[r < R, c < C] = sum[k < 3](x[r + k, c] * w[k, c])\n y = rms_norm(h)",
                  .sizes = matrices({{64, 256}, {3, 33}, {0, 8}})};
  const Harness harness("sm_90a");
  const tools::Compilation compilation = harness.compile(test);
  EXPECT_EQ(compilation.scheduled.fused.nests.size(), 1);
  harness.expectRight(compilation, test.sizes);
}

TEST(Patches, LeaveStreamsAndLargeTransposesAlone) {
  const Harness harness("sm_90a");
  for (const auto* body : {"y = x * 2 + x[0]", "y = t(x) * 2", "y = cat([x, -x], dim=1)"}) {
    const Case test{"", "x: f16[R, C]", "y", body, matrices({{1024, 1024}})};
    EXPECT_THAT(harness.compile(test).program().kernels.front().tile, Not(HasSubstr("patches")))
        << body;
  }
}

TEST(Transpositions, OfOddRowsTakeWideTiles) {
  const Harness harness("sm_90a");
  for (const auto& [type, shape] : {std::pair{"f32", "32x128"}, {"bf16", "64x128"}}) {
    const Case test{"", fmt::format("x: {}[R, C]", type), "y", "y = t(x) * 2",
                    matrices({{257, 129}, {127, 31}, {128, 64}, {129, 65}, {1, 1}, {0, 3}})};
    const tools::Compilation compilation = harness.compile(test);
    EXPECT_THAT(compilation.program().kernels.front().tile, HasSubstr(shape));
    harness.expectRight(compilation, test.sizes);
  }
}

}  // namespace
}  // namespace gpucg
