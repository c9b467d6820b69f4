// The ways in which a sweep holds and shares its rows: each kind of candidate, and each variant at
// both ends of the sizes that it serves.

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>

#include <gmock/gmock.h>

#include "backends/sim/simulator.h"
#include "harness.h"
#include "ir/ranges.h"
#include "tools/compiler/executable.h"

namespace gpucg {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

/// The sizes are bounded as the case's own are, which spares the variants for all others.
Case bounded(Case test) {
  for (const std::string name : {"R", "C"}) {
    const auto [least, most] = std::ranges::minmax(
        mapped(test.sizes, [&](const SizeValues& sizes) { return sizes.at(name); }));
    test.body =
        fmt::format("assume {0} >= {1}\nassume {0} <= {2}\n{3}", name, least, most, test.body);
  }
  return test;
}

/// The first offer of each kind, which is its summary less the tile.
std::map<std::string, std::string> kindsOf(const Harness& harness, const Case& test) {
  std::map<std::string, std::string> kinds;
  const auto note = [&](const sched::Subject&, std::span<const sched::Offer> offers) {
    for (const sched::Offer& offer : offers) {
      std::string kind =
          offer.summary.substr(std::min(offer.summary.find("vectors"), offer.summary.size()));
      if (!isFullRun()) kind.erase(kind.find_last_not_of("0123456789") + 1);
      kinds.try_emplace(kind, offer.summary);
    }
    return std::size_t{0};
  };
  harness.compile(bounded(test), {.advise = note});
  return kinds;
}

tools::Compilation compileAs(const Harness& harness, const Case& test, const std::string& summary) {
  const auto find = [&](const sched::Subject&, std::span<const sched::Offer> offers) {
    const auto found = std::ranges::find(offers, summary, &sched::Offer::summary);
    return found == offers.end() ? std::size_t{0}
                                 : static_cast<std::size_t>(found - offers.begin());
  };
  return harness.compile(bounded(test), {.advise = find});
}

struct KindsCase : Case {
  std::vector<std::string> expected;  ///< Each is part of some offer's summary.
};

void PrintTo(const KindsCase& test, std::ostream* out) { *out << test.name; }

std::vector<KindsCase> kindsCases() {
  const auto even = matrices({{3, 2048}, {1, 1440}, {2, 2040}});
  const auto odd = matrices({{3, 4091}, {2, 2881}, {5, 4097}});
  const auto brief = matrices({{301, 13}, {77, 11}, {129, 10}});
  const auto tall = matrices({{600, 24}, {450, 16}, {601, 8}});
  return {
      {{"softmax", "x: bf16[R, C]", "y", "y = softmax(x, dim=1)", even},
       {"looped, staged, online, cluster", "in registers, cluster", "online, split"}},
      {{"odd_softmax", "x: f16[R, C]", "y", "y = log_softmax(x, dim=1)", odd},
       {"staged, peeled, online, cluster"}},
      {{"layer_norm", "x: f32[R, C], r: bf16[R, C], w: f32[C]", "h, y",
        "h = x + r + 100\n y = layer_norm(h, weight=w)", even},
       {"staged, online"}},
      {{"odd_variance", "x: f64[R, C]", "v, m", "v, m = var_mean(x, dim=1)", odd},
       {"online, cluster"}},
      {{"positions", "x: bf16[R, C]", "a, b, c",
        "a = argmax(x, dim=1)\n b = argmin(i8(x * 2), dim=1)\n c = any(x > 3.5, dim=1)", odd},
       {"cluster"}},
      {{"shifted_views", "x: bf16[R, C]", "y", "y = softmax(x[:, 1:] + x[:, :-1], dim=1)",
        matrices({{3, 2043}, {2, 2041}})},
       {"staged, peeled"}},
      {{"odd_operands", "x: f16[R, C], w: bf16[C], n: i8[C], on: bool[C]", "y",
        "y = rms_norm(where(on, x + n, 0)) * f16(w)", matrices({{9, 203}, {11, 151}, {8, 209}})},
       {"peeled and shifted"}},
      {{"in_place", "x: f16[R, C], m: f32[R, 1]", "",
        "n = m + sum(x, dim=1, keepdim=true)\n update x = x * n\n update m = n", even},
       {"staged, cluster"}},
      {{"short_rows", "x: bf16[R, C], on: bool[R, C], w: bf16[C]", "y, z",
        "y = rms_norm(where(on, x, 0), weight=w)\n z = y > 0", brief},
       {"in registers, staged"}},
      {{"short_broadcasts", "x: i8[R, C], a: f16[C], b: f16[R, 1]", "y", "y = x * a + b", brief},
       {"in registers, staged"}},
      {{"rows_and_columns", "x: bf16[R, C], d: bf16[R, C], w: bf16[C]", "y, s, m",
        "y = (d * w - mean(d * x, dim=1, keepdim=true)) * x\n s = sum(f32(y), dim=0)\n m = amax(d, "
        "dim=0)",
        matrices({{400, 72}, {301, 64}, {401, 56}})},
       {"column totals"}},
      {{"columns", "x: bf16[R, C]", "y, z", "y = softmax(x, dim=0)\n z = std(x, dim=0)", tall},
       {"online, cluster"}},
  };
}

class SweepKindsTest : public testing::TestWithParam<KindsCase> {};

TEST_P(SweepKindsTest, EachKindOfCandidateIsRight) {
  const Harness harness("sm_90");
  std::string all;
  for (const auto& [kind, summary] : kindsOf(harness, GetParam())) {
    all += summary + "\n";
    harness.expectRight(compileAs(harness, GetParam(), summary), GetParam().sizes);
  }
  for (const std::string& expected : GetParam().expected)
    EXPECT_NE(all.find(expected), std::string::npos) << expected << " in\n" << all;
}

TEST_P(SweepKindsTest, EachKindOfCandidateIsRightForAmd) {
  for (const std::string_view arch : amdArchs()) {
    const Harness harness(arch);
    for (const auto& [kind, summary] : kindsOf(harness, GetParam())) {
      if (!isFullRun() && kind.find("staged") == std::string::npos) continue;
      harness.expectRight(compileAs(harness, GetParam(), summary), GetParam().sizes);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, SweepKindsTest, testing::ValuesIn(kindsCases()),
                         testing::PrintToStringParamName());

/// Runs each online kind of schedule, with `rows` as the one input.
void expectRightOnline(const Case& test, std::span<const float> rows) {
  const auto fill = [&](std::vector<HostTensor>& inputs) {
    std::memcpy(inputs.front().bytes.data(), rows.data(), inputs.front().bytes.size());
  };
  const Harness harness("sm_90");
  int tried = 0;
  for (const auto& [kind, summary] : kindsOf(harness, test)) {
    if (kind.find("online") == std::string::npos) continue;
    harness.expectRight(compileAs(harness, test, summary), test.sizes, fill);
    ++tried;
  }
  EXPECT_GT(tried, 0);
}

TEST(OnlineReducersTest, TreatInfinitiesAndNanAsTwoPassesDo) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr std::size_t kLength = 1200;
  std::vector<float> rows;
  const auto addRow = [&](float most, std::size_t place, float one) {
    rows.insert(rows.end(), kLength, most);
    rows[rows.size() - kLength + place] = one;
  };
  addRow(-kInfinity, 0, -kInfinity);
  addRow(-kInfinity, kLength - 1, -3e30F);
  addRow(2, 700, kInfinity);
  addRow(kInfinity, 5, -kInfinity);
  addRow(-kInfinity, 900, std::numeric_limits<float>::quiet_NaN());
  addRow(-200, 33, 90);
  addRow(0x1p66F, 0, 0x1p66F);
  for (const std::string call : {"softmax", "safe_softmax", "logsumexp", "var"}) {
    SCOPED_TRACE(call);
    expectRightOnline(
        {call, "x: f32[R, C]", "y", "y = " + call + "(x, dim=1)", matrices({{7, kLength}})}, rows);
  }
}

TEST(OnlineReducersTest, GiveNanForACorrectedMeanOfInfinities) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const std::int64_t length : {2, 4, 64}) {
    SCOPED_TRACE(length);
    std::vector<float> rows(3 * length, kInfinity);
    std::fill_n(rows.begin(), length - 1, 1);
    std::fill_n(rows.begin() + length, length, -kInfinity);
    const Case test{"corrected", "x: f32[R, C]", "y",
                    "m = mean(x, dim=1, keepdim=true)\ny = m + mean(x - m, dim=1, keepdim=true)",
                    matrices({{3, length}})};
    expectRightOnline(test, rows);
  }
}

/// The schedules of the launches that a call of one program makes.
std::vector<std::string> tilesAt(std::string_view arch, const Case& test, const SizeValues& sizes) {
  const tools::Compilation compilation = Harness(arch).compile(test);
  backends::Simulator device(*compilation.target);
  return mapped(tools::Executable(compilation, device).plan(sizes).launches,
                [&](const runtime::LaunchInfo& launch) {
                  return compilation.program().kernels[launch.kernel].tile;
                });
}

TEST(SweepChoicesTest, OneProgramHoldsEachRowWhereItFits) {
  const Case softmax{"", "x: bf16[R, C]", "y", "y = softmax(x, dim=1)", matrices({{4096, 1001}})};
  const auto at = [&](std::string_view arch, std::int64_t rows, std::int64_t length) {
    return tilesAt(arch, softmax, matrices({{rows, length}}).front());
  };
  EXPECT_THAT(at("sm_90", 1 << 22, 11), ElementsAre(HasSubstr("in registers, staged")));
  EXPECT_THAT(at("sm_90", 1 << 16, 512), ElementsAre(EndsWith("vectors of 8, in registers")));
  EXPECT_THAT(at("sm_80", 1 << 13, 32768), ElementsAre(HasSubstr("looped, staged")));
  EXPECT_THAT(at("sm_90", 1 << 13, 131071), ElementsAre(ContainsRegex("staged, peeled.*cluster")));
  EXPECT_THAT(at("sm_90", 1 << 13, 1 << 21), ElementsAre(HasSubstr("looped, online")));
  EXPECT_THAT(at("sm_80", 2, 1 << 24),
              ElementsAre(HasSubstr("online, split"), HasSubstr("online, split")));
}

TEST(SweepChoicesTest, StaticSizesNeedNoClasses) {
  const Case test{"", "x: bf16[4096, 1001]", "y", "y = softmax(x, dim=1)", {{}}};
  EXPECT_EQ(Harness("sm_90").compile(test).program().kernels.size(), 2);
}

/// The shortest and the longest rows that pass a variant's guards.
std::vector<SizeValues> endsOf(const program::Variant& variant, std::int64_t shortest,
                               std::int64_t longest) {
  std::vector<std::int64_t> lengths = {shortest, 1};
  for (std::int64_t limit = 8; limit <= longest; limit *= 2)
    extend(lengths, std::array{limit - 1, limit, limit + 1, limit + 8});
  std::vector<SizeValues> sizes = mapped(lengths, [](std::int64_t length) {
    return SizeValues{{"R", length > 4096 ? 2 : 9}, {"C", length}};
  });
  std::erase_if(sizes, [&](const SizeValues& some) { return !passes(variant, some); });
  if (sizes.size() > 2) sizes.erase(sizes.begin() + 1, sizes.end() - 1);
  return sizes;
}

class SizeClassesTest : public testing::TestWithParam<std::tuple<std::string, Case>> {};

TEST_P(SizeClassesTest, EachVariantIsRightAtBothEnds) {
  const auto& [arch, test] = GetParam();
  const Harness harness(arch);
  tools::Compilation compilation = harness.compile(test);
  auto& steps = compilation.scheduled.program.steps;
  auto& choice =
      std::get<program::Choose>(*std::ranges::find_if(steps, [](const program::Step& step) {
        return std::holds_alternative<program::Choose>(step);
      }));
  int tried = 0;
  for (; !choice.variants.empty(); choice.variants.erase(choice.variants.begin())) {
    const auto sizes =
        endsOf(choice.variants.front(), test.sizes.back().at("C"), isFullRun() ? 1 << 18 : 1 << 15);
    harness.expectRight(compilation, sizes);
    tried += sizes.empty() ? 0 : 1;
  }
  EXPECT_GT(tried, 2);
}

INSTANTIATE_TEST_SUITE_P(
    , SizeClassesTest,
    testing::Combine(testing::Values("sm_80", "sm_90"),
                     testing::Values(Case{"softmax", "x: bf16[R, C]", "y", "y = softmax(x, dim=1)",
                                          matrices({{4096, 1024}, {1, 1}})},
                                     Case{"rms_norm", "x: f32[R, C], w: f32[C]", "y",
                                          "y = rms_norm(x, weight=w)",
                                          matrices({{4096, 1001}, {1, 0}})},
                                     Case{"broadcast", "x: f16[R, C], w: f16[C]", "y", "y = x * w",
                                          matrices({{4096, 1024}, {1, 0}})})),
    [](const auto& info) { return std::get<1>(info.param).name + "_" + std::get<0>(info.param); });

TEST(Sweeps, TheSumOfAnEmptyRowsPowersIsZero) {
  const Case test = {"", "x: f32[R, C], w: f32[3, C]", "y",
                     "y = cat([linear(x, w), softmax(x, -1)], -1)",
                     matrices({{1, 0}, {4, 0}, {2, 9}})};
  const Harness harness("sm_90a");
  harness.expectRight(harness.compile(test), test.sizes);
}

}  // namespace
}  // namespace gpucg
