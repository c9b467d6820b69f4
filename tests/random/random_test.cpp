#include <cstdlib>

#include <gtest/gtest.h>

#include "ir/graph/printer.h"
#include "programs/recipes.h"
#include "programs/trial.h"

namespace gpucg::programs {
namespace {

const char* variable(const char* name) { return std::getenv(name); }  // NOLINT(*-mt-unsafe)

class RandomPrograms : public testing::TestWithParam<std::string> {};

TEST_P(RandomPrograms, MatchTheReferenceAcrossEveryPass) {
  Setting setting = {.style = {.family = GetParam()}};
  if (const char* device = variable("GPUCG_TEST_DEVICE")) setting.device = device;
  std::uint64_t count = variable("GPUCG_FULL_TESTS") != nullptr ? 500 : 10;
  if (GetParam().empty()) count *= 6;
  // Each family has its own seeds, since a seed also picks the arch and the schedules.
  const std::uint64_t first =
      10'000 *
      (std::ranges::find(allFamilies(), GetParam(), &Family::name) - allFamilies().begin());
  std::uint64_t ran = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    Trial trial = trialOf(seed, setting);
    const tools::Symptom symptom = run(trial);
    if (symptom.kind == tools::Symptom::Kind::None) ++ran;
    EXPECT_FALSE(symptom.isFailure())
        << toString(symptom) << "\nShrink it with: gpucg_random " << seed << " --minify --family '"
        << GetParam() << "' --device " << setting.device << "\n"
        << toString(trial.calls.front().graph);
  }
  EXPECT_GE(ran, count * 8 / 10) << "most programs should be accepted";
}

INSTANTIATE_TEST_SUITE_P(Families, RandomPrograms, testing::ValuesIn(familyNames()),
                         [](const auto& info) {
                           return info.param.empty() ? "mixed" : info.param;
                         });

TEST(Generator, DependsOnlyOnItsSeed) {
  EXPECT_EQ(generate(7).text, generate(7).text);
  EXPECT_NE(generate(7).text, generate(8).text);
}

}  // namespace
}  // namespace gpucg::programs
