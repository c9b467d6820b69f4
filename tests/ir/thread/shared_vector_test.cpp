#include "ir/shared_vector.h"

#include <gtest/gtest.h>

namespace gpucg {
namespace {

TEST(SharedVector, SharesItsElementsUntilACopyIsEdited) {
  const SharedVector<int> original = std::vector{1, 2};
  SharedVector<int> copy = original;
  EXPECT_EQ(&copy.back(), &original.back());
  copy.edit().back() = 3;
  EXPECT_EQ(original.back(), 2);
  EXPECT_EQ(copy.back(), 3);

  const int* own = &copy.back();
  EXPECT_EQ(&copy.edit().back(), own);
  EXPECT_EQ(SharedVector<int>().size(), 0);
}

}  // namespace
}  // namespace gpucg
