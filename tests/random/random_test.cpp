#include <cstdlib>

#include <gtest/gtest.h>

#include "ir/graph/printer.h"
#include "programs/recipes.h"
#include "programs/trial.h"

namespace gpucg::programs {
namespace {

const char* variable(const char* name) { return std::getenv(name); }  // NOLINT(*-mt-unsafe)

/// Runs `count` seeds, and in a full run 50 times as many.
void expectRight(const Style& style, std::uint64_t first, std::uint64_t count) {
  Setting setting = {.style = style};
  if (const char* device = variable("GPUCG_TEST_DEVICE")) setting.device = device;
  if (variable("GPUCG_FULL_TESTS") != nullptr) count *= 50;
  std::uint64_t ran = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    Trial trial = trialOf(seed, setting);
    const tools::Symptom symptom = run(trial);
    if (symptom.kind == tools::Symptom::Kind::None) ++ran;
    EXPECT_FALSE(symptom.isFailure())
        << toString(symptom) << "\nShrink it with: gpucg_random " << seed << " --minify --family '"
        << style.family << "' --device " << setting.device
        << (style.isDegenerate ? " --degenerate\n" : "\n") << toString(trial.calls.front().graph);
  }
  EXPECT_GE(ran, count * 8 / 10) << "most programs should be accepted";
}

class RandomPrograms : public testing::TestWithParam<std::string> {};

TEST_P(RandomPrograms, MatchTheReferenceAcrossEveryPass) {
  // Each family has its own seeds, since a seed also picks the arch and the schedules.
  const auto place =
      std::ranges::find(allFamilies(), GetParam(), &Family::name) - allFamilies().begin();
  expectRight({.family = GetParam()}, 10'000 * place, GetParam().empty() ? 60 : 10);
}

INSTANTIATE_TEST_SUITE_P(Families, RandomPrograms, testing::ValuesIn(familyNames()),
                         [](const auto& info) {
                           return info.param.empty() ? "mixed" : info.param;
                         });

TEST(DegeneratePrograms, MatchTheReferenceAcrossEveryPass) {
  expectRight({.isDegenerate = true}, 1'000'000, 10);
}

TEST(Generator, DependsOnlyOnItsSeed) {
  EXPECT_EQ(generate(7).text, generate(7).text);
  EXPECT_NE(generate(7).text, generate(8).text);
}

}  // namespace
}  // namespace gpucg::programs
