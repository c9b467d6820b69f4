#include "ir/eval/sample.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "ir/eval/random_bits.h"

namespace gpucg::eval {

void Sample::Dimension::take() {
  if (taken.size() < 2) return taken.push_back(taken.empty() ? extent - 1 : 0);
  taken.push_back(next + 1);
  next = (next + step) % (extent - 2);
}

Sample::Sample(const Shape& shape, std::uint64_t seed) : total_(countOf(shape)) {
  for (const std::int64_t extent : shape) {
    const std::int64_t inner = std::max<std::int64_t>(extent - 2, 1);
    // Steps in the golden ratio leave the most even gaps.
    auto step = static_cast<std::int64_t>(static_cast<double>(inner) / std::numbers::phi);
    while (std::gcd(step, inner) != 1) ++step;
    const auto start = static_cast<std::int64_t>(randomBits(seed, dimensions_.size()) % inner);
    dimensions_.push_back({.extent = extent, .step = step, .next = start});
    dimensions_.back().take();
  }
}

bool Sample::hasCorners() const {
  return size_ > 0 && std::ranges::all_of(dimensions_, [](const Dimension& dimension) {
           return std::ssize(dimension.taken) >= std::min<std::int64_t>(dimension.extent, 2);
         });
}

std::vector<std::int64_t> Sample::grow() {
  Dimension* growing = nullptr;
  for (Dimension& dimension : dimensions_) {
    if (size_ == 0 || std::ssize(dimension.taken) == dimension.extent) continue;
    if (growing == nullptr || dimension.taken.size() <= growing->taken.size()) growing = &dimension;
  }

  std::vector<std::int64_t> elements = {0};
  for (Dimension& dimension : dimensions_) {
    std::int64_t old = 0;
    if (&dimension == growing) {
      old = std::ssize(dimension.taken);
      while (std::ssize(dimension.taken) < std::min(2 * old, dimension.extent)) dimension.take();
    }
    std::vector<std::int64_t> subscripts(dimension.taken.begin() + old, dimension.taken.end());
    std::ranges::sort(subscripts);
    std::vector<std::int64_t> longer;
    longer.reserve(elements.size() * subscripts.size());
    for (const std::int64_t start : elements) {
      for (const std::int64_t next : subscripts) longer.push_back(start * dimension.extent + next);
    }
    elements = std::move(longer);
  }
  size_ += std::ssize(elements);
  return elements;
}

}  // namespace gpucg::eval
