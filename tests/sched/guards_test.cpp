#include "sched/guards.h"

#include <gtest/gtest.h>

namespace gpucg::sched {
namespace {

TEST(Guards, AskForNoDivisibilityThatOnlyZeroHas) {
  const Context context = {.target = &targetNamed("sm_80"), .hints = Hints({}, {})};
  Guards guards(context, {.alignment = Latitude::Alignment::AnySize});
  const Index n = Index::size("N");
  EXPECT_FALSE(guards.divisible(mod(n, 3), 4));
  EXPECT_FALSE(guards.divisible(5 * floorDiv(min(n, 2), 2), 2));
  EXPECT_TRUE(guards.conditions().empty());
  EXPECT_TRUE(guards.divisible(mod(n, 7), 4));
  EXPECT_FALSE(guards.divisible(mod(n, 7), 3));
  EXPECT_EQ(guards.conditions(), std::vector{divisible(mod(n, 7), 4)});
}

}  // namespace
}  // namespace gpucg::sched
