// Convolutions whose rows are gathered for `wgmma`, and windows that loop over their taps.

#include <gmock/gmock.h>

#include "harness.h"

namespace gpucg {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::Field;

/// A call on channels-last images of `N` samples. The hint is large.
Case onImages(std::string_view type, int side, int channels, std::string_view others,
              std::string_view call, std::initializer_list<std::int64_t> samples) {
  Case test{
      .inputs = fmt::format("images: {0}[N, {1}, {1}, {2}], {3}", type, side, channels, others),
      .outputs = "y",
      .body =
          fmt::format("x = permute(images, [0, 3, 1, 2])\n y = permute({}, [0, 2, 3, 1])", call),
      .sizes = {{{"N", 4096}}}};
  for (const std::int64_t count : samples) test.sizes.push_back({{"N", count}});
  return test;
}

void expectRight(const Case& test, const std::string& schedule, std::string_view arch = "sm_90a") {
  SCOPED_TRACE(schedule);
  const Harness harness(arch);
  const tools::Compilation compilation = harness.compile(test, choosing(schedule));
  EXPECT_THAT(compilation.program().kernels,
              Contains(Field(&program::KernelEntry::tile, ContainsRegex(schedule))));
  harness.expectRight(compilation, std::span(test.sizes).subspan(1));
}

TEST(Convolutions, GatheredRowsAreRightInEachPipeline) {
  const Case test = onImages("f16", 7, 24, "w: f16[72, 3, 3, 24], b: f16[72]",
                             "relu(conv2d(x, permute(w, [0, 3, 1, 2]), b, padding=1))", {11, 1, 0});
  for (const char* schedule :
       {"^256x128.*2 groups,.*cp.async and TMA, 2 TMA stores$",
        "^64x64.*in turn.*cp.async and TMA$", "^128x96.*1 group.*cp.async and TMA, 2x1 cluster$"}) {
    expectRight(test, schedule);
  }
}

TEST(Convolutions, ABlockGathersForManyTiles) {
  expectRight(
      onImages("bf16", 12, 8, "w: bf16[8, 2, 2, 8]", "conv2d(x, permute(w, [0, 3, 1, 2]))", {220}),
      "^64x16.*in turn.*cp.async and TMA$");
}

TEST(Convolutions, WeightsInAnotherOrderArePacked) {
  expectRight(onImages("bf16", 9, 64, "w: bf16[40, 64, 3, 3]",
                       "conv2d(x, w, stride=2, padding=2, dilation=2)", {7}),
              "wgmma.*cp.async and TMA.*packed");
}

TEST(Convolutions, FewChannelsArePackedWithTheirTaps) {
  const Case stem = onImages("f16", 13, 3, "w: f16[64, 7, 7, 3]",
                             "conv2d(x, permute(w, [0, 3, 1, 2]), stride=2, padding=3)", {5, 1, 0});
  for (const char* schedule : {"wgmma.*packed with 1 overlap$", "wgmma.*packed with 2 overlaps$"})
    expectRight(stem, schedule);
  expectRight(stem, "packed with 1 overlap$", "sm_80");
  expectRight(stem, "packed with 1 overlap$", "gfx942");
}

TEST(Convolutions, ImagesWithTheirChannelsFirstAreTurned) {
  expectRight({.inputs = "x: bf16[N, 32, H, 9], w: bf16[24, 32, 3, 2]",
               .outputs = "y",
               .body = "y = conv2d(x, w, stride=[2, 1], padding=1)",
               .sizes = {{{"N", 512}, {"H", 40}}, {{"N", 300}, {"H", 3}}, {{"N", 1}, {"H", 1}}}},
              "packed with 2 overlaps$");
}

TEST(Convolutions, ALargeDepthwiseWindowLoopsOverItsRows) {
  const Case test = onImages("f16", 12, 16, "w: f16[16, 1, 7, 7], b: f16[16]",
                             "gelu(conv2d(x, w, b, padding=3, groups=16))", {2, 0});
  for (const char* shape : {"6x8", "12x4", "4x8"})
    expectRight(test, fmt::format("^patches of {},.* in 7 trips", shape));
  expectRight(test, "in 7 trips", "gfx942");
}

TEST(Convolutions, ALargePoolDoesToo) {
  expectRight(onImages("f32", 10, 4, "s: f32[]", "max_pool2d(x, 7, 1, 3) * s", {3}), "in 7 trips");
}

}  // namespace
}  // namespace gpucg
