#include "runtime/overlap.h"

#include <algorithm>
#include <random>
#include <set>

#include <gtest/gtest.h>

namespace gpucg::runtime {
namespace {

constexpr ElementType kF32 = ElementType::F32;

/// Every byte of every element, as often as it is used.
std::vector<Address> bytesOf(const Tensor& tensor) {
  const int size = byteSize(tensor.type);
  std::vector<Address> bytes(size);
  for (Address next = tensor.address; Address& byte : bytes) byte = next++;
  for (std::size_t i = 0; i < tensor.sizes.size(); ++i) {
    const std::vector<Address> inner = bytes;
    for (std::int64_t k = 1; k < tensor.sizes[i]; ++k) {
      for (const Address byte : inner) bytes.push_back(byte + k * tensor.strides[i] * size);
    }
  }
  return bytes;
}

Tensor randomTensor(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
  Tensor tensor = {.type = static_cast<ElementType>(below(10))};
  tensor.address = 1024 + below(64) / byteSize(tensor.type) * byteSize(tensor.type);
  for (std::int64_t rank = below(4); rank > 0; --rank) {
    tensor.sizes.push_back(1 + below(4));
    tensor.strides.push_back(below(13));
  }
  return tensor;
}

TEST(Overlap, AgreesWithListingTheBytes) {
  std::mt19937 random(1);
  std::set<std::pair<bool, bool>> outcomes;
  for (int round = 0; round < 5000; ++round) {
    const Tensor a = randomTensor(random);
    const Tensor b = randomTensor(random);
    const std::vector<Address> bytes = bytesOf(a);
    const std::set<Address> distinct(bytes.begin(), bytes.end());
    const bool itself = distinct.size() < bytes.size();
    const bool other =
        std::ranges::any_of(bytesOf(b), [&](Address at) { return distinct.contains(at); });
    ASSERT_EQ(mayOverlapItself(a.sizes, a.strides), itself) << round;
    ASSERT_EQ(mayOverlap(a.view(), b.view()), other) << round;
    outcomes.emplace(itself, other);
  }
  EXPECT_EQ(outcomes.size(), 4);
}

TEST(Overlap, TellsLargeViewsOfOneStorageApart) {
  constexpr std::int64_t kMany = 1 << 24;
  struct Case {
    const char* name;
    Tensor a;
    Tensor b;  ///< One element earlier, it would overlap.
  };
  const std::vector<Case> cases = {
      {"halves", {kF32, 0, {kMany, 8}}, {kF32, kMany * 32, {kMany}}},
      {"even and odd", {kF32, 0, {kMany}, {2}}, {kF32, 4, {kMany}, {2}}},
      {"different steps", {kF32, 0, {kMany}, {2}}, {kF32, 4, {kMany}, {6}}},
      {"columns", {kF32, 0, {kMany, 64}, {192, 1}}, {kF32, 256, {64, kMany}, {1, 192}}},
      {"keys and values",
       {kF32, 0, {8, 4096, 16, 64}, {4096 * 2048L, 2048, 128, 1}},
       {kF32, 256, {8, 4096, 16, 64}, {4096 * 2048L, 2048, 128, 1}}},
  };
  for (auto [name, a, b] : cases) {
    EXPECT_FALSE(mayOverlap(a.view(), b.view())) << name;
    EXPECT_FALSE(mayOverlap(b.view(), a.view())) << name;
    b.address -= 4;
    EXPECT_TRUE(mayOverlap(a.view(), b.view())) << name;
  }
}

TEST(Overlap, AssumesTheWorstOfLayoutsBeyondAnyMemory) {
  const Tensor huge = {kF32, 0, {1L << 31, 2}, {1L << 31, 1}};
  EXPECT_TRUE(mayOverlapItself(huge.sizes, huge.strides));
  EXPECT_TRUE(mayOverlap(huge.view(), {kF32, 8}));
}

}  // namespace
}  // namespace gpucg::runtime
