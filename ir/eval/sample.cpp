#include "ir/eval/sample.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "ir/eval/random_bits.h"

namespace gpucg::eval {
namespace {

/// A tensor of high rank has too many corners to take them all regardless of the budget.
constexpr std::int64_t kMostCorners = 256;

}  // namespace

void Sample::Dimension::take() {
  if (taken.size() < 2) {
    taken.push_back(taken.empty() ? extent - 1 : 0);
  } else {
    taken.push_back(next + 1);
    next = (next + step) % (extent - 2);
  }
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

Sample::Dimension* Sample::nextToGrow(std::int64_t budget) {
  Dimension* shortest = nullptr;
  for (Dimension& dimension : dimensions_) {
    const std::int64_t taken = std::ssize(dimension.taken);
    if (taken == dimension.extent) continue;
    const std::int64_t added = size_ / taken * std::min(taken, dimension.extent - taken);
    const double cost = dimension.costPerElement * static_cast<double>(added);
    const bool addsCorners = taken == 1 && size_ < kMostCorners;
    if (!addsCorners && cost >= static_cast<double>(budget - cost_)) continue;
    if (shortest == nullptr || taken <= std::ssize(shortest->taken)) shortest = &dimension;
  }
  return shortest;
}

void Sample::charge(std::int64_t cost) {
  if (growing_ == nullptr) return;
  // The corners are free, so that costly ones leave room for their cheap neighbours.
  if (growing_->taken.size() > 2 || size_ > kMostCorners) cost_ += cost;
  growing_->costPerElement = static_cast<double>(cost) / static_cast<double>(added_);
}

std::vector<std::int64_t> Sample::grow(std::int64_t budget) {
  growing_ = size_ == 0 ? nullptr : nextToGrow(budget);
  if (size_ == total_ || (size_ > 0 && growing_ == nullptr)) return {};

  std::vector<std::int64_t> elements = {0};
  for (Dimension& dimension : dimensions_) {
    std::int64_t old = 0;
    if (&dimension == growing_) {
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
  added_ = std::ssize(elements);
  size_ += added_;
  return elements;
}

}  // namespace gpucg::eval
