#include "tools/tuning/tuner.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/sim/simulator.h"
#include "ir/eval/evaluate.h"
#include "ir/eval/random_inputs.h"
#include "ir/eval/referee.h"
#include "ir/ranges.h"
#include "temporary_folder.h"
#include "tools/compiler/call_memory.h"
#include "tools/compiler/fingerprint.h"
#include "tools/compiler/sizes.h"
#include "tools/host_tensor.h"
#include "tools/tuning/inspector.h"
#include "tools/tuning/report.h"

namespace gpucg::tools {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Basis = TunableKernel::Basis;

constexpr std::string_view kSoftmax = "graph g(x: f32[24, 256]) -> (y) { y = softmax(x, dim=-1) }";

std::string codeOf(const Tuned& tuned) {
  return fingerprintOf(tuned.compilation.program().kernels.front().code);
}

class Tuning : public testing::Test {
 protected:
  Tuner tuner() {
    const auto warn = [this](const std::string& text) { warnings.push_back(text); };
    return {simulator.properties(), target, {.onWarning = warn}, {global.path(), local.path()}};
  }

  Tuned compiled(std::string_view text, const SizeValues& sizes = {}) {
    return tuner().compile(readSource(text, options), sizes);
  }

  /// On a clock by which each kernel's candidate at `rank` is the fastest.
  void tune(Tuned& tuned, std::size_t rank, const TuneOptions& how = {.candidates = 3}) {
    const auto clock = [&](const Workload& workload) {
      if (timed.insert(workload.name).second) {
        if (workload.reset) workload.reset(workload.copies - 1);
        workload.start(workload.copies - 1);
      }
      const bool wins = std::ranges::any_of(tuned.kernels, [&](const TunableKernel& kernel) {
        return rank < kernel.offers.size() && kernel.offers[rank].summary == workload.name;
      });
      return wins ? 1e-5 : 2e-5;
    };
    tuner().tune(tuned, simulator, clock, how);
  }

  Tuned tuned(std::string_view text, std::size_t rank) {
    Tuned result = compiled(text);
    tune(result, rank);
    return result;
  }

  const Target& target = targetNamed("sm_80");
  backends::Simulator simulator{target};
  Options options;
  TemporaryFolder global;
  TemporaryFolder local;
  TuningCache globalCache{global.path(), {}};
  TuningCache localCache{local.path(), {}};
  std::vector<std::string> warnings;
  std::set<std::string> timed;
};

TEST_F(Tuning, TakesTheFastestAndRemembersIt) {
  const Tuned before = compiled(kSoftmax);
  EXPECT_EQ(before.kernels.at(0).basis, Basis::CostModel);
  EXPECT_FALSE(std::filesystem::exists(local.path()));

  const Tuned fresh = tuned(kSoftmax, 2);
  EXPECT_EQ(timed.size(), 3);
  EXPECT_EQ(fresh.kernels.at(0).choice, 2);
  EXPECT_NE(codeOf(fresh), codeOf(before));
  EXPECT_THAT(trialText(fresh.kernels[0]),
              testing::ContainsRegex("\\* +10.0 +100.0% +0.0% +- +3 "));

  timed.clear();
  const Tuned again = tuned(kSoftmax, 1);
  EXPECT_THAT(timed, IsEmpty());
  EXPECT_EQ(again.kernels.at(0).basis, Basis::LocalCache);
  EXPECT_EQ(codeOf(again), codeOf(fresh));
  EXPECT_FALSE(std::filesystem::exists(global.path()));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Tuning, KnowsAKernelUnderOtherNamesButNotAtOtherSizesOrOnAnotherArch) {
  constexpr std::string_view kDynamic = R"(graph g(x: f32[R, 256]) -> (y) {
    hint R = 24
    y = softmax(x, dim=-1)
  })";
  tuned(kDynamic, 1);
  const Tuned renamed = compiled(R"(graph h(w: f32[3], scores: f32[Z, 256]) -> (v, p) {
    hint Z = 24
    p = softmax(scores, dim=-1)
    v = sort(w)[0]
  })");
  EXPECT_THAT(mapped(renamed.kernels, &TunableKernel::basis), testing::Contains(Basis::LocalCache));
  EXPECT_EQ(compiled(kDynamic, {{"R", 25}}).kernels.at(0).basis, Basis::CostModel);
  Tuner other(simulator.properties(), targetNamed("sm_89"), {}, {.local = local.path()});
  EXPECT_EQ(other.compile(readSource(kDynamic), {}).kernels.at(0).basis, Basis::CostModel);
}

TEST_F(Tuning, CountsEqualKernelsAsOne) {
  const Tuned layers =
      compiled(R"(graph g(x: f16[4, 640], v: f16[640, 640], w: f16[640, 640]) -> (y) {
    a = relu(x @ v)
    y = relu(a @ w)
  })");
  ASSERT_EQ(layers.kernels.size(), 1);
  EXPECT_THAT(labelOf(layers.kernels[0]), HasSubstr("(and 1 more)"));
}

TEST_F(Tuning, ReadsTheGlobalCacheFirst) {
  tuned(kSoftmax, 1);
  globalCache.store(localCache.all());
  Tuned repeated = compiled(kSoftmax);
  tune(repeated, 2, {.candidates = 3, .repeats = true});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("until the new ones are merged")));

  EXPECT_EQ(compiled(kSoftmax).kernels.at(0).basis, Basis::GlobalCache);
  EXPECT_EQ(compiled(kSoftmax).kernels.at(0).choice, 1);
  globalCache.clear();
  EXPECT_EQ(compiled(kSoftmax).kernels.at(0).choice, 2);
}

TEST_F(Tuning, SkipsStaleEntries) {
  const TunableKernel kernel = tuned(kSoftmax, 1).kernels.at(0);
  const Times noLongerOffered = {{kernel.offers[0].summary, 2e-6}, {"gone", 1e-6}};
  const Times beforeTheModelsChoice = {{kernel.offers[2].summary, 1e-6}};
  for (const Times& stale : {noLongerOffered, beforeTheModelsChoice}) {
    globalCache.store({{kernel.key, stale}});
    warnings.clear();
    EXPECT_EQ(compiled(kSoftmax).kernels.at(0).basis, Basis::LocalCache);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("stale")));
  }
}

TEST_F(Tuning, TakesTheFastestOfWhatIsStillOffered) {
  const TunableKernel kernel = compiled(kSoftmax).kernels.at(0);
  localCache.store(
      {{kernel.key,
        {{kernel.offers[0].summary, 5e-6}, {kernel.offers[2].summary, 3e-6}, {"gone", 1e-6}}}});
  EXPECT_EQ(compiled(kSoftmax).kernels.at(0).choice, 2);
}

TEST_F(Tuning, KeepsTheModelsChoiceOverNoise) {
  const TunableKernel kernel = compiled(kSoftmax).kernels.at(0);
  localCache.store(
      {{kernel.key, {{kernel.offers[0].summary, 1e-3}, {kernel.offers[1].summary, 0.999e-3}}}});
  EXPECT_EQ(compiled(kSoftmax).kernels.at(0).choice, 0);
}

TEST_F(Tuning, PrefersASteadyCandidateToAnErraticOneWithABetterMedian) {
  Tuned result = compiled(kSoftmax);
  const std::string erratic = result.kernels.at(0).offers[1].summary;
  std::size_t samples = 0;
  const auto clock = [&](const Workload& workload) {
    constexpr std::array kErratic = {0.9e-5, 0.97e-5, 1.2e-5};
    return workload.name == erratic ? kErratic[samples++ % kErratic.size()] : 1e-5;
  };
  tuner().tune(result, simulator, clock, {.candidates = 3});
  const TunableKernel& kernel = result.kernels.at(0);
  EXPECT_LT(kernel.trial->candidates[1].standing->timing.seconds, 0.98e-5);
  EXPECT_EQ(kernel.choice, 0);
}

TEST_F(Tuning, NeitherTimesNorStoresWhatIsWrong) {
  Tuned wrong = compiled(kSoftmax);
  for (loop::Nest& nest : wrong.compilation.source.module.nests) {
    for (loop::Node& node : nest.nodes) {
      if (node.op == Scalar::Exp) node.op = Scalar::Sin;
    }
  }
  tune(wrong, 1);
  EXPECT_THAT(timed, IsEmpty());
  EXPECT_THAT(warnings, ElementsAre(testing::ContainsRegex("3 of the 3 .* wrong: y\\[")));
  EXPECT_EQ(wrong.kernels.at(0).basis, Basis::CostModel);
  EXPECT_THAT(localCache.all(), IsEmpty());
}

TEST_F(Tuning, StoresNothingUnchecked) {
  Tuned unchecked = compiled(kSoftmax);
  tune(unchecked, 1, {.candidates = 2, .checks = false});
  EXPECT_EQ(unchecked.kernels.at(0).choice, 1);
  EXPECT_THAT(localCache.all(), IsEmpty());
}

TEST_F(Tuning, GoesOnIfTheCacheCannotBeWritten) {
  std::filesystem::create_symlink("/dev/null", local.path());
  EXPECT_EQ(tuned(kSoftmax, 1).kernels.at(0).choice, 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("the times are not kept")));
}

TEST_F(Tuning, RunsNothingThatCouldLeaveItsTensors) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"(x: f32[N]) -> (y) { y = x * 2 }", "no hint"},
      {"(x: f32[N]) -> (y) { assume N % 8 == 0 \n hint N = 1001 \n y = x * 2 }", "assumption"},
      {"(x: f32[9], at: f32[500]) -> (y) { y = x[i64(at * 100)] }", "checks"}};
  for (const auto& [graph, reason] : cases) {
    warnings.clear();
    tuned("graph g" + graph, 1);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr(reason))) << graph;
  }
  EXPECT_THAT(timed, IsEmpty());
}

struct Kind {
  std::string name;
  std::string graph;
};

class EveryKind : public Tuning, public testing::WithParamInterface<Kind> {};

TEST_P(EveryKind, IsRightAlone) {
  const std::string text =
      "graph row(x: f32[N]) -> (y) { y = softmax(x, dim=0) }\ngraph g" + GetParam().graph;
  const Tuned result = tuned(text, 1);
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_THAT(result.kernels, testing::Not(IsEmpty()));
  for (const TunableKernel& kernel : compiled(text).kernels) {
    EXPECT_EQ(kernel.basis, Basis::LocalCache) << kernel.names.front();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Tuning, EveryKind,
    testing::ValuesIn(std::vector<Kind>{
        {"Scalars", "(x: bf16[37, 101], s: float, n: int) -> (y) { y = x * sqrt(s) + n }"},
        {"Strides",
         "(x: f32[40, 64] strides [0, 1], z: f32[40, 64] strides [70, 1]) -> "
         "(y strides [80, 1]) { y = x + z }"},
        {"TwoResults",
         "(x: bf16[9, 512], r: bf16[9, 512]) -> (h, y) { h = x + r \n y = rms_norm(h) }"},
        {"RowsAndColumns",
         "(x: f32[256, 256]) -> (a, b) { a = sum(x, dim=0) \n b = sum(x, dim=1) }"},
        {"Argmax", "(x: f32[3, 5000]) -> (y) { y = argmax(x, dim=-1) }"},
        {"Scan", "(x: f32[6, 700]) -> (y) { y = cumsum(x, dim=-1) * 2 }"},
        {"Transposed", "(a: f32[96, 96], b: f32[96, 96]) -> (y) { y = a + t(b) }"},
        {"Patches", "(x: f16[4, 32, 32]) -> (y) { y = max_pool2d(x, 2) }"},
        {"Sort", "(x: f32[64, 20]) -> (y) { y = argsort(x) }"},
        {"Product",
         "(x: f16[70, 96], w: f16[80, 96], b: f16[80]) -> (y) { y = gelu(linear(x, w, b)) }"},
        {"Thin",
         "(x: f16[4, 256], w: f16[64, 256], at: i64[1], c: f16[4, 3, 64]) -> () {\n"
         "p = linear(rms_norm(x), w) \n update c = index_copy(c, 1, at, unsqueeze(p, 1)) }"},
        {"Bytes", "(x: i8[64, 128], w: i8[128, 64]) -> (y) { y = int_mm(x, w) }"},
        {"Padded",
         "(x: f32[2, 4, 9, 9], w: f32[8, 4, 3, 3]) -> (y) { y = conv2d(x, w, padding=1) }"},
        {"Gather", "(ids: i64[50], table: f32[7, 64]) -> (y) { y = embedding(ids, table) }"},
        {"SortedPositions", "(x: f32[40, 20]) -> (v, p) { v, p = topk(x, 16) }"},
        {"Scatter",
         "(x: f32[9, 64], at: i64[30], z: f32[30, 64]) -> () { update x = index_add(x, 0, at, z) "
         "}"},
        {"InPlace", "(x: f32[3000], g: f32[3000]) -> () { update x = x - g }"},
        {"InALoop", "(x: f32[3, 600]) -> (y) { y = map(row, [x], []) }"},
    }),
    [](const testing::TestParamInfo<Kind>& kind) { return kind.param.name; });

TEST_F(Tuning, FindsOneStrayElementByComparing) {
  const Source source =
      readSource("graph g(x: f32[300, 300]) -> (y strides [1, 301]) { y = exp(x) }");
  const Buffer& y = source.module.buffers[source.module.outputs[0]];
  const std::vector<HostTensor> inputs = {eval::randomInput(source.module, {}, 0, 0)};
  HostTensor tensor = eval::evaluate(source.module, {}, inputs)[0];
  CallMemory memory(simulator);
  const auto upload = [&] { return memory.upload(layOut(tensor, stridesOf(y, {}))); };
  const runtime::Address right = upload();
  Inspector inspector(y, {}, target, simulator);
  for (const double stray : {eval::kNaN, 0.0, 1e3}) {
    eval::writeElement(tensor, 123 * 300 + 45, eval::RealEstimate::exactly(stray));
    const runtime::Address wrong = upload();
    eval::Referee referee(source.module, source.module, inputs, {.budget = 1000});
    const auto mismatchIn = [&](runtime::Address result) {
      return referee.mismatchIn(0, inspector.pick(result, referee.sampleOf(0)));
    };
    ASSERT_FALSE(mismatchIn(wrong));
    referee.addToSample(0, inspector.compare(right, wrong));
    EXPECT_FALSE(mismatchIn(right));
    EXPECT_THAT(mismatchIn(wrong).value().subscripts, ElementsAre(123, 45));
  }
}

TEST(Race, SeesThroughDriftAndOutliersAndDropsTheSlow) {
  const std::vector<double> truth = {102e-6, 300e-6, 100e-6, 104e-6, 115e-6, 103e-6};
  std::vector<Workload> workloads(truth.size());
  for (std::size_t i = 0; i < truth.size(); ++i) workloads[i].name = std::to_string(i);
  std::vector<int> samples(truth.size());
  int tick = 0;
  const std::vector<Standing> standings = race(workloads, [&](const Workload& workload) {
    const int id = std::stoi(workload.name);
    ++samples[id];
    ++tick;
    const double drift = 1 + 0.002 * tick + (tick > 30 ? 0.3 : 0);
    return truth[id] * drift * (tick % 17 == 0 ? 3 : 1);
  });
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const double ratio = standings[i].timing.seconds / standings[2].timing.seconds;
    EXPECT_NEAR(ratio / (truth[i] / truth[2]), 1, 0.009) << i;
  }
  EXPECT_LT(3 * samples[1], samples[2]);
}

/// A card that slows as it works, and under a steady load slows some workloads further.
class RaceUnderLoad : public testing::Test {
 protected:
  struct Speed {
    double alone;
    double loaded;
    double jitter = 0;
  };

  std::vector<Standing> run(const std::vector<Speed>& speeds) {
    std::vector<Workload> workloads(speeds.size(), prototype);
    for (std::size_t i = 0; i < speeds.size(); ++i) workloads[i].name = std::to_string(i);
    return race(workloads, [&](const Workload& workload) {
      const Speed& speed = speeds[std::stoi(workload.name)];
      for (int copy = 0; copy < workload.copies; ++copy) workload.start(copy);
      if (workload.copies > prototype.copies) return speed.loaded * (1 + 0.02 * ++stints);
      return speed.alone * (1 + speed.jitter * (samples[workload.name]++ % 3 - 1));
    });
  }

  static std::ptrdiff_t winnerOf(const std::vector<Standing>& standings) {
    return std::ranges::min_element(standings, {}, &Standing::seconds) - standings.begin();
  }

  Workload prototype = {.copies = 2, .start = [](int copy) { EXPECT_LT(copy, 2); }};
  int stints = 0;
  std::map<std::string, int> samples;
};

TEST_F(RaceUnderLoad, IsWonByTheFastestThatStaysAhead) {
  const auto standings =
      run({{1e-3, 1e-3}, {0.95e-3, 1.15e-3}, {0.96e-3, 1.1e-3}, {0.97e-3, 0.97e-3}, {0.99e-3, 1}});
  EXPECT_EQ(winnerOf(standings), 3);
  EXPECT_NEAR(standings[1].sustained.value(), 1.15, 1e-9);
  EXPECT_NEAR(standings[3].seconds, 0.97e-3, 1e-9);
  EXPECT_FALSE(standings[4].sustained);
}

TEST_F(RaceUnderLoad, IsWonByTheFirstIfNoneStaysAhead) {
  EXPECT_EQ(winnerOf(run({{1e-3, 1e-3}, {0.98e-3, 1.15e-3}})), 0);
}

TEST_F(RaceUnderLoad, DoesNotChargeOthersWithTheFirstOnesSpread) {
  const auto standings = run({{1e-3, 1e-3, 0.1}, {1.02e-3, 1.02e-3}, {1.03e-3, 1.03e-3}});
  EXPECT_EQ(winnerOf(standings), 1);
  EXPECT_NEAR(standings[1].seconds, 1.02e-3, 1e-9);
}

TEST_F(RaceUnderLoad, EndsAfterFewDuelsWithAWinnerThatHadOne) {
  std::vector<Speed> speeds(24, {0.9e-3, 0.95e-3});
  speeds.front() = {1e-3, 1e-3};
  const auto standings = run(speeds);
  EXPECT_TRUE(standings[winnerOf(standings)].sustained);
  EXPECT_EQ(std::ranges::count_if(standings, [](auto& s) { return s.sustained.has_value(); }), 2);
}

TEST_F(RaceUnderLoad, SpendsLittleOnClearLosers) {
  std::vector<Speed> speeds(6, {0.9e-3, 1.1e-3});
  speeds.front() = {1e-3, 1e-3};
  speeds.back() = {0.95e-3, 0.95e-3};
  EXPECT_EQ(winnerOf(run(speeds)), 5);
  EXPECT_EQ(stints, 4 * 4 + 8);
}

TEST_F(RaceUnderLoad, IsSparedWhereItCannotChangeTheWinnerOrCannotRun) {
  EXPECT_EQ(winnerOf(run({{1e-3, 1e-3}, {1.02e-3, 1e-3}})), 0);
  EXPECT_EQ(winnerOf(run({{1e-5, 1e-5}, {0.9e-5, 1}})), 1);
  prototype.reset = [](int) {};
  EXPECT_EQ(winnerOf(run({{1e-3, 1e-3}, {0.9e-3, 1}})), 1);
  EXPECT_EQ(stints, 0);
}

}  // namespace
}  // namespace gpucg::tools
