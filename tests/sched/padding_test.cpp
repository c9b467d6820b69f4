// What fills a tile beyond its matrix must add nothing to a sum. Among normal values one factor of
// 0 hides a wrong other one, so these inputs have an infinity, which makes a NaN of it.

#include <algorithm>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "harness.h"
#include "ir/eval/estimate.h"
#include "ir/eval/shapes.h"
#include "ir/ranges.h"
#include "tools/host_tensor.h"

namespace gpucg {
namespace {

/// As a tensor's first size, this stands for the symbol `M`.
constexpr std::int64_t kM = -1;

struct Input {
  std::string name;
  eval::Shape sizes;
};

struct PaddingCase {
  std::string name;
  std::vector<Input> inputs;
  std::string body;
  std::string schedule;  ///< Of some kernel on `sm_90a`, if no input is broadcast.
  std::int64_t hint;
  std::int64_t rows;
};

void PrintTo(const PaddingCase& test, std::ostream* out) { *out << test.name; }

std::vector<PaddingCase> cases() {
  const std::vector<Input> heads = {{"q", {kM, 24}}, {"k", {40, 24}}, {"v", {40, 24}}};
  return {
      {"product", {{"a", {kM, 72}}, {"b", {72, 40}}}, "y = a @ b", "wgmma", 4096, 24},
      {"computed_factors",
       {{"a", {kM, 72}}, {"b", {40, 72}}},
       "y = linear(a + 1, b * 2)",
       "mma",
       24,
       24},
      {"odd_depth", {{"a", {kM, 13}}, {"b", {13, 40}}}, "y = a @ b", "mma", 65536, 24},
      {"chain",
       {{"x", {kM, 24}}, {"a", {104, 24}}, {"b", {104, 136}}},
       "y = tanh(linear(x, a)) @ b",
       "back",
       16384,
       2056},
      {"thin",
       {{"x", {kM, 136}}, {"w", {136, 40}}},
       "y = (x * rsqrt(mean(x * x, 1, keepdim=true))) @ w",
       "thin",
       2,
       2},
      {"thin_pair",
       {{"x", {kM, 136}}, {"a", {136, 40}}, {"b", {136, 40}}},
       "n = rms_norm(x, [136])\n y = (n @ a) * (n @ b)",
       "thin",
       2,
       2},
      {"convolution",
       {{"x", {kM, 5, 5, 24}}, {"w", {16, 3, 3, 24}}},
       "y = conv2d(permute(x, [0, 3, 1, 2]), permute(w, [0, 3, 1, 2]))",
       "mma",
       4096,
       3},
      {"few_channels",
       {{"x", {kM, 7, 7, 3}}, {"w", {16, 3, 3, 3}}},
       "y = conv2d(permute(x, [0, 3, 1, 2]), permute(w, [0, 3, 1, 2]))",
       "packed",
       65536,
       3},
      {"attention", heads, "y, sums = attention(q, k, v)", "attention", 4096, 24},
      {"attention_without_softmax",
       {{"q", {kM, 24}}, {"k", {1032, 24}}, {"v", {1032, 24}}},
       "y = (linear(q, k) / 16) @ v",
       "attention",
       65536,
       24},
  };
}

/// Those of a contiguous tensor, but for one dimension.
eval::Shape stridesOf(const Input& input, std::optional<std::size_t> broadcast) {
  eval::Shape strides(input.sizes.size());
  std::int64_t step = 1;
  for (std::size_t d = strides.size(); d-- > 0;) {
    if (d != broadcast) strides[d] = std::exchange(step, step * input.sizes[d]);
  }
  return strides;
}

/// The last element in memory is `last`. All others are alike, so that no sum of them is NaN.
void fill(HostTensor& tensor, const eval::Shape& strides, double last) {
  const std::int64_t count = eval::countOf(tensor.sizes);
  for (std::int64_t i = 0; i < count; ++i)
    writeElement(tensor, i, eval::RealEstimate::exactly(i + 1 == count ? last : 0.25));
  tensor = tools::asLaidOut(tensor, strides);
}

class PaddingTest : public testing::TestWithParam<PaddingCase> {
 protected:
  /// Gives the schedules of the kernels.
  std::string run(const Harness& harness, std::size_t chosen,
                  std::optional<std::size_t> broadcast) const {
    std::vector<eval::Shape> strides;
    std::vector<std::string> declarations;
    for (const Input& input : test_.inputs) {
      strides.push_back(stridesOf(input, strides.size() == chosen ? broadcast : std::nullopt));
      const auto sizes = mapped(
          input.sizes, [](std::int64_t size) { return size == kM ? "M" : std::to_string(size); });
      declarations.push_back(
          fmt::format("{}: f16[{}] strides {}", input.name, joined(sizes, ", "), strides.back()));
    }
    const Case program = {.inputs = joined(declarations, ", "),
                          .outputs = "y",
                          .body = test_.body,
                          .sizes = {{{"M", test_.hint}}, {{"M", test_.rows}}}};
    SCOPED_TRACE(program.inputs + "; infinite: " + test_.inputs[chosen].name);
    const tools::Compilation compilation = harness.compile(program);
    harness.expectRight(compilation, std::span(program.sizes).subspan(1),
                        [&](std::vector<HostTensor>& inputs) {
                          for (std::size_t i = 0; i < inputs.size(); ++i)
                            fill(inputs[i], strides[i], i == chosen ? -eval::kInfinity : 0.5);
                        });
    return joined(mapped(compilation.program().kernels, &program::KernelEntry::tile), "; ");
  }

  const PaddingCase& test_ = GetParam();
};

TEST_P(PaddingTest, AnInfinityMeetsNoZeroWhicheverStrideIsZero) {
  for (const std::string_view arch : {"sm_90a", "sm_80", "gfx942"}) {
    SCOPED_TRACE(arch);
    const Harness harness(arch);
    for (std::size_t input = 0; input < test_.inputs.size(); ++input) {
      const std::string schedules = run(harness, input, std::nullopt);
      if (arch == "sm_90a") EXPECT_THAT(schedules, testing::HasSubstr(test_.schedule));
      for (std::size_t d = 0; d < test_.inputs[input].sizes.size(); ++d) run(harness, input, d);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, PaddingTest, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpucg
